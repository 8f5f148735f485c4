"""Background tasks that are neither lost nor left running."""

import asyncio
import logging
import sys
from collections.abc import Awaitable, Callable, Coroutine, Hashable
from typing import Any, Self, TypeVar, TypeVarTuple
from weakref import WeakValueDictionary

log = logging.getLogger(__name__)

_T = TypeVar("_T")
_Arguments = TypeVarTuple("_Arguments")


def new_loop() -> asyncio.AbstractEventLoop:
    if sys.platform == "win32":
        return asyncio.new_event_loop()
    import uvloop

    return uvloop.new_event_loop()


async def aside(long: bool, compute: Callable[[*_Arguments], _T], *arguments: *_Arguments) -> _T:
    """Compute in a thread if it may take `long`, so that the loop goes on serving others."""
    return await asyncio.to_thread(compute, *arguments) if long else compute(*arguments)


async def until_first(*jobs: Awaitable[object]) -> None:
    """Run them until one ends, and cancel the others. Raises what that one raised."""
    running = [asyncio.ensure_future(job) for job in jobs]
    try:
        done, _ = await asyncio.wait(running, return_when=asyncio.FIRST_COMPLETED)
    finally:
        for job in running:
            job.cancel()
        await asyncio.gather(*running, return_exceptions=True)
    for job in done:
        job.result()


class Turns:
    """A lock for each key, kept only while somebody holds it or waits for it."""

    def __init__(self) -> None:
        self._locks: WeakValueDictionary[Hashable, asyncio.Lock] = WeakValueDictionary()

    def __getitem__(self, key: Hashable) -> asyncio.Lock:
        return self._locks.setdefault(key, asyncio.Lock())


class Tasks:
    """Owns background tasks: logs those that fail, and cancels the rest when closed."""

    def __init__(self) -> None:
        self._running: set[asyncio.Task[None]] = set()
        self._stoppers: list[Callable[[], None]] = []

    def on_close(self, stop: Callable[[], None]) -> None:
        """Call `stop` before the tasks are cancelled: for whatever would start new ones."""
        self._stoppers.append(stop)

    def spawn(self, job: Coroutine[Any, Any, None], name: str) -> asyncio.Task[None]:
        task = asyncio.create_task(job, name=name)
        self._running.add(task)
        task.add_done_callback(self._finished)
        return task

    def _finished(self, task: asyncio.Task[None]) -> None:
        self._running.discard(task)
        if not task.cancelled() and (error := task.exception()):
            log.error("%s failed", task.get_name(), exc_info=error)

    async def close(self) -> None:
        while self._stoppers:
            self._stoppers.pop()()
        while self._running:
            for task in self._running:
                task.cancel()
            await asyncio.wait(self._running)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()
