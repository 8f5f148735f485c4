"""The work queue: each key is worked on by one task at a time, and again if it was added meanwhile."""

import heapq
import itertools
from collections.abc import Callable, Coroutine, Hashable
from typing import Any, Generic, TypeVar

from kubette.base.clock import Clock, Instant, RealClock, Timer
from kubette.base.tasks import Tasks

K = TypeVar("K", bound=Hashable)

_SHORTEST_REST, _LONGEST_REST = 0.005, 1.0


class WorkQueue(Generic[K]):
    def __init__(
        self, name: str, clock: Clock, tasks: Tasks, work: Callable[[K], Coroutine[Any, Any, None]], width: int
    ) -> None:
        self._name, self._clock, self._tasks, self._work, self._width = name, clock, tasks, work, width
        self._waiting: set[K] = set()
        self._line: list[tuple[int, int, K]] = []
        self._arrivals = itertools.count()
        self.rank: Callable[[K], int] = lambda _: 0
        """Among waiting keys, the lowest rank goes first."""
        self._running: set[K] = set()
        self._again: set[K] = set()
        self._timers: dict[K, Timer] = {}
        self._rests: dict[K, Instant] = {}
        self._resting: dict[K, Timer] = {}
        self._open = False

    def start(self) -> None:
        self._open = True
        self._dispatch()

    def stop(self) -> None:
        self._open = False
        for timer in self._timers.values():
            timer.cancel()
        for key in list(self._resting):
            self._end_rest(key)

    def add(self, key: K) -> None:
        if key in self._running or key in self._resting:
            self._again.add(key)
        elif key not in self._waiting:
            self._waiting.add(key)
            heapq.heappush(self._line, (self.rank(key), next(self._arrivals), key))
            self._dispatch()

    def wake_at(self, key: K, when: Instant | None) -> None:
        """Set the key's one timer, or clear it with None."""
        if timer := self._timers.pop(key, None):
            timer.cancel()
        if when is not None and self._open:
            self._timers[key] = self._clock.call_at(when, lambda: self.add(key))

    def rest(self, key: K, seconds: float) -> None:
        """Keep a running key from running again within this time, or a second at most, so that changes gather.

        It is for runs whose cost grows with something that changes piece by piece. Virtual time needs no such thrift.
        """
        if seconds >= _SHORTEST_REST and isinstance(self._clock, RealClock):
            self._rests[key] = self._clock.now() + min(seconds, _LONGEST_REST)

    def _dispatch(self) -> None:
        # A key that has to wait needs no count of its own: those that it waits for are counted.
        while self._open and self._waiting and len(self._running) < self._width:
            self._waiting.remove(key := heapq.heappop(self._line)[2])
            self._running.add(key)
            self._spawn(key)

    def _spawn(self, key: K) -> None:
        label = f"{self._name} {key}"

        def finished(_: object) -> None:
            self._running.discard(key)
            if (until := self._rests.pop(key, None)) and self._open and until > self._clock.now():
                self._clock.work.begin(f"{self._name} at rest")
                self._resting[key] = self._clock.call_at(until, lambda: self._end_rest(key))
            else:
                self._repeat(key)
            self._dispatch()

        task = self._tasks.spawn(self._run(key), label)
        task.add_done_callback(finished)
        self._clock.count(task, label)

    async def _run(self, key: K) -> None:
        # This run sees whatever happened before it began.
        self._again.discard(key)
        await self._work(key)

    def _end_rest(self, key: K) -> None:
        self._resting.pop(key).cancel()
        self._repeat(key)
        self._clock.work.end(f"{self._name} at rest")

    def _repeat(self, key: K) -> None:
        if key in self._again:
            self._again.discard(key)
            self.add(key)
