"""Decides whether a webhook, policy or binding is for a write."""

from collections.abc import Mapping, Sequence

from kubette.admission.dynamic.subject import target_name, target_namespace
from kubette.api.ids import NAMESPACES
from kubette.api.objects import Key, Object, labels_of
from kubette.api.selectors import Selector
from kubette.api.status import NotFound
from kubette.registry.catalog import Catalog
from kubette.registry.resource import Resource, Write
from kubette.store.contract import Record, Store


class Criteria:
    """Without rules, as a binding may be, every resource fits."""

    def __init__(self, holder: Object, rules: Sequence[Object] | None) -> None:
        self.rules, self.excluded = rules, holder.get("excludeResourceRules", ())
        self.exact = holder.get("matchPolicy") == "Exact"
        self.namespaces = Selector.of(holder.get("namespaceSelector", {}))
        self.objects = Selector.of(holder.get("objectSelector", {}))


class Matcher:
    def __init__(self, catalog: Catalog, store: Store) -> None:
        self._catalog, self._store = catalog, store
        self._generation = -1
        self._by_storage: dict[str, list[Resource]] = {}

    async def match(self, criteria: Criteria, write: Write) -> Resource | None:
        """The version of the resource that the criteria ask for, if they select the write."""
        candidates = [write.resource, *(() if criteria.exact else self._equivalents(write))]
        if _first_fit(criteria.excluded, candidates, write):
            return None
        found = write.resource if criteria.rules is None else _first_fit(criteria.rules, candidates, write)
        if found is None or not _selects_object(criteria.objects, write):
            return None
        if criteria.namespaces.requirements and (write.request.namespace or write.resource.id == NAMESPACES):
            return found if criteria.namespaces.matches(await self._namespace_labels(write)) else None
        return found

    async def namespace(self, name: str) -> Record:
        if not (record := await self._store.get(str(NAMESPACES), Key("", name))):
            raise NotFound.of(NAMESPACES, name)
        return record

    async def _namespace_labels(self, write: Write) -> Mapping[str, str]:
        if write.resource.id == NAMESPACES and not write.request.subresource:
            return labels_of(write.obj)
        return (await self.namespace(target_namespace(write))).labels

    def _equivalents(self, write: Write) -> list[Resource]:
        """The other views of the same stored objects."""
        if self._generation != self._catalog.generation:
            self._generation, self._by_storage = self._catalog.generation, {}
            for resource in self._catalog:
                self._by_storage.setdefault(resource.stored_as, []).append(resource)
        part = write.request.subresource
        return [
            resource
            for resource in self._by_storage.get(write.resource.stored_as, ())
            if resource.id != write.resource.id and (not part or resource.subresource(part))
        ]


def _selects_object(selector: Selector, write: Write) -> bool:
    if not selector.requirements:
        return True
    return any(obj and "metadata" in obj and selector.matches(labels_of(obj)) for obj in (write.obj, write.old))


def _first_fit(rules: Sequence[Object], candidates: Sequence[Resource], write: Write) -> Resource | None:
    return next((resource for resource in candidates for rule in rules if _fits(rule, resource, write)), None)


def _fits(rule: Object, resource: Resource, write: Write) -> bool:
    group, version, plural = resource.id
    for name, value in (("operations", write.operation), ("apiGroups", group), ("apiVersions", version)):
        if value not in rule[name] and "*" not in rule[name]:
            return False
    if rule["scope"] not in ("*", "Namespaced" if resource.namespaced else "Cluster"):
        return False
    if (names := rule.get("resourceNames")) and target_name(write) not in names:
        return False
    parts = ("*", write.request.subresource)
    patterns = (pattern.partition("/") for pattern in rule["resources"])
    return any(whole in ("*", plural) and part in parts for whole, _, part in patterns)
