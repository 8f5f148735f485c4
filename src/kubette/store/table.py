"""One resource's records in key order, with their indexes and their recent history."""

import asyncio
from bisect import bisect_left, bisect_right
from collections import deque
from collections.abc import Iterable

from kubette.api.objects import Key
from kubette.store.batches import Pace, batches
from kubette.store.contract import Change, Compacted, FieldReader, Listener, Record, Where

MOST_CHANGES = 20_000
MOST_HISTORY_BYTES = 32 * 2**20
"""Of states that only the history keeps. A table may add a quarter of its own size, as its lists take longer."""

_MOST_PAST_STATES = 8
_INDEXED_AT_ONCE = 200
_LAST_PATH = "\U0010ffff"


class _Ordered:
    """Records by `namespace/name`. A page is one slice."""

    __slots__ = ("paths", "records")

    def __init__(self) -> None:
        self.paths: list[str] = []
        self.records: list[Record] = []

    def put(self, path: str, record: Record) -> None:
        place = bisect_left(self.paths, path)
        if place < len(self.paths) and self.paths[place] == path:
            self.records[place] = record
        else:
            self.paths.insert(place, path)
            self.records.insert(place, record)

    def remove(self, path: str) -> None:
        place = bisect_left(self.paths, path)
        del self.paths[place], self.records[place]

    def extend(self, other: "_Ordered", start: int, end: int) -> None:
        self.paths += other.paths[start:end]
        self.records += other.records[start:end]

    def span(self, namespace: str, after: str = "") -> tuple[int, int]:
        # "0" is the character after "/", so these bounds enclose the namespace's paths.
        low, high = (f"{namespace}/", f"{namespace}0") if namespace else ("", _LAST_PATH)
        start = bisect_right(self.paths, max(low, after))
        return start, bisect_left(self.paths, high, start)


class _Index:
    """The records by the value of one field."""

    def __init__(self, read: FieldReader) -> None:
        self._read = read
        self.by_value: dict[str, _Ordered] = {}
        self._reached = ""
        """It holds the records up to this path."""
        self._building: asyncio.Event | None = None

    async def complete(self, everything: _Ordered) -> None:
        # Not a lock, which would let the thousands of nodes that may wait here go only one at a time.
        while self._building:
            await self._building.wait()
        if self._reached != _LAST_PATH:
            self._building = ended = asyncio.Event()
            try:
                await self._build(everything)
            finally:
                self._building = None
                ended.set()

    async def _build(self, everything: _Ordered) -> None:
        pace = Pace()
        while self._reached != _LAST_PATH:
            await pace.step()
            start = bisect_right(everything.paths, self._reached)
            batch = next(batches(everything.records[start : start + _INDEXED_AT_ONCE]), ())
            for place, record in enumerate(batch, start):
                self._put(everything.paths[place], record)
                self._reached = everything.paths[place]
            if start + len(batch) == len(everything.paths):
                self._reached = _LAST_PATH

    def apply(self, path: str, change: Change) -> None:
        if path > self._reached:
            return
        if change.previous:
            was = change.previous.field(self._read)
            if change.deleted or was != change.record.field(self._read):
                self.by_value[was].remove(path)
                if not self.by_value[was].paths:
                    del self.by_value[was]
        if not change.deleted:
            self._put(path, change.record)

    def _put(self, path: str, record: Record) -> None:
        if (value := record.field(self._read)) not in self.by_value:
            self.by_value[value] = _Ordered()
        self.by_value[value].put(path, record)


class Table:
    def __init__(self, oldest: int) -> None:
        self.records: dict[Key, Record] = {}
        self.listeners: list[Listener] = []
        self.indexes: dict[FieldReader, _Index] = {}
        self._ordered = _Ordered()
        self._history: deque[Change] = deque()
        self.size = self._history_bytes = 0
        self._oldest = oldest
        self._past: dict[tuple[int, str, Where | None], _Ordered] = {}
        """What lists are paging through. The past never changes, so each is right until the history ends after it."""

    def load(self, records: Iterable[Record]) -> None:
        """Into a new table."""
        by_path = {str(record.key): record for record in records}
        self._ordered.paths = sorted(by_path)
        self._ordered.records = [by_path[path] for path in self._ordered.paths]
        self.records = {record.key: record for record in by_path.values()}
        self.size = sum(len(record.data) for record in by_path.values())

    def apply(self, change: Change) -> None:
        _, record, previous, deleted = change
        path = str(record.key)
        if deleted:
            del self.records[record.key]
            self._ordered.remove(path)
        else:
            self.records[record.key] = record
            self._ordered.put(path, record)
        for index in self.indexes.values():
            index.apply(path, change)
        self.size += (0 if deleted else len(record.data)) - (len(previous.data) if previous else 0)
        self._history.append(change)
        self._history_bytes += _outdated_bytes(change)
        while len(self._history) > MOST_CHANGES or self._history_bytes > MOST_HISTORY_BYTES + self.size // 4:
            self._forget_oldest()

    def forget(self, revision: int) -> None:
        while self._history and self._history[0].record.revision <= revision:
            self._forget_oldest()

    def restart_history(self, revision: int) -> None:
        self._history.clear()
        self._past.clear()
        self._history_bytes, self._oldest = 0, revision

    def _forget_oldest(self) -> None:
        change = self._history.popleft()
        self._history_bytes -= _outdated_bytes(change)
        self._oldest = change.record.revision
        if self._past:
            self._past = {asked: state for asked, state in self._past.items() if asked[0] >= self._oldest}

    def changes(self, since: int) -> list[Change]:
        if since < self._oldest:
            raise Compacted(self._oldest)
        found = []
        for change in reversed(self._history):
            if change.record.revision <= since:
                break
            found.append(change)
        return found[::-1]

    async def index(self, read: FieldReader) -> None:
        """Index a field from now on. The first caller builds the index, while writes go on."""
        if read not in self.indexes:
            self.indexes[read] = _Index(read)
        await self.indexes[read].complete(self._ordered)

    def scan(
        self, namespace: str = "", at: int = 0, after: Key | None = None, limit: int = 0, where: Where | None = None
    ) -> tuple[list[Record], int]:
        """The records of a page, and how many follow it. The field of `where` must have an index."""
        ordered = (self.indexes[where.read].by_value.get(where.value) or _Ordered()) if where else self._ordered
        if at and (past := self._past.get((at, namespace, where))):
            ordered = past
        elif at and (since := self.changes(at)):
            if len(self._past) == _MOST_PAST_STATES:
                del self._past[next(iter(self._past))]
            ordered = self._past[at, namespace, where] = _undone(ordered, since, namespace, where)
        start, end = ordered.span(namespace, str(after or ""))
        page = ordered.records[start : min(end, start + limit) if limit else end]
        return page, end - start - len(page)


def _outdated_bytes(change: Change) -> int:
    return (len(change.previous.data) if change.previous else 0) + (len(change.record.data) if change.deleted else 0)


def _undone(now: _Ordered, changes: list[Change], namespace: str, where: Where | None) -> _Ordered:
    """A namespace's part of `now`, as it was before these changes."""
    earlier = {change.record.key: change.previous for change in reversed(changes)}
    by_path = {str(key): record for key, record in earlier.items() if namespace in ("", key.namespace)}
    then, (start, end) = _Ordered(), now.span(namespace)
    for path in sorted(by_path):
        if (place := bisect_left(now.paths, path, start, end)) > start:
            then.extend(now, start, place)
        start = place + (place < end and now.paths[place] == path)
        if (record := by_path[path]) and (not where or record.field(where.read) == where.value):
            then.paths.append(path)
            then.records.append(record)
    then.extend(now, start, end)
    return then
