"""One open watch."""

import asyncio
from collections.abc import Callable, Sequence

from kubette.api.objects import Object
from kubette.api.replies import Document, Event
from kubette.api.request import Request
from kubette.api.status import ApiError
from kubette.registry.query import Query
from kubette.registry.resource import Resource
from kubette.registry.storage import Storage
from kubette.store.contract import Change, Record

# A watcher that falls this far behind is dropped, and has to watch again from where it got to.
MOST_UNREAD_EVENTS = 20_000
MOST_UNREAD_BYTES = 32 * 2**20
_MOST_EVENTS_AT_ONCE = 500


class _Undecided(Document):
    """A change that has to be converted before it is known whether the watcher wants it."""

    __slots__ = ("change",)

    def __init__(self, change: Change) -> None:
        super().__init__(change.record.key, change.record.revision, change.record.data)
        self.change = change


class Watcher:
    def __init__(self, storage: Storage, request: Request, resource: Resource, query: Query) -> None:
        self.resource, self.query = resource, query
        self.in_process = request.in_process
        self.on_close: list[Callable[[], None]] = []
        self.on_overflow: Callable[[], None] = lambda: None
        self.on_event: Callable[[], None] = lambda: None
        self._storage = storage
        self._since = 0
        self._wants_bookmarks = request.options.flag("allowWatchBookmarks")
        self._unread: list[Event] = []
        self._backlog: list[Event] = []
        self._unread_bytes = 0
        self._arrived = asyncio.Event()
        self._closed = False
        # Only kubette's own components are waited for by `settle`.
        self._label = f"events of {resource.id} for {request.agent}" if request.in_process else ""
        self._counted = False

    def start(self, initial: Sequence[Record], since: int, *, announce_end: bool) -> None:
        self._since = since
        self._backlog = [Event("ADDED", record) for record in initial]
        if announce_end and self._wants_bookmarks:
            self._backlog.append(self._bookmark(since, {"annotations": {"k8s.io/initial-events-end": "true"}}))
        self._wake()

    def offer(self, change: Change) -> None:
        if self._closed or change.record.revision <= self._since:
            return
        if self.query.reads_served_form:
            self._push(Event("", _Undecided(change)))
        elif event := self._event(change, change.record, change.previous):
            self._push(event)

    def _event(self, change: Change, new: Record, old: Record | None) -> Event | None:
        """`new` and `old` are the two sides of the change as the query reads them."""
        record, matched = change.record, old is not None and self.query.matches(old)
        if not change.deleted and self.query.matches(new):
            return Event("MODIFIED" if matched else "ADDED", record)
        if change.previous and matched:
            return Event("DELETED", record if change.deleted else _restamped(change.previous, record.revision))
        return None

    def send_bookmark(self) -> None:
        if self._wants_bookmarks and not self._closed:
            self._push(self._bookmark(max(self._since, self._storage.store.revision), {}))

    def fail(self, error: ApiError) -> None:
        self._push(Event("ERROR", Document.of(error.status())))
        self.end()

    def end(self) -> None:
        """Take no more events. Those that are here can still be read."""
        if not self._closed:
            self._closed = True
            self._arrived.set()
            for callback in self.on_close:
                callback()

    def close(self) -> None:
        self._unread, self._backlog = [], []
        self.end()
        self._uncount()

    async def next(self) -> Sequence[Event]:
        while events := await self._take():
            try:
                if self.query.reads_served_form:
                    events = [decided for event in events if (decided := await self._decided(event))]
                if events:
                    return await self._presented(events) if self.resource.conversion else events
            except ApiError as error:
                self.close()
                return [Event("ERROR", Document.of(error.status()))]
        return ()

    async def _take(self) -> list[Event]:
        while not (self._backlog or self._unread):
            if self._closed:
                return []
            self._uncount()
            self._arrived.clear()
            await self._arrived.wait()
        if self._backlog:
            await asyncio.sleep(0)
        else:
            self._backlog, self._unread, self._unread_bytes = self._unread, [], 0
        events = self._backlog[:_MOST_EVENTS_AT_ONCE]
        del self._backlog[:_MOST_EVENTS_AT_ONCE]
        return events

    async def _decided(self, event: Event) -> Event | None:
        if not isinstance(event.document, _Undecided):
            return event
        change = event.document.change
        stored = [change.record, change.previous] if change.previous else [change.record]
        new, *old = await self._storage.selectable(self.resource, stored)
        return self._event(change, new, old[0] if old else None)

    async def _presented(self, events: list[Event]) -> list[Event]:
        stored = [event.document for event in events if isinstance(event.document, Record)]
        converted = iter(await self._storage.present(self.resource, stored))
        return [Event(kind, next(converted) if isinstance(found, Record) else found) for kind, found in events]

    def _push(self, event: Event) -> None:
        self.on_event()
        self._unread.append(event)
        self._unread_bytes += len(event.document.data)
        self._wake()
        if len(self._unread) > MOST_UNREAD_EVENTS or self._unread_bytes > MOST_UNREAD_BYTES:
            self.close()
            self.on_overflow()

    def _wake(self) -> None:
        self._arrived.set()
        if self._label and not self._counted:
            self._counted = True
            self._storage.clock.work.begin(self._label)

    def _uncount(self) -> None:
        if self._counted:
            self._counted = False
            self._storage.clock.work.end(self._label)

    def _bookmark(self, revision: int, metadata: Object) -> Event:
        form, metadata = self.resource.form, {"resourceVersion": str(revision), **metadata}
        return Event("BOOKMARK", Document.of({"kind": form.kind, "apiVersion": form.api_version, "metadata": metadata}))


def _restamped(record: Record, revision: int) -> Record:
    """An object that leaves a selector is reported as it last matched, at the revision that took it out."""
    obj = record.decode()
    obj["metadata"]["resourceVersion"] = str(revision)
    return Record(record.key, revision, Document.of(obj).data)
