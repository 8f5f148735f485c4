"""The store in memory. Durable stores build on it, and so serve every read from memory."""

import logging
from collections.abc import Callable

from kubette.api.objects import Key, Object
from kubette.store.contract import Change, Listener, Page, Record, Stale, Where, stamped
from kubette.store.table import Table

log = logging.getLogger(__name__)


class MemoryStore:
    shared = False

    def __init__(self, revision: int = 1) -> None:
        self.revision = self._last_staged = self._opened_at = revision
        self.failure = ""
        self._tables: dict[str, Table] = {}
        self._on_interruption: list[Callable[[bool], None]] = []

    def _table(self, resource: str) -> Table:
        if resource not in self._tables:
            self._tables[resource] = Table(self._opened_at)
        return self._tables[resource]

    def _held(self, resource: str, key: Key) -> Record | None:
        return self._table(resource).records.get(key)

    async def catch_up(self) -> None:
        """It is never behind."""

    def require_current(self) -> None:
        """It always is."""

    def on_interruption(self, callback: Callable[[bool], None]) -> None:
        self._on_interruption.append(callback)

    def _interrupt(self, *, lost: bool) -> None:
        for callback in self._on_interruption:
            callback(lost)

    def _restart_history(self, revision: int) -> None:
        self.revision = self._opened_at = revision
        for table in self._tables.values():
            table.restart_history(revision)

    async def get(self, resource: str, key: Key) -> Record | None:
        return self._held(resource, key)

    async def scan(
        self,
        resource: str,
        namespace: str = "",
        *,
        at: int = 0,
        after: Key | None = None,
        limit: int = 0,
        where: Where | None = None,
    ) -> Page:
        table = self._table(resource)
        if where:
            await table.index(where.read)
        records, remaining = table.scan(namespace, at, after, limit, where)
        return Page(records, at or self.revision, remaining)

    async def swap(self, resource: str, key: Key, expected: int, obj: Object | None) -> Record:
        change = self._stage(resource, key, expected, obj)
        self._publish(change)
        return change.record

    def changes(self, resource: str, since: int) -> list[Change]:
        return self._table(resource).changes(since)

    def subscribe(self, resource: str, listener: Listener) -> None:
        self._table(resource).listeners.append(listener)

    def forget(self, revision: int) -> None:
        for table in self._tables.values():
            table.forget(revision)

    def compact(self, revision: int) -> None:
        self.forget(revision)

    def everything(self) -> dict[str, list[Record]]:
        """All records as they are now, by resource."""
        return {name: table.scan()[0] for name, table in sorted(self._tables.items()) if table.records}

    def sizes(self) -> dict[str, tuple[int, int]]:
        """How many records each resource has, and how many bytes."""
        return {name: (len(table.records), table.size) for name, table in sorted(self._tables.items()) if table.records}

    async def close(self) -> None:
        self._tables.clear()

    def _stage(self, resource: str, key: Key, expected: int, obj: Object | None) -> Change:
        """Check a swap and give it a revision. Nobody sees it until it is published."""
        table, revision = self._table(resource), self._last_staged + 1
        previous = table.records.get(key)
        if (previous.revision if previous else 0) != expected:
            raise Stale
        if obj is not None:
            record = Record(previous.key if previous else key, revision, stamped(obj, revision))
            record.fill_index(obj, previous, table.indexes)
        elif previous:
            record = previous.at(revision)
        else:
            raise Stale
        self._last_staged = revision
        return Change(resource, record, previous, obj is None)

    def _publish(self, change: Change) -> None:
        table = self._table(change.resource)
        table.apply(change)
        self.revision = change.record.revision
        for listener in table.listeners:
            try:
                listener(change)
            except Exception:
                # The write has happened, and the other listeners and writers depend on hearing so.
                log.exception("a listener failed on %s %s", change.resource, change.record.key)
