"""One open watch."""

import asyncio
from collections.abc import Callable, Iterator, Sequence
from operator import attrgetter

from kubette.api.objects import Object
from kubette.api.replies import Document, Event
from kubette.api.request import Request
from kubette.api.status import ApiError
from kubette.registry.query import Query
from kubette.registry.resource import Resource
from kubette.registry.storage import Storage
from kubette.store.batches import BATCH_BYTES, Pace, batches
from kubette.store.contract import Change, Record

# A watcher that falls this far behind is dropped, and has to watch again from where it got to.
MOST_UNREAD_EVENTS = 20_000
MOST_UNREAD_BYTES = 32 * 2**20
# Changes pile up while the initial events are read.
_ROOM_PER_INITIAL_EVENT = 1024
_FEW_EVENTS = 500


class _Undecided(Document):
    """A change that has to be converted before it is known whether the watcher wants it."""

    __slots__ = ("change",)

    def __init__(self, change: Change) -> None:
        super().__init__(change.record.key, change.record.revision, change.record.data)
        self.change = change


def event_for(query: Query, change: Change) -> Event | None:
    """What to offer those who watch with this query."""
    if query.reads_served_form:
        return Event("", _Undecided(change))
    return _event(query, change, change.record, change.previous)


def _event(query: Query, change: Change, new: Record, old: Record | None) -> Event | None:
    """`new` and `old` are the two sides of the change as the query reads them."""
    record, matched = change.record, old is not None and query.matches(old)
    if not change.deleted and query.matches(new):
        return Event("MODIFIED" if matched else "ADDED", record)
    if change.previous and matched:
        # An object that leaves a selector is reported as it last matched, at the revision that took it out.
        return Event("DELETED", record if change.deleted else change.previous.at(record.revision))
    return None


class Watcher:
    def __init__(self, storage: Storage, request: Request, resource: Resource, query: Query) -> None:
        self.resource, self.query = resource, query
        self.in_process = request.in_process
        self.is_plain = not (resource.conversion or query.reads_served_form)
        """Whether it sees objects as they are stored."""
        self.on_close: list[Callable[[], None]] = []
        self.on_overflow: Callable[[], None] | None = None
        self.on_event: Callable[[], None] | None = None
        self.courier: Callable[[], None] | None = None
        """Called in place of waking the reader. Whoever sets it must then call `collect` or `wake`."""
        self._storage = storage
        self._since = 0
        self._wants_bookmarks = request.options.flag("allowWatchBookmarks")
        self._backlog: Iterator[Sequence[Event]] | None = None
        """What comes before the unread events. It is worked out as it is read."""
        self._unread: list[Event] = []
        self._unread_bytes, self._room = 0, MOST_UNREAD_BYTES
        self._reader: asyncio.Future[None] | None = None
        self._pace = Pace()
        self._closed = False
        # Only kubette's own components are waited for by `settle`.
        self._label = f"events of {resource.id} for {request.agent}" if request.in_process else ""
        self._counted = False

    def start(self, initial: Sequence[Record], since: int, missed: Sequence[Change], *, announce_end: bool) -> None:
        """`initial` is the state at the revision `since`, and `missed` what has happened after it."""
        self._since = since
        self._room += _ROOM_PER_INITIAL_EVENT * len(initial)
        self._backlog = self._beginning(initial, missed, announce_end)
        self.wake()

    def _beginning(
        self, initial: Sequence[Record], missed: Sequence[Change], announce_end: bool
    ) -> Iterator[Sequence[Event]]:
        for records in batches(initial):
            yield [Event("ADDED", record) for record in records]
        if announce_end and self._wants_bookmarks:
            yield [self._bookmark(self._since, {"annotations": {"k8s.io/initial-events-end": "true"}})]
        for changes in batches(missed, attrgetter("record.data")):
            yield [event for change in changes if (event := event_for(self.query, change))]

    def offer(self, event: Event) -> None:
        if event.document.revision > self._since and not self._closed:
            self._push(event)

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
            self._wake_reader()
            while self.on_close:
                self.on_close.pop()()

    def close(self) -> None:
        self._unread, self._backlog = [], None
        self.end()
        self._uncount()

    async def next(self) -> Sequence[Event]:
        while True:
            if self._backlog:
                await self._pace.step()
                events = self._from_backlog()
            elif self._unread:
                events = self._from_unread()
            elif self._closed:
                return ()
            else:
                self._uncount()
                self._reader = asyncio.get_running_loop().create_future()
                await self._reader
                continue
            if events and not self.is_plain:
                events = await self._presented(events)
            if events:
                return events

    def collect(self) -> Sequence[Event]:
        """For the courier of a plain watch: the new events, unless the reader is at work or has to take over."""
        if not self._reader:
            return ()
        events = self._from_unread()
        if self._backlog:
            self.wake()
        return events

    def wake(self) -> None:
        self._wake_reader()
        if self._label and not self._counted:
            self._counted = True
            self._storage.clock.work.begin(self._label)

    def _wake_reader(self) -> None:
        reader, self._reader = self._reader, None
        if reader and not reader.done():
            reader.set_result(None)

    def _uncount(self) -> None:
        if self._counted:
            self._counted = False
            self._storage.clock.work.end(self._label)

    def _push(self, event: Event) -> None:
        if self.on_event:
            self.on_event()
        self._unread.append(event)
        self._unread_bytes += len(event.document.data)
        if (count := len(self._unread)) > MOST_UNREAD_EVENTS or self._unread_bytes > self._room:
            self.close()
            if self.on_overflow:
                self.on_overflow()
        elif count == 1:
            (self.courier or self.wake)()

    def _from_unread(self) -> Sequence[Event]:
        """All of them, if they are few. Otherwise they become the backlog."""
        events, size = self._unread, self._unread_bytes
        self._unread, self._unread_bytes = [], 0
        if size <= BATCH_BYTES and len(events) <= _FEW_EVENTS:
            return events
        self._backlog = batches(events, attrgetter("document.data"))
        return ()

    def _from_backlog(self) -> Sequence[Event]:
        if self._backlog and (events := next(self._backlog, None)) is not None:
            return events
        self._backlog = None
        return ()

    async def _presented(self, events: Sequence[Event]) -> list[Event]:
        try:
            events = [decided for event in events if (decided := await self._decided(event))]
            stored = [event.document for event in events if isinstance(event.document, Record)]
            converted = iter(await self._storage.present(self.resource, stored))
        except ApiError as error:
            self.close()
            return [Event("ERROR", Document.of(error.status()))]
        return [Event(kind, next(converted) if isinstance(found, Record) else found) for kind, found in events]

    async def _decided(self, event: Event) -> Event | None:
        if not isinstance(event.document, _Undecided):
            return event
        change = event.document.change
        stored = [change.record, change.previous] if change.previous else [change.record]
        new, *old = await self._storage.selectable(self.resource, stored)
        return _event(self.query, change, new, old[0] if old else None)

    def _bookmark(self, revision: int, metadata: Object) -> Event:
        form, metadata = self.resource.form, {"resourceVersion": str(revision), **metadata}
        return Event("BOOKMARK", Document.of({"kind": form.kind, "apiVersion": form.api_version, "metadata": metadata}))
