"""Opens watches, and hands each change to the watchers that it may concern."""

from collections.abc import Callable

from kubette.api.ids import ResourceId
from kubette.api.request import Request
from kubette.api.status import Expired
from kubette.registry.lists import select
from kubette.registry.query import NAME, NAMESPACE, Query, asked_revision, field_reader, require_reached, too_old
from kubette.registry.resource import Resource
from kubette.registry.storage import Storage
from kubette.registry.watcher import Watcher
from kubette.store.contract import Change, Compacted, Record


class _Group:
    """Watchers that each pin the same field to one value, so that a change meets only those with its value."""

    def __init__(self, read: Callable[[Record], str]) -> None:
        self._read = read
        self.by_value: dict[str, dict[Watcher, None]] = {}

    def add(self, value: str, watcher: Watcher) -> None:
        self.by_value.setdefault(value, {})[watcher] = None
        watcher.on_close.append(lambda: self._remove(value, watcher))

    def _remove(self, value: str, watcher: Watcher) -> None:
        del self.by_value[value][watcher]
        if not self.by_value[value]:
            del self.by_value[value]

    def watchers(self) -> list[Watcher]:
        return [watcher for watchers in self.by_value.values() for watcher in watchers]

    def offer(self, change: Change) -> None:
        if self.by_value:
            for value in {self._read(change.record), self._read(change.previous or change.record)}:
                for watcher in list(self.by_value.get(value, ())):
                    watcher.offer(change)


class Watches:
    def __init__(self, storage: Storage) -> None:
        self._storage = storage
        self._groups: dict[str, dict[tuple[ResourceId, str], _Group]] = {}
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
        watcher.start(initial, since, announce_end=announce_end)
        self._enrol(watcher)
        for change in missed:
            watcher.offer(change)
        return watcher

    def end(self, resource: ResourceId) -> None:
        """End the watches on a resource that is gone, or is served in a new way."""
        for groups in self._groups.values():
            for key in [key for key in groups if key[0] == resource]:
                for watcher in groups.pop(key).watchers():
                    watcher.end()

    def _interrupt(self, lost: bool) -> None:
        for groups in self._groups.values():
            for watcher in [watcher for group in groups.values() for watcher in group.watchers()]:
                if lost:
                    watcher.fail(Expired("too old resource version: this server fell behind the store's history"))
                elif not watcher.in_process:
                    watcher.end()

    def _enrol(self, watcher: Watcher) -> None:
        resource, pinned = watcher.resource, watcher.query.pinned
        if resource.stored_as not in self._groups:
            self._groups[resource.stored_as] = {}
            self._storage.store.subscribe(resource.stored_as, self._dispatch)
        groups = self._groups[resource.stored_as]
        path = min(pinned, key=lambda path: (path != NAME, path == NAMESPACE), default="")
        if (resource.id, path) not in groups:
            groups[resource.id, path] = _Group(field_reader(resource, path) if path else lambda _: "")
        groups[resource.id, path].add(pinned.get(path, ""), watcher)

    def _dispatch(self, change: Change) -> None:
        for group in self._groups[change.resource].values():
            group.offer(change)
