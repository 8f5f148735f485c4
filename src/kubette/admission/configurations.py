"""Configurations, read so that a change holds for the very next request."""

from collections.abc import Callable, Sequence
from typing import Generic, TypeVar

from kubette.api.ids import ResourceId
from kubette.api.objects import Key, Object
from kubette.store.contract import Store

_T = TypeVar("_T")


class Configurations(Generic[_T]):
    """The objects of one resource, each prepared once. An informer would lag behind the write's answer."""

    def __init__(self, store: Store, resource: ResourceId, prepare: Callable[[Object], _T]) -> None:
        self._store, self._resource, self._prepare = store, str(resource), prepare
        self._changes, self._loaded = 1, 0
        self._by_version: dict[tuple[Key, int], _T] = {}
        self._prepared: Sequence[_T] = ()
        store.subscribe(self._resource, self._note_change)

    def _note_change(self, _: object) -> None:
        self._changes += 1

    async def current(self) -> Sequence[_T]:
        """In the order of their names."""
        if (changes := self._changes) > self._loaded:
            records = (await self._store.scan(self._resource)).records
            if changes > self._loaded:
                known, self._by_version = self._by_version, {}
                for record in records:
                    version = record.key, record.revision
                    self._by_version[version] = known[version] if version in known else self._prepare(record.decode())
                self._loaded, self._prepared = changes, list(self._by_version.values())
        return self._prepared
