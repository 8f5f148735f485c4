"""The clock that all cluster logic reads, real or virtual."""

import asyncio
import heapq
import itertools
import math
import random
import time
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from typing import Protocol, Self, TypeAlias

from kubette.base.work import NotSettled, Work

Instant: TypeAlias = float
"""Seconds since the Unix epoch."""

_JITTER = 0.04


class Renewal(float):
    """An Instant at which something is repeated that changes nothing but a timestamp. A virtual clock may skip it."""

    period: float

    @classmethod
    def at(cls, when: Instant, period: float) -> Self:
        renewal = cls(when)
        renewal.period = period
        return renewal

    def last_before(self, limit: Instant) -> Instant:
        return self + (math.ceil((limit - self) / self.period) - 1) * self.period


class Deadline(float):
    """An Instant that renewals keep putting off. A virtual clock that skips them puts it off too."""


def system_time() -> Instant:
    """The machine's time, even in a test that has replaced `time.time`, as freezegun does."""
    return time.clock_gettime(time.CLOCK_REALTIME) if hasattr(time, "clock_gettime") else time.time()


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
        await self.sleep_until(self.now() + seconds)

    async def sleep_until(self, when: Instant) -> None:
        woken = asyncio.Event()
        label = self._busy_tasks.get(asyncio.current_task())

        def wake() -> None:
            # The work is counted again before the task resumes, so that `settle` cannot slip in between.
            if label and not woken.is_set():
                self.work.begin(label)
            woken.set()

        timer = self.call_at(when, wake)
        if label:
            self.work.end(label)
        try:
            await woken.wait()
        finally:
            timer.cancel()
            wake()


class RealClock(Clock):
    def __init__(self) -> None:
        super().__init__()
        self._random = random.Random()

    def now(self) -> Instant:
        return system_time()

    def call_at(self, when: Instant, callback: Callable[[], None]) -> Timer:
        # Renewals that began together drift apart, by as much as upstream's jitter.
        late = self._random.random() * _JITTER * when.period if isinstance(when, Renewal) else 0
        # The loop rounds to milliseconds, and a callback that ran early would find nothing due.
        return asyncio.get_running_loop().call_later(max(0.0, when - self.now()) + late + 0.001, callback)


class _VirtualTimer:
    __slots__ = ("callback", "when")

    def __init__(self, when: Instant, callback: Callable[[], None]) -> None:
        self.when = when
        self.callback: Callable[[], None] | None = callback

    def cancel(self) -> None:
        self.callback = None

    def fire(self) -> None:
        callback, self.callback = self.callback, None
        if callback:
            callback()


async def _go_on() -> None:
    pass


class VirtualClock(Clock):
    """Stands still until `advance` moves it.

    Routine timers fire exactly for `exact_seconds` after a disturbance. Past that, each renewal fires once on the way
    to the next ordinary timer, at the last time that it is due, and deadlines are looked at only after the renewals.
    """

    def __init__(self, start: Instant | None = None, *, exact_seconds: float = 60) -> None:
        super().__init__()
        # Timestamps on the wire have whole seconds, so a whole start keeps deadlines exact.
        self._now = self._end = self._exact_until = float(int(system_time())) if start is None else start
        self._exact_seconds = exact_seconds
        self._timers: list[tuple[Instant, int, _VirtualTimer]] = []
        self._routine: list[tuple[int, _VirtualTimer]] = []
        self._order = itertools.count()

    def now(self) -> Instant:
        return self._now

    def call_at(self, when: Instant, callback: Callable[[], None]) -> Timer:
        timer = _VirtualTimer(when, callback)
        if isinstance(when, Renewal | Deadline):
            self._routine.append((next(self._order), timer))
        else:
            heapq.heappush(self._timers, (when, next(self._order), timer))
        return timer

    def disturb(self) -> None:
        """Something is about to change that may change what routine timers find."""
        self._exact_until = self._now + self._exact_seconds
        for _, timer in list(self._routine):
            if isinstance(timer.when, Renewal) and timer.when < self._now:
                timer.fire()

    def next_due(self, *, routine: bool = False) -> Instant:
        """When the next ordinary timer is due, or the next of any kind. Infinite if there is none."""
        while self._timers and not self._timers[0][2].callback:
            heapq.heappop(self._timers)
        others = [timer.when for _, timer in self._routine if timer.callback] if routine else []
        return float(min([self._timers[0][0] if self._timers else math.inf, *others]))

    async def settle(self, limit: float = 60) -> None:
        await super().settle(limit)
        give_up = asyncio.get_running_loop().time() + limit
        while self._fire_next(self._now):
            if asyncio.get_running_loop().time() > give_up:
                raise NotSettled(f"still busy after {limit:g} s: a timer keeps being set for a time that has passed")
            await super().settle(limit)

    async def advance(self, seconds: float) -> None:
        await self.advance_to(self._now + seconds)

    async def advance_to(self, end: Instant, pause: Callable[[], Awaitable[None]] = _go_on) -> None:
        """Move time on as if every timer fired in order. After each, settle and then await `pause`."""
        self.disturb()
        self._end = end
        try:
            while True:
                await self.settle()
                await pause()
                if not self._fire_next(end):
                    break
            self._now = max(self._now, end)
        finally:
            self._end = self._now

    def _fire_next(self, until: Instant) -> bool:
        """Jump to the earliest live timer that is due by `until`, and fire all that are due then."""
        ordinary = max(self._now, self.next_due())
        horizon = max(self._now, min(ordinary, self._end))
        self._routine = [entry for entry in self._routine if entry[1].callback]
        turns = [self._turn(timer.when, horizon) for _, timer in self._routine]
        first = when, late = min([(ordinary, False), *turns])
        if when > until:
            return False
        self._now = when
        due = [entry for entry, turn in zip(self._routine, turns, strict=True) if turn == first]
        while not late and self._timers and self._timers[0][0] <= when:
            due.append(heapq.heappop(self._timers)[1:])
        for _, timer in sorted(due):
            timer.fire()
        return True

    def _turn(self, when: Instant, horizon: Instant) -> tuple[Instant, bool]:
        """When a routine timer is to fire, and whether only after all else at that time."""
        turn = when
        if self._exact_until < when < horizon:
            turn = when.last_before(horizon) if isinstance(when, Renewal) else horizon
        turn = float(max(turn, self._now))
        return turn, isinstance(when, Deadline) and turn > when
