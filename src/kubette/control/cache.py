"""A local copy of one resource, with indexes. It keeps bytes, and decodes on demand."""

from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, TypeAlias, TypeVar

from kubette.api.objects import Key, Object, namespace_of
from kubette.api.replies import Document
from kubette.control.decoding import Decoded
from kubette.control.derived import Index, Selection, View

Observer: TypeAlias = Callable[[Object | None, Object | None], None]
"""Is given the old and the new state of an object. One of them is None when it comes or goes."""
Maintainer: TypeAlias = Callable[[Key, Object | None, Object | None], None]
"""Like an observer, with the key, and before any observer: it keeps a table that those may read."""

_T = TypeVar("_T")
_V = TypeVar("_V", bound=Hashable)
_Derived = TypeVar("_Derived", bound=Index[Any] | View[Any] | Selection[Any])


class _Followers:
    """Tuples, since telling one follower may add or remove another."""

    def __init__(self) -> None:
        self.maintainers: tuple[Maintainer, ...] = ()
        self.observers: tuple[Observer, ...] = ()

    def tell(self, key: Key, old: Object | None, new: Object | None) -> None:
        if old or new:
            observers = self.observers
            for maintain in self.maintainers:
                maintain(key, old, new)
            for observer in observers:
                observer(old, new)


class _Latecomers(_Followers):
    """Those who came together to a full cache, and are still being shown what it holds."""

    def __init__(self) -> None:
        super().__init__()
        self.unseen: set[Key] = set()
        self.coming: Iterator[Key] = iter(())


class Cache:
    """The objects that it returns are shared: copy before changing one. They have no `managedFields`."""

    def __init__(self, decoded: Decoded | None = None) -> None:
        self.documents: dict[Key, Document] = {}
        self._decode = (decoded or Decoded()).of
        self._derived: dict[object, Any] = {}
        self._followers = _Followers()
        self._late: tuple[_Latecomers, ...] = ()
        self._joining: _Latecomers | None = None

    def __contains__(self, key: Key) -> bool:
        return key in self.documents

    def __len__(self) -> int:
        return len(self.documents)

    def __iter__(self) -> Iterator[Key]:
        return iter(list(self.documents))

    def __getitem__(self, key: Key) -> Object:
        return self._decode(self.documents[key])

    def get(self, key: Key) -> Object | None:
        document = self.documents.get(key)
        return None if document is None else self._decode(document)

    def all(self) -> list[Object]:
        return list(map(self._decode, self.documents.values()))

    def in_namespace(self, namespace: str) -> list[Object]:
        return self.index(by_namespace).objects(namespace)

    def index(self, values: Callable[[Object], Iterable[_V]]) -> Index[_V]:
        """Finds objects by the values that a function gives for them. Callers with the same function share it."""
        return self._derive(("index", values), lambda: Index(values, self.__getitem__))

    def view(self, project: Callable[[Object], _T]) -> Mapping[Key, _T]:
        """A live, slim projection of each object, for those who would otherwise decode many at a time."""
        return self._derive(("view", project), lambda: View(project))

    def select(self, project: Callable[[Key, Object], _T | None]) -> Selection[_T]:
        """Like a view, but it leaves out the objects that project to None, and tells when a projection changes."""
        return self._derive(("selection", project), lambda: Selection(project, self.__getitem__))

    def maintain(self, maintainer: Maintainer) -> None:
        (self._joining or self._followers).maintainers += (maintainer,)
        if not self._joining:
            for key in self:
                maintainer(key, None, self[key])

    def observe(self, observer: Observer) -> None:
        """Tell `observer` of each object that is here, and of each change once indexes and views show it."""
        (self._joining or self._followers).observers += (observer,)
        if not self._joining:
            for key in self:
                observer(None, self[key])

    def dismiss(self, observer: Observer) -> None:
        for followers in (self._followers, *self._late):
            followers.observers = tuple(each for each in followers.observers if each != observer)

    @property
    def has_latecomers(self) -> bool:
        return bool(self._late)

    @contextmanager
    def admitting_late(self) -> Iterator[None]:
        """Followers that are added in this block are shown the present objects only by `show_latecomers`."""
        late = self._joining = _Latecomers()
        try:
            yield
        finally:
            self._joining = None
            if late.maintainers or late.observers:
                late.unseen, late.coming = set(self.documents), iter(self)
                self._late += (late,)

    def show_latecomers(self) -> None:
        """One more object. Those who came first are served first, since later ones may read their tables."""
        late = self._late[0]
        if (key := next(late.coming, None)) is not None:
            self._show(late, key)
        else:
            self._late = self._late[1:]
            self._followers.maintainers += late.maintainers
            self._followers.observers += late.observers

    def store(self, key: Key, document: Document | None) -> None:
        """For the informer that feeds this cache."""
        held, followers = self.documents.get(key), self._followers
        if document is not None:
            self.documents[key] = document
        elif held is not None:
            del self.documents[key]
        if not (followers.maintainers or followers.observers or self._late):
            return
        old = None if held is None else self._decode(held)
        new = None if document is None else self._decode(document)
        known = [(late, None if key in late.unseen else old) for late in self._late] if self._late else ()
        for late, _ in known:
            late.unseen.discard(key)
        followers.tell(key, old, new)
        for late, last_seen in known:
            late.tell(key, last_seen, new)

    def _show(self, late: _Latecomers, key: Key) -> None:
        if key in late.unseen:
            late.unseen.remove(key)
            late.tell(key, None, self[key])

    def _derive(self, name: object, make: Callable[[], _Derived]) -> _Derived:
        derived: _Derived | None = self._derived.get(name)
        if derived is None:
            derived = self._derived[name] = make()
            self.maintain(derived.refresh)
        elif self._late and not self._joining and any(derived.refresh in late.maintainers for late in self._late):
            # This caller reads it at once.
            for late in self._late:
                for key in late.coming:
                    self._show(late, key)
        return derived


def by_namespace(obj: Object) -> tuple[str]:
    """For `Cache.index`."""
    return (namespace_of(obj),)
