"""The work queue: each key is worked on by one task at a time, and again if it was added meanwhile."""

import heapq
import itertools
from collections.abc import Callable, Coroutine, Hashable
from typing import Any, Generic, TypeVar

from kubette.base.clock import Clock, Instant, Timer
from kubette.base.tasks import Tasks

K = TypeVar("K", bound=Hashable)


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
        self._open = False

    def start(self) -> None:
        self._open = True
        self._dispatch()

    def stop(self) -> None:
        self._open = False
        for timer in self._timers.values():
            timer.cancel()

    def add(self, key: K) -> None:
        if key in self._running:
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
            if key in self._again:
                self._again.discard(key)
                self.add(key)
            self._dispatch()

        task = self._tasks.spawn(self._work(key), label)
        task.add_done_callback(finished)
        self._clock.count(task, label)
