"""Opens watches, and hands each change to the watchers that it concerns."""

from collections.abc import Callable, Hashable
from functools import partial
from typing import NamedTuple

from kubette.api.ids import ResourceId
from kubette.api.request import Request
from kubette.api.status import Expired
from kubette.registry.lists import select
from kubette.registry.query import NAME, NAMESPACE, Query, asked_revision, field_reader, require_reached, too_old
from kubette.registry.resource import Resource
from kubette.registry.storage import Storage
from kubette.registry.watcher import Watcher, event_for
from kubette.store.contract import Change, Compacted, Record


class _Pin(NamedTuple):
    """What a watcher wants one exact value of: a field or a label, the namespace, both or neither."""

    resource: ResourceId
    namespace: bool
    field: str = ""
    label: str = ""


def _pin_of(resource: Resource, query: Query) -> tuple[_Pin, tuple[str, str | None]]:
    pin = _Pin(resource.id, bool(query.namespace))
    if field := NAME if NAME in query.pinned else min(query.pinned.keys() - {NAMESPACE}, default=""):
        return pin._replace(field=field), (query.namespace, query.pinned[field])
    label = min(query.pinned_labels, default="")
    return pin._replace(label=label), (query.namespace, query.pinned_labels.get(label))


class _Audience(NamedTuple):
    """Watchers with the same selectors. They share each event."""

    query: Query
    watchers: dict[Watcher, None]


class _Group:
    """Watchers with the same pin, so that a change meets only those with its value."""

    def __init__(self, resource: Resource, pin: _Pin) -> None:
        self._in_namespace = pin.namespace
        self._read: Callable[[Record], str | None] | None = None
        if pin.field:
            self._read = field_reader(resource, pin.field)
        elif pin.label:
            self._read = lambda record: record.labels.get(pin.label)
        self.by_value: dict[Hashable, dict[Hashable, _Audience]] = {}

    def add(self, value: Hashable, watcher: Watcher) -> None:
        audiences = self.by_value.setdefault(value, {})
        audiences.setdefault(watcher.query.selectors, _Audience(watcher.query, {})).watchers[watcher] = None

    def remove(self, value: Hashable, watcher: Watcher) -> None:
        audiences = self.by_value[value]
        watchers = audiences[watcher.query.selectors].watchers
        del watchers[watcher]
        if not watchers:
            del audiences[watcher.query.selectors]
        if not audiences:
            del self.by_value[value]

    def watchers(self) -> list[Watcher]:
        return [watcher for alike in self.by_value.values() for each in alike.values() for watcher in each.watchers]

    def offer(self, change: Change) -> None:
        namespace, read = change.record.key.namespace if self._in_namespace else "", self._read
        now = read(change.record) if read else None
        before = read(change.previous) if read and change.previous else now
        for value in (now,) if now == before else (before, now):
            if audiences := self.by_value.get((namespace, value)):
                # Copies, because a watcher that has fallen too far behind leaves.
                for query, watchers in list(audiences.values()):
                    if event := event_for(query, change):
                        for watcher in list(watchers):
                            watcher.offer(event)


class Watches:
    def __init__(self, storage: Storage) -> None:
        self._storage = storage
        self._groups: dict[str, dict[_Pin, _Group]] = {}
        self._of_resource: dict[ResourceId, dict[_Pin, _Group]] = {}
        """The same, by each resource that is served from them."""
        storage.store.on_interruption(self._interrupt)

    async def open(self, request: Request, resource: Resource) -> Watcher:
        store, options = self._storage.store, request.options
        query, since = Query(request, resource), asked_revision(request)
        watcher = Watcher(self._storage, request, resource, query)
        announce_end = options.flag("sendInitialEvents")
        try:
            if announce_end or (not since and "sendInitialEvents" not in options):
                require_reached(since, store.revision)
                initial, since, _ = await select(self._storage, resource, query)
            else:
                initial, since = [], since or store.revision
            missed = store.changes(resource.stored_as, since)
        except Compacted as error:
            watcher.fail(too_old(since, error))
            return watcher
        watcher.start(initial, since, missed, announce_end=announce_end)
        self._enrol(watcher)
        return watcher

    def end(self, resource: ResourceId) -> None:
        """End the watches on a resource that is gone, or is served in a new way."""
        for pin, group in list(self._of_resource.pop(resource, {}).items()):
            if pin.resource == resource:
                for watcher in group.watchers():
                    watcher.end()

    def _interrupt(self, lost: bool) -> None:
        for groups in self._groups.values():
            for watcher in [watcher for group in groups.values() for watcher in group.watchers()]:
                if lost:
                    watcher.fail(Expired("too old resource version: this server fell behind the store's history"))
                elif not watcher.in_process:
                    watcher.end()

    def _enrol(self, watcher: Watcher) -> None:
        resource = watcher.resource
        if resource.stored_as not in self._groups:
            self._groups[resource.stored_as] = {}
            self._storage.store.subscribe(resource.stored_as, self._dispatch)
        groups = self._of_resource[resource.id] = self._groups[resource.stored_as]
        pin, value = _pin_of(resource, watcher.query)
        if pin not in groups:
            groups[pin] = _Group(resource, pin)
        groups[pin].add(value, watcher)
        watcher.on_close.append(partial(_leave, groups, pin, value, watcher))

    def _dispatch(self, change: Change) -> None:
        for group in list(self._groups[change.resource].values()):
            group.offer(change)


def _leave(groups: dict[_Pin, _Group], pin: _Pin, value: Hashable, watcher: Watcher) -> None:
    groups[pin].remove(value, watcher)
    if not groups[pin].by_value:
        del groups[pin]
