"""The work queue: each key is worked on by one task at a time, and again if it was added meanwhile."""

from collections import OrderedDict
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
        self._waiting: OrderedDict[K, None] = OrderedDict()
        self._running: set[K] = set()
        self._again: set[K] = set()
        self._timers: dict[K, Timer] = {}
        self._open = False

    def start(self) -> None:
        self._open = True
        self._dispatch()

    def stop(self) -> None:
        self._open = False
        self._waiting.clear()
        for timer in self._timers.values():
            timer.cancel()

    def add(self, key: K) -> None:
        if key in self._running:
            self._again.add(key)
        else:
            self._waiting[key] = None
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
            key, _ = self._waiting.popitem(last=False)
            self._running.add(key)
            self._spawn(key)

    def _spawn(self, key: K) -> None:
        label = f"{self._name} {key}"

        def finished(_: object) -> None:
            self._running.discard(key)
            if key in self._again:
                self._again.discard(key)
                self._waiting[key] = None
            self._dispatch()

        task = self._tasks.spawn(self._work(key), label)
        task.add_done_callback(finished)
        self._clock.count(task, label)
