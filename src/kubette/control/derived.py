"""What a cache keeps up to date beside its objects: indexes and projections."""

from collections.abc import Callable, Hashable, Iterable, Mapping
from functools import lru_cache
from typing import Any, Generic, TypeVar

from kubette.api.objects import Key, Object

_T = TypeVar("_T")
_V = TypeVar("_V", bound=Hashable)


class Index(Generic[_V]):
    """Finds keys by the values that a function gives for their objects."""

    def __init__(self, values: Callable[[Any], Iterable[_V]], fetch: Callable[[Key], Object]) -> None:
        self._values, self._fetch = values, fetch
        # Dicts and not sets, so that the order repeats from run to run.
        self._keys: dict[_V, dict[Key, None]] = {}

    def keys(self, value: _V) -> list[Key]:
        return list(self._keys.get(value, ()))

    def objects(self, value: _V) -> list[Object]:
        return list(map(self._fetch, self._keys.get(value, ())))

    def count(self, value: _V) -> int:
        return len(self._keys.get(value, ()))

    def has(self, value: _V, key: Key) -> bool:
        return key in self._keys.get(value, ())

    def refresh(self, key: Key, old: object, new: object) -> None:
        before = () if old is None else tuple(self._values(old))
        after = () if new is None else tuple(self._values(new))
        if before == after:
            return
        if before:
            for value in set(before).difference(after):
                del self._keys[value][key]
                if not self._keys[value]:
                    del self._keys[value]
        for value in after:
            self._keys.setdefault(value, {})[key] = None


class View(dict[Key, _T]):
    """A projection of each object."""

    def __init__(self, project: Callable[[Object], _T]) -> None:
        self._project = project

    def refresh(self, key: Key, _: Object | None, new: Object | None) -> None:
        if new is None:
            del self[key]
        else:
            self[key] = self._project(new)


class Selection(dict[Key, _T]):
    """A projection of those objects for which a function gives one."""

    def __init__(self, project: Callable[[Key, Object], _T | None], fetch: Callable[[Key], Object]) -> None:
        self._project, self._fetch = project, fetch
        self._indexes: dict[object, Index[Any]] = {}
        self._listeners: list[Callable[[_T | None, _T | None], None]] = []

    def index(self, values: Callable[[_T], Iterable[_V]]) -> Index[_V]:
        """As `Cache.index`, by the values of projections."""
        if values not in self._indexes:
            index = self._indexes[values] = Index(values, self._fetch)
            for key, projection in self.items():
                index.refresh(key, None, projection)
        return self._indexes[values]

    def on_change(self, listener: Callable[[_T | None, _T | None], None]) -> None:
        """Tell `listener` the old and the new projection, whenever they differ from now on."""
        self._listeners.append(listener)

    def refresh(self, key: Key, _: Object | None, new: Object | None) -> None:
        before, after = self.get(key), None if new is None else self._project(key, new)
        if before == after:
            return
        if after is None:
            del self[key]
        else:
            self[key] = after
        for index in self._indexes.values():
            index.refresh(key, before, after)
        for listener in self._listeners:
            listener(before, after)


def shared(mapping: Mapping[str, _V]) -> Mapping[str, _V]:
    """For projections: one copy of their labels, or of their owner, serves all the replicas of a workload."""
    return _shared(*mapping.items())


@lru_cache(maxsize=4096)
def _shared(*items: tuple[str, Any]) -> Mapping[str, Any]:
    return dict(items)


def shared_labels(obj: Object) -> Mapping[str, str]:
    return _shared(*obj["metadata"].get("labels", {}).items())
