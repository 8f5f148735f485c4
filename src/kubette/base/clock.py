"""The clock that all cluster logic reads, real or virtual."""

import asyncio
import heapq
import itertools
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Protocol, TypeAlias

from kubette.base.work import NotSettled, Work

Instant: TypeAlias = float
"""Seconds since the Unix epoch."""


class Timer(Protocol):
    def cancel(self) -> None: ...


class Clock(ABC):
    def __init__(self) -> None:
        self.work = Work()
        self._busy_tasks: dict[object, str] = {}

    @abstractmethod
    def now(self) -> Instant: ...

    @abstractmethod
    def call_at(self, when: Instant, callback: Callable[[], None]) -> Timer: ...

    async def settle(self, limit: float = 60) -> None:
        """Return once no component has anything left to do at this instant."""
        await self.work.settle(limit)

    def count(self, task: asyncio.Task[None], label: str) -> None:
        """Count a new task as work in flight until its callbacks have run, except while it is in `sleep`."""
        self._busy_tasks[task] = label
        self.work.begin(label)
        task.add_done_callback(lambda _: self.work.end(self._busy_tasks.pop(task)))

    @contextmanager
    def busy(self, label: str) -> Iterator[None]:
        """Count the current task for the length of a block, unless it is counted already."""
        task = asyncio.current_task()
        if task in self._busy_tasks:
            yield
            return
        self._busy_tasks[task] = label
        self.work.begin(label)
        try:
            yield
        finally:
            del self._busy_tasks[task]
            self.work.end(label)

    async def sleep(self, seconds: float) -> None:
        woken = asyncio.Event()
        label = self._busy_tasks.get(asyncio.current_task())

        def wake() -> None:
            # The work is counted again before the task resumes, so that `settle` cannot slip in between.
            if label and not woken.is_set():
                self.work.begin(label)
            woken.set()

        timer = self.call_at(self.now() + seconds, wake)
        if label:
            self.work.end(label)
        try:
            await woken.wait()
        finally:
            timer.cancel()
            wake()


class RealClock(Clock):
    def now(self) -> Instant:
        return time.time()

    def call_at(self, when: Instant, callback: Callable[[], None]) -> Timer:
        # The loop rounds to milliseconds, and a callback that ran early would find nothing due.
        return asyncio.get_running_loop().call_later(max(0.0, when - self.now()) + 0.001, callback)


class _VirtualTimer:
    __slots__ = ("callback",)

    def __init__(self, callback: Callable[[], None]) -> None:
        self.callback: Callable[[], None] | None = callback

    def cancel(self) -> None:
        self.callback = None


class VirtualClock(Clock):
    """Stands still until `advance` moves it."""

    def __init__(self, start: Instant | None = None) -> None:
        super().__init__()
        # Timestamps on the wire have whole seconds, so a whole start keeps deadlines exact.
        self._now = float(int(time.time())) if start is None else start
        self._timers: list[tuple[Instant, int, _VirtualTimer]] = []
        self._order = itertools.count()

    def now(self) -> Instant:
        return self._now

    def call_at(self, when: Instant, callback: Callable[[], None]) -> Timer:
        timer = _VirtualTimer(callback)
        heapq.heappush(self._timers, (when, next(self._order), timer))
        return timer

    async def settle(self, limit: float = 60) -> None:
        await super().settle(limit)
        give_up = time.monotonic() + limit
        while self._fire_next(self._now):
            if time.monotonic() > give_up:
                raise NotSettled(f"still busy after {limit:g} s: a timer keeps being set for a time that has passed")
            await super().settle(limit)

    async def advance(self, seconds: float) -> None:
        """Move time on as if every timer fired in order, settling after each."""
        end = self._now + seconds
        await self.settle()
        while self._fire_next(end):
            await self.settle()
        self._now = end

    def _fire_next(self, until: Instant) -> bool:
        """Jump to the earliest live timer that is due by `until`, and fire all that are due then."""
        fired = False
        while self._timers and self._timers[0][0] <= (self._now if fired else until):
            when, _, timer = heapq.heappop(self._timers)
            if timer.callback:
                self._now = max(self._now, when)
                timer.callback()
                fired = True
        return fired
