"""Renews the certificates that a server issues to itself."""

import asyncio
from collections.abc import Callable

from kubette.base.clock import system_time
from kubette.base.pki import Credential, renewal_time
from kubette.base.tasks import Tasks

# A timer stands still while the machine sleeps, and a certificate's time does not.
_LONGEST_WAIT_SECONDS = 60


def keep_renewed(
    name: str, first: Credential, issue: Callable[[], Credential], install: Callable[[Credential], None], tasks: Tasks
) -> None:
    due = renewal_time(first.certificate)

    async def renew() -> None:
        nonlocal due
        while True:
            while (left := due - system_time()) > 0:
                await asyncio.sleep(min(left, _LONGEST_WAIT_SECONDS))
            install(credential := issue())
            due = renewal_time(credential.certificate)

    tasks.keep(renew, f"the renewal of {name}")
