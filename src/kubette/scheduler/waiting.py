"""The pods that wait for something to happen.

Pods of one kind stand in one line, and only the first few are woken. Each that gets through wakes two more, and one
that fails shows that the rest would too.
"""

from collections import OrderedDict
from collections.abc import Callable, Hashable, Iterable, Iterator
from contextlib import contextmanager

from kubette.api.ids import ResourceId
from kubette.api.objects import Key
from kubette.base.clock import Clock, Instant, RealClock
from kubette.base.tasks import Tasks
from kubette.scheduler.framework import Happening

WOKEN_AT_ONCE = 8
# After retries that fail, happenings gather for this many times as long as those took.
_PAUSE_FACTOR, _SHORTEST_PAUSE, _LONGEST_PAUSE = 4, 0.05, 10.0


class _Line:
    __slots__ = ("awaited", "keys")

    def __init__(self) -> None:
        self.keys: OrderedDict[Key, None] = OrderedDict()
        self.awaited: set[Happening] = set()


class Waiting:
    def __init__(self, clock: Clock, tasks: Tasks, wake: Callable[[list[Key]], None]) -> None:
        self._clock, self._tasks, self._wake = clock, tasks, wake
        self._lines: dict[Hashable, _Line] = {}
        self._kinds: dict[Key, Hashable] = {}
        self._woken: dict[Key, Hashable] = {}
        self._awaiting: dict[Happening, dict[Hashable, None]] = {}
        self._gathered: dict[Happening, None] = {}
        self._noted: set[Happening] | None = None
        self._paused_until: Instant = 0

    def add(self, key: Key, happenings: Iterable[Happening], kind: Hashable = None, seconds: float = 0) -> None:
        """Without a kind, the pod stands alone. `seconds` is what the try has cost."""
        kind, was_woken = kind or key, key in self._woken
        if self._woken.get(key) == kind:
            del self._woken[key]
        self.remove(key)
        line = self._lines.get(kind) or self._lines.setdefault(kind, _Line())
        line.keys[key], self._kinds[key] = None, kind
        for happening in happenings:
            line.awaited.add(happening)
            self._awaiting.setdefault(happening, {})[kind] = None
        if was_woken:
            line.keys.move_to_end(key, last=False)
            now = self._clock.now()
            self._paused_until = min(max(self._paused_until, now) + _PAUSE_FACTOR * seconds, now + _LONGEST_PAUSE)

    def remove(self, key: Key) -> None:
        """It has got through, changed or gone."""
        if (kind := self._kinds.pop(key, None)) is not None:
            del self._lines[kind].keys[key]
            self._close_if_empty(kind)
        elif (kind := self._woken.pop(key, None)) in self._lines:
            self._wake(self._take(kind, 2))

    @contextmanager
    def noting(self) -> Iterator[set[Happening]]:
        """Collects what happens while a pod's try goes on. One such block runs at a time."""
        self._noted = set()
        try:
            yield self._noted
        finally:
            self._noted = None

    def happened(self, happening: Happening) -> None:
        if self._noted is not None:
            self._noted.add(happening)
        if happening not in self._awaiting:
            return
        # What concerns one object wakes few pods, and virtual time needs no thrift.
        is_broad = isinstance(happening, str | ResourceId) and isinstance(self._clock, RealClock)
        if not is_broad or self._paused_until - self._clock.now() < _SHORTEST_PAUSE:
            self._release([happening])
            return
        if not self._gathered:
            self._tasks.spawn(self._release_after_pause(), "pods that wait for another try")
        self._gathered[happening] = None

    async def _release_after_pause(self) -> None:
        await self._clock.sleep(self._paused_until - self._clock.now())
        gathered, self._gathered = self._gathered, {}
        self._release(gathered)

    def _release(self, happenings: Iterable[Happening]) -> None:
        kinds = {kind: None for happening in happenings for kind in self._awaiting.pop(happening, ())}
        self._wake([key for kind in kinds for key in self._take(kind, WOKEN_AT_ONCE)])

    def _take(self, kind: Hashable, most: int) -> list[Key]:
        keys = self._lines[kind].keys
        taken = [keys.popitem(last=False)[0] for _ in range(min(most, len(keys)))]
        for key in taken:
            self._woken[key] = self._kinds.pop(key)
        self._close_if_empty(kind)
        return taken

    def _close_if_empty(self, kind: Hashable) -> None:
        if not self._lines[kind].keys:
            for happening in self._lines.pop(kind).awaited:
                kinds = self._awaiting.get(happening, {})
                kinds.pop(kind, None)
                if not kinds:
                    self._awaiting.pop(happening, None)
