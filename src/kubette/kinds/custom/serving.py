"""Keeps the catalog in step with the stored definitions.

It listens to the store itself, so a version is served before anyone can read that its definition is Established.
"""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from kubette.api.conditions import is_true
from kubette.api.ids import CUSTOM_RESOURCE_DEFINITIONS, ResourceId
from kubette.api.objects import Object, identical, is_terminating, name_of, uid_of
from kubette.api.status import Forbidden
from kubette.kinds.dependencies import Dependencies
from kubette.store.contract import Change

if TYPE_CHECKING:
    from kubette.kinds.custom.instances.versions import Versions


@dataclass
class _Served:
    made_from: object
    versions: "Versions"
    resources: list[ResourceId] = field(default_factory=list)


class Serving:
    def __init__(self, dependencies: Dependencies) -> None:
        self._store, self._catalog = dependencies.storage.store, dependencies.catalog
        self._webhooks = dependencies.webhooks
        self._served: dict[str, _Served] = {}
        self._open: set[str] = set()
        """The UIDs of the definitions that take new instances."""

    async def start(self) -> None:
        resource = str(CUSTOM_RESOURCE_DEFINITIONS)
        page = await self._store.scan(resource)
        for record in page.records:
            definition = record.decode()
            self._update(definition, 0 if definition["metadata"]["generation"] == 1 else record.revision)
        for change in self._store.changes(resource, page.revision):
            self._follow(change)
        self._store.subscribe(resource, self._follow)

    def versions_of(self, name: str) -> "Versions | None":
        """None for a definition that has never been served."""
        return self._served[name].versions if name in self._served else None

    def _follow(self, change: Change) -> None:
        if not change.deleted:
            self._update(change.record.decode(), change.record.revision)
        elif served := self._served.pop(change.record.key.name, None):
            self._open.discard(uid_of(change.record.decode()))
            for resource in served.resources:
                self._catalog.remove(resource)

    def _update(self, definition: Object, since: int) -> None:
        if not (is_true(definition, "NamesAccepted") or is_true(definition, "Established")):
            return
        if not definition["status"]["acceptedNames"]["kind"]:
            return
        (self._open.discard if is_terminating(definition) else self._open.add)(uid_of(definition))
        before = self._served.get(name_of(definition))
        made_from = [definition["spec"], definition["status"]["acceptedNames"]]
        if before and identical(before.made_from, made_from):
            return
        served = self._served[name_of(definition)] = self._serve(definition, since, made_from)
        if before:
            before.versions.successor = served.versions
            for resource in set(before.resources) - set(served.resources):
                self._catalog.remove(resource)

    def _serve(self, definition: Object, since: int, made_from: object) -> _Served:
        from kubette.kinds.custom.instances.resources import served_resources
        from kubette.kinds.custom.instances.versions import Versions

        spec, uid = definition["spec"], uid_of(definition)

        def admit(obj: Object) -> None:
            if uid not in self._open and "resourceVersion" not in obj["metadata"]:
                why = "create not allowed while custom resource definition is terminating"
                raise Forbidden.of(ResourceId(spec["group"], "", spec["names"]["plural"]), name_of(obj), why)

        versions = Versions(definition, since, self._webhooks)
        built_in = {each.id.api_version for each in self._catalog if not each.custom_schema}
        resources = [
            each for each in served_resources(definition, versions, admit) if each.id.api_version not in built_in
        ]
        self._catalog.add(resources)
        return _Served(made_from, versions, [each.id for each in resources])
