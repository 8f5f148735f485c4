"""Starts a component anew when one of its tasks has crashed."""

import logging
from collections.abc import Callable

from kubette.base.clock import Clock
from kubette.base.tasks import BackOff, Tasks

log = logging.getLogger(__name__)


def supervise(name: str, start: Callable[[Tasks], None], tasks: Tasks, clock: Clock) -> None:
    back_off = BackOff()

    def begin() -> None:
        part = tasks.part()

        def crashed() -> None:
            part.on_failure = lambda: None
            clock.count(tasks.spawn(restart(part), f"the restart of {name}"), f"restarting {name}")

        part.on_failure = crashed
        try:
            start(part)
        except Exception:
            log.exception("%s failed to start", name)
            crashed()

    async def restart(part: Tasks) -> None:
        log.error("%s crashed, and restarts in %g s", name, pause := back_off.after_crash(clock.now()))
        # What is left of it works on meanwhile, so that one broken controller does not stop all the others.
        await clock.sleep(pause)
        await tasks.close_part(part)
        begin()

    begin()
