"""Which kinds are served, for the controllers that work on all of them."""

from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from kubette.api.ids import ResourceId
from kubette.base.tasks import Tasks
from kubette.registry.form import Form


class Kind(NamedTuple):
    """A kind at its preferred version."""

    resource: ResourceId
    name: str
    namespaced: bool
    verbs: tuple[str, ...]

    @property
    def collectable(self) -> bool:
        return {"list", "watch", "delete"} <= set(self.verbs)


class Discovery:
    def __init__(self) -> None:
        self.forms: dict[ResourceId, Form] = {}
        """The kind and schema of every resource, in every version."""
        self._kinds: dict[tuple[str, str], Kind] = {}
        self._observers: list[Callable[[Kind, bool], None]] = []

    def __iter__(self) -> Iterator[Kind]:
        return iter(list(self._kinds.values()))

    def find(self, api_version: str, kind: str) -> Kind | None:
        """The kind of that name in that API group, at any version."""
        return self._kinds.get((api_version.rpartition("/")[0], kind))

    def observe(self, observer: Callable[[Kind, bool], None], tasks: Tasks) -> None:
        """Tell `observer` of each kind, until `tasks` close: with True when it is served, else with False."""
        self._observers.append(observer)
        tasks.on_close(lambda: self._observers.remove(observer))
        for kind in self:
            observer(kind, True)

    def replace(self, kinds: Iterable[Kind]) -> None:
        before, self._kinds = self._kinds, {(kind.resource.group, kind.name): kind for kind in kinds}
        changes = [(kind, False) for key, kind in before.items() if self._kinds.get(key) != kind]
        changes += [(kind, True) for key, kind in self._kinds.items() if before.get(key) != kind]
        for kind, served in changes:
            for observer in self._observers:
                observer(kind, served)
