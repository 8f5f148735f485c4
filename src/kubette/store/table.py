"""One resource's records in key order, with their recent history."""

from bisect import bisect_left, bisect_right, insort
from collections import deque
from collections.abc import Iterable

from kubette.api.objects import Key
from kubette.store.contract import Change, Compacted, Listener, Record

MOST_CHANGES = 20_000
MOST_HISTORY_BYTES = 32 * 2**20


class Table:
    def __init__(self, oldest: int) -> None:
        self.records: dict[str, Record] = {}
        self.listeners: list[Listener] = []
        self._order: list[str] = []
        self._history: deque[Change] = deque()
        self._history_bytes = 0
        self._oldest = oldest

    def load(self, records: Iterable[Record]) -> None:
        self.records = {str(record.key): record for record in records}
        self._order = sorted(self.records)

    def apply(self, change: Change) -> None:
        path = str(change.record.key)
        if change.deleted:
            del self.records[path], self._order[bisect_left(self._order, path)]
        else:
            self.records[path] = change.record
            if change.previous is None:
                insort(self._order, path)
        self._history.append(change)
        self._history_bytes += len(change.record.data)
        while len(self._history) > MOST_CHANGES or self._history_bytes > MOST_HISTORY_BYTES:
            self._forget_oldest()

    def compact(self, revision: int) -> None:
        while self._history and self._history[0].record.revision <= revision:
            self._forget_oldest()

    def restart_history(self, revision: int) -> None:
        self._history.clear()
        self._history_bytes, self._oldest = 0, revision

    def _forget_oldest(self) -> None:
        record = self._history.popleft().record
        self._history_bytes -= len(record.data)
        self._oldest = record.revision

    def changes(self, since: int) -> list[Change]:
        if since < self._oldest:
            raise Compacted(self._oldest)
        found = []
        for change in reversed(self._history):
            if change.record.revision <= since:
                break
            found.append(change)
        return found[::-1]

    def scan(self, namespace: str, at: int, after: Key | None, limit: int) -> tuple[list[Record], int]:
        """The records of a page, and how many follow it."""
        # "0" is the character after "/", so these bounds enclose the namespace's paths.
        low, high = (f"{namespace}/", f"{namespace}0") if namespace else ("", "\U0010ffff")
        low = max(low, str(after or ""))
        start = bisect_right(self._order, low)
        end = max(start, bisect_left(self._order, high))
        # What each key that has changed since was then.
        earlier = {
            path: change.previous
            for change in reversed(self.changes(at) if at else [])
            if low < (path := str(change.record.key)) < high
        }
        total = end - start + sum((was is not None) - (path in self.records) for path, was in earlier.items())
        paths = self._order[start : min(end, start + limit + len(earlier)) if limit else end]
        if earlier:
            paths = sorted(earlier.keys() | paths)
            records = [record for path in paths if (record := earlier.get(path, self.records.get(path)))]
        else:
            records = [self.records[path] for path in paths]
        page = records[:limit] if limit else records
        return page, total - len(page)
