"""The resources that are served at this moment."""

from collections.abc import Callable, Iterable, Iterator

from kubette.api.ids import ResourceId
from kubette.api.status import NotFound
from kubette.registry.resource import Resource


class Catalog:
    def __init__(self) -> None:
        self._resources: dict[ResourceId, Resource] = {}
        self._listeners: list[Callable[[ResourceId], None]] = []
        self.generation = 0
        """Rises with each change, so that what is derived from the catalog can be cached."""

    def __iter__(self) -> Iterator[Resource]:
        return iter(list(self._resources.values()))

    def __contains__(self, resource: ResourceId) -> bool:
        return resource in self._resources

    def __getitem__(self, resource: ResourceId) -> Resource:
        if resource not in self._resources:
            raise NotFound.route()
        return self._resources[resource]

    def of_kind(self, api_version: str, kind: str) -> Resource | None:
        found = (each for each in self._resources.values() if each.kind == kind and each.id.api_version == api_version)
        return next(found, None)

    def add(self, resources: Iterable[Resource]) -> None:
        """Serve these, in place of any with the same identifiers."""
        for resource in resources:
            self._resources[resource.id] = resource
            self._changed(resource.id)

    def remove(self, resource: ResourceId) -> None:
        if self._resources.pop(resource, None):
            self._changed(resource)

    def on_change(self, listener: Callable[[ResourceId], None]) -> None:
        self._listeners.append(listener)

    def _changed(self, resource: ResourceId) -> None:
        self.generation += 1
        for listener in self._listeners:
            listener(resource)
