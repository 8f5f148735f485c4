"""Background tasks that are neither lost nor left running."""

import asyncio
import logging
import sys
import time
from collections.abc import Awaitable, Callable, Coroutine, Hashable
from typing import Any, Generic, Self, TypeVar, TypeVarTuple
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


class BackOff:
    """The pauses before the restarts of something that crashes: they double, until it has stayed up for a while."""

    FIRST, LONGEST, STABLE = 0.5, 60.0, 300.0

    def __init__(self) -> None:
        self._pause, self._last_crash = 0.0, 0.0

    def after_crash(self, now: float) -> float:
        was_stable, self._last_crash = now - self._last_crash > self.STABLE, now
        self._pause = self.FIRST if was_stable else min(max(2 * self._pause, self.FIRST), self.LONGEST)
        return self._pause


async def despite_crashes(
    job: Callable[[], Awaitable[None]],
    name: str,
    now: Callable[[], float] = time.monotonic,
    sleep: Callable[[float], Awaitable[None]] = asyncio.sleep,
) -> None:
    """Run a job until it ends without an error."""
    back_off = BackOff()
    while True:
        try:
            return await job()
        except Exception:
            pause = back_off.after_crash(now())
            log.exception("%s crashed, and restarts in %g s", name, pause)
        await sleep(pause)


class Tasks:
    """Owns background tasks: logs those that fail, and cancels the rest when closed."""

    def __init__(self) -> None:
        self._running: set[asyncio.Task[None]] = set()
        self._stoppers: list[Callable[[], None]] = []
        self._parts: list[Tasks] = []
        self.on_failure: Callable[[], None] = lambda: None

    def part(self) -> "Tasks":
        """A group that can be closed by itself, and is closed with this one at the latest."""
        self._parts.append(part := Tasks())
        return part

    async def close_part(self, part: "Tasks") -> None:
        await part.close()
        self._parts.remove(part)

    def on_close(self, stop: Callable[[], None]) -> None:
        """Call `stop` before the tasks are cancelled: for whatever would start new ones."""
        self._stoppers.append(stop)

    def spawn(self, job: Coroutine[Any, Any, None], name: str) -> asyncio.Task[None]:
        task = asyncio.create_task(job, name=name)
        self._running.add(task)
        task.add_done_callback(self._finished)
        return task

    def keep(self, job: Callable[[], Awaitable[None]], name: str) -> asyncio.Task[None]:
        """Spawn a lasting job, and run it again whenever it crashes."""
        return self.spawn(despite_crashes(job, name), name)

    def _finished(self, task: asyncio.Task[None]) -> None:
        self._running.discard(task)
        if not task.cancelled() and (error := task.exception()):
            log.error("%s failed", task.get_name(), exc_info=error)
            self.on_failure()

    def _cancel(self) -> set[asyncio.Task[None]]:
        while self._stoppers:
            self._stoppers.pop()()
        for task in self._running:
            task.cancel()
        return self._running.union(*(part._cancel() for part in self._parts))

    async def close(self) -> None:
        while cancelled := self._cancel():
            await asyncio.wait(cancelled)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()


class Rounds(Generic[_T]):
    """Runs a job for many callers at once. None of them gets the result of a run that began before it asked."""

    def __init__(self, job: Callable[[], Awaitable[_T]], tasks: Tasks) -> None:
        self._job, self._tasks = job, tasks
        self._turn = asyncio.Lock()
        self._coming: asyncio.Future[_T] | None = None

    async def next(self) -> _T:
        if self._coming is None:
            outcome = self._coming = asyncio.get_running_loop().create_future()
            self._tasks.spawn(self._run(outcome), "a round").add_done_callback(lambda _: outcome.cancel())
        return await asyncio.shield(self._coming)

    async def _run(self, outcome: asyncio.Future[_T]) -> None:
        async with self._turn:
            self._coming = None
            try:
                outcome.set_result(await self._job())
            except Exception as error:
                outcome.set_exception(error)
