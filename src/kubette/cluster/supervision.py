"""Starts a component anew when one of its tasks has crashed."""

import asyncio
import logging
from collections.abc import Callable

from kubette.base.clock import Clock
from kubette.base.tasks import BackOff, Tasks

log = logging.getLogger(__name__)


def supervise(name: str, start: Callable[[Tasks], None], tasks: Tasks, clock: Clock) -> None:
    crashed = asyncio.Event()

    def begin() -> Tasks:
        part = tasks.part()
        part.on_failure = crashed.set
        try:
            start(part)
        except Exception:
            log.exception("%s failed to start", name)
            crashed.set()
        return part

    async def restart_after_crashes(part: Tasks) -> None:
        back_off = BackOff()
        while await crashed.wait():
            log.error("%s crashed, and restarts in %g s", name, pause := back_off.after_crash(clock.now()))
            # What is left of it works on meanwhile, so that one broken controller does not stop all the others.
            await clock.sleep(pause)
            await tasks.close_part(part)
            crashed.clear()
            part = begin()

    tasks.spawn(restart_after_crashes(begin()), f"the supervisor of {name}")
