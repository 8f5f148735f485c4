"""Leader election by a Lease, as upstream's components hold it.

Time decides only when a candidate takes over. That a former leader writes nothing more is the store's doing: each of
its writes carries a guard on the Lease, which is checked in the same transaction.
"""

import asyncio
import logging
import socket
import uuid
from collections.abc import Callable
from contextlib import suppress

from kubette.api.ids import LEASES
from kubette.api.objects import Key, Object, dig
from kubette.api.status import ApiError
from kubette.api.timestamps import format_micro_time
from kubette.base.clock import Clock
from kubette.base.tasks import Tasks
from kubette.client.client import Client
from kubette.store.contract import Record, Unavailable
from kubette.store.guards import Guard

log = logging.getLogger(__name__)

LEASE_SECONDS, RENEW_DEADLINE_SECONDS, RETRY_SECONDS = 15, 10, 2.0
_RELEASE_SECONDS = 2


def lease_of(component: str) -> Key:
    return Key("kube-system", component)


def _holder(lease: Object) -> str:
    return str(dig(lease, "spec", "holderIdentity", default=""))


class Election:
    def __init__(
        self, component: str, server: str, client: Client, clock: Clock, lead: Callable[[Tasks, Guard], None]
    ) -> None:
        """`lead` starts the component in tasks that end with the term. All its writes must carry the guard."""
        self._key, self._client, self._clock, self._lead = lease_of(component), client, clock, lead
        self._earlier_runs = f"_{server}_"
        self._identity = f"{socket.gethostname()}{self._earlier_runs}{uuid.uuid4().hex[:8]}"
        self._term: Tasks | None = None
        self._seen, self._expiry, self._renewed_at = "", 0.0, 0.0

    def start(self, tasks: Tasks) -> None:
        self._tasks = tasks
        tasks.keep(self._campaign, f"the election of {self._key.name}")

    async def _campaign(self) -> None:
        try:
            while True:
                try:
                    await self._round()
                except ApiError as error:
                    log.info("the election of %s: %s", self._key.name, error)
                if self._clock.now() > self._renewed_at + RENEW_DEADLINE_SECONDS:
                    await self._step_down("its Lease could not be renewed")
                left = self._expiry - self._clock.now()
                await self._clock.sleep(left if 0 < left < RETRY_SECONDS else RETRY_SECONDS)
        finally:
            if self._term:
                await self._step_down("")
                with suppress(ApiError, TimeoutError):
                    async with asyncio.timeout(_RELEASE_SECONDS):
                        await self._release()

    async def _round(self) -> None:
        lease, now = await self._client.find(LEASES, self._key), self._clock.now()
        spec = {"holderIdentity": self._identity, "leaseDurationSeconds": LEASE_SECONDS}
        renewed = {"renewTime": format_micro_time(now)}
        if lease and _holder(lease) == self._identity:
            await self._client.update(LEASES, lease | {"spec": lease["spec"] | renewed})
        else:
            await self._step_down("it lost its Lease")
            if lease and not self._is_free(lease):
                return
            transitions = lease["spec"].get("leaseTransitions", 0) + 1 if lease else 0
            taken = {"spec": spec | renewed | {"acquireTime": renewed["renewTime"], "leaseTransitions": transitions}}
            write = self._client.update if lease else self._client.create
            await write(LEASES, (lease or {"metadata": self._key._asdict()}) | taken)
        self._renewed_at = self._clock.now()
        if not self._term:
            log.info("this server now leads %s", self._key.name)
            self._term = self._tasks.part()
            self._lead(self._term, Guard(str(LEASES), self._key, self._require_held))

    def _is_free(self, lease: Object) -> bool:
        """By how long this server has seen it unchanged, since the clocks of two machines may differ."""
        if (version := lease["metadata"]["resourceVersion"]) != self._seen:
            self._seen = version
            self._expiry = self._clock.now() + lease["spec"].get("leaseDurationSeconds", LEASE_SECONDS)
        return self._clock.now() >= self._expiry or not _holder(lease) or self._earlier_runs in _holder(lease)

    def _require_held(self, lease: Record | None) -> None:
        if lease is None or lease.field(_holder) != self._identity:
            raise Unavailable(f"this server no longer leads {self._key.name}")

    async def _step_down(self, why: str) -> None:
        if term := self._term:
            if why:
                log.warning("this server stops its %s: %s", self._key.name, why)
            await self._tasks.close_part(term)
            self._term = None

    async def _release(self) -> None:
        """So that the next leader need not wait."""
        if (lease := await self._client.find(LEASES, self._key)) and _holder(lease) == self._identity:
            released = {"holderIdentity": "", "leaseDurationSeconds": 1}
            await self._client.update(LEASES, lease | {"spec": lease["spec"] | released})
