"""A local copy of one resource, with indexes. It keeps bytes, and decodes on demand."""

from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from typing import Generic, TypeAlias, TypeVar

from kubette.api.objects import Key, Object, namespace_of
from kubette.api.replies import Document

Observer: TypeAlias = Callable[[Object | None, Object | None], None]
"""Is given the old and the new state of an object. One of them is None when it comes or goes."""

_T = TypeVar("_T")
_V = TypeVar("_V", bound=Hashable)

_MOST_DECODED = 512


class Cache:
    """The objects that it returns are shared: copy before changing one."""

    def __init__(self) -> None:
        self.documents: dict[Key, Document] = {}
        self._decoded: dict[Key, Object] = {}
        self._derived: dict[object, object] = {}
        self._maintainers: list[Callable[[Key, Object | None, Object | None], None]] = []
        self._observers: list[Observer] = []

    def __contains__(self, key: Key) -> bool:
        return key in self.documents

    def __len__(self) -> int:
        return len(self.documents)

    def __iter__(self) -> Iterator[Key]:
        return iter(list(self.documents))

    def __getitem__(self, key: Key) -> Object:
        if (obj := self._decoded.get(key)) is None:
            self._remember(key, obj := self.documents[key].decode())
        return obj

    def get(self, key: Key) -> Object | None:
        return self[key] if key in self.documents else None

    def all(self) -> list[Object]:
        return [self[key] for key in self.documents]

    def in_namespace(self, namespace: str) -> list[Object]:
        return self.index(_by_namespace).objects(namespace)

    def index(self, values: Callable[[Object], Iterable[_V]]) -> "Index[_V]":
        """Finds objects by the values that a function gives for them. Callers with the same function share it."""
        if ("index", values) not in self._derived:
            index = self._derived["index", values] = Index(self, values)
            self._maintain(index.update)
        found = self._derived["index", values]
        assert isinstance(found, Index)
        return found

    def view(self, project: Callable[[Object], _T]) -> Mapping[Key, _T]:
        """A live, slim projection of each object, for those who would otherwise decode many at a time."""
        if ("view", project) not in self._derived:
            projections: dict[Key, _T] = {}

            def update(key: Key, _: Object | None, new: Object | None) -> None:
                if new is None:
                    del projections[key]
                else:
                    projections[key] = project(new)

            self._derived["view", project] = projections
            self._maintain(update)
        found = self._derived["view", project]
        assert isinstance(found, dict)
        return found

    def observe(self, observer: Observer) -> None:
        """Tell `observer` of each object that is here, and of each change once indexes and views show it."""
        self._observers.append(observer)
        for key in self:
            observer(None, self[key])

    def store(self, key: Key, document: Document | None) -> None:
        """For the informer that feeds this cache."""
        watched = bool(self._maintainers or self._observers)
        old = self.get(key) if watched else None
        self._decoded.pop(key, None)
        if document is None:
            self.documents.pop(key, None)
        else:
            self.documents[key] = document
        if watched and ((new := self.get(key)) or old):
            for maintain in self._maintainers:
                maintain(key, old, new)
            for observer in self._observers:
                observer(old, new)

    def _maintain(self, update: Callable[[Key, Object | None, Object | None], None]) -> None:
        self._maintainers.append(update)
        for key in self.documents:
            update(key, None, self[key])

    def _remember(self, key: Key, obj: Object) -> None:
        if len(self._decoded) >= _MOST_DECODED:
            del self._decoded[next(iter(self._decoded))]
        self._decoded[key] = obj


class Index(Generic[_V]):
    def __init__(self, cache: Cache, values: Callable[[Object], Iterable[_V]]) -> None:
        self._cache, self._values = cache, values
        # Dicts and not sets, so that the order repeats from run to run.
        self._keys: dict[_V, dict[Key, None]] = {}

    def keys(self, value: _V) -> list[Key]:
        return list(self._keys.get(value, ()))

    def objects(self, value: _V) -> list[Object]:
        return [self._cache[key] for key in self._keys.get(value, ())]

    def count(self, value: _V) -> int:
        return len(self._keys.get(value, ()))

    def update(self, key: Key, old: Object | None, new: Object | None) -> None:
        before, after = set(self._values(old) if old else ()), set(self._values(new) if new else ())
        if before == after:
            return
        for value in before - after:
            del self._keys[value][key]
            if not self._keys[value]:
                del self._keys[value]
        for value in after - before:
            self._keys.setdefault(value, {})[key] = None


def _by_namespace(obj: Object) -> tuple[str]:
    return (namespace_of(obj),)
