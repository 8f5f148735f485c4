"""Which objects belong to a workload: it adopts orphans that its selector matches, and releases what has strayed."""

from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress

from kubette.api.ids import ResourceId
from kubette.api.objects import (
    Key,
    Object,
    controller_of,
    controller_reference,
    is_terminating,
    key_of,
    name_of,
    namespace_of,
    uid_of,
)
from kubette.api.request import STRATEGIC_PATCH
from kubette.api.selectors import Selector
from kubette.api.status import Conflict, NotFound
from kubette.control.derived import shared_labels
from kubette.control.reconciler import Reconciler
from kubette.control.triggers import Changed, Trigger, by_controller
from kubette.controllers.targets import ByLabels, BySelector


def selector_of(owner: Object) -> Selector:
    selector = owner["spec"]["selector"]
    return Selector.of_labels(selector) if owner["kind"] == "ReplicationController" else Selector.of(selector)


def _moved(old: Object, new: Object) -> bool:
    before, after = old["metadata"], new["metadata"]
    return bool(
        before.get("labels") != after.get("labels") or before.get("ownerReferences") != after.get("ownerReferences")
    )


class Dependents:
    """The objects of one resource that the workloads of another control."""

    def __init__(self, controller: Reconciler, owners: ResourceId, kind: str, resource: ResourceId) -> None:
        self._client, self._owners, self._kind, self._resource = controller.client, owners, kind, resource
        self.cache = controller.informers[resource]
        self.by_owner = self.cache.index(by_controller)
        self._orphans = ByLabels(self.cache, orphans=True)
        self._seekers = BySelector(controller.informers[owners], selector_of)
        self._unchecked: dict[str, dict[Key, Mapping[str, str]]] = {}
        """By the owner's UID: the objects, with their labels, that its selector is not yet known to match."""
        self.cache.maintain(self._dependent_changed)
        controller.informers[owners].maintain(self._owner_changed)

    def _our_owner(self, obj: Object | None) -> Object | None:
        owner = obj and controller_of(obj)
        return owner if owner and owner["kind"] == self._kind else None

    def _dependent_changed(self, key: Key, old: Object | None, new: Object | None) -> None:
        if old and new and not _moved(old, new):
            return
        if owner := self._our_owner(old):
            self._strike_off(owner["uid"], key)
        if new and (owner := self._our_owner(new)):
            self._unchecked.setdefault(owner["uid"], {})[key] = shared_labels(new)

    def _owner_changed(self, _: Key, old: Object | None, new: Object | None) -> None:
        if old and new and old["spec"]["selector"] != new["spec"]["selector"]:
            for key in self.by_owner.keys(uid_of(new)):
                self._dependent_changed(key, None, self.cache[key])

    def _strike_off(self, uid: str, key: Key) -> None:
        if (unchecked := self._unchecked.get(uid)) is not None:
            unchecked.pop(key, None)
            if not unchecked:
                del self._unchecked[uid]

    def trigger(self, when: Changed | None = None) -> Trigger:
        """Wakes an object's controller or, for an orphan, those that might adopt it."""

        def keys(obj: Object) -> Iterable[Key]:
            if (owner := controller_of(obj)) is None:
                return self._seekers.selecting(obj)
            return (Key(namespace_of(obj), owner["name"]),) if owner["kind"] == self._kind else ()

        def matters(old: Object, new: Object) -> bool:
            return _moved(old, new) or (self._our_owner(new) is not None and (when is None or when(old, new)))

        return Trigger(self._resource, keys, matters)

    async def claim(
        self, owner: Object, fits: Callable[[Key], bool] = bool, among: Iterable[Key] | None = None
    ) -> list[Key]:
        """The keys of what `owner` controls, all of them in the cache until the caller next waits.

        With `among`, only those of these keys, and of what it adopts now. Objects of another controller are left
        alone, so workloads whose selectors overlap never fight.
        """
        selector, namespace, uid = selector_of(owner), namespace_of(owner), uid_of(owner)
        for key, labels in list(self._unchecked.get(uid, {}).items()):
            if key.namespace == namespace and selector.matches(labels) and fits(key):
                self._strike_off(uid, key)
        kept = self.by_owner.keys(uid) if among is None else [key for key in among if self.by_owner.has(uid, key)]
        if foreign := self._unchecked.get(uid, {}):
            kept = [key for key in kept if key not in foreign]
        if is_terminating(owner):
            return kept
        strayed = [self.cache[key] for key in foreign if key.namespace == namespace]
        orphans = (self.cache[key] for key in self._orphans.matching(namespace, selector) if fits(key))
        adoptable = [orphan for orphan in orphans if not is_terminating(orphan)]
        if not (strayed or adoptable):
            return kept
        for obj in strayed:
            await self._refer(obj, {"$patch": "delete", "uid": uid})
        if adoptable:
            await self._confirm(owner)
        for obj in adoptable:
            await self._refer(obj, controller_reference(owner))
        return [key for key in (*kept, *map(key_of, adoptable)) if key in self.cache]

    async def _confirm(self, owner: Object) -> None:
        """The cache may not yet show that these orphans are what the owner's own deletion left behind."""
        live = await self._client.get(self._owners, key_of(owner))
        if uid_of(live) != uid_of(owner) or is_terminating(live):
            raise Conflict.of(self._owners, name_of(owner), "it is being deleted, and adopts nothing")

    async def _refer(self, obj: Object, reference: Object) -> None:
        # With the version, the loser of a race for an orphan gets a Conflict and looks again.
        meta = {"resourceVersion": obj["metadata"]["resourceVersion"], "ownerReferences": [reference]}
        with suppress(NotFound):
            await self._client.patch(self._resource, key_of(obj), {"metadata": meta}, patch_type=STRATEGIC_PATCH)
