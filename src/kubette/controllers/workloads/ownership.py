"""Which objects belong to a workload: it adopts orphans that its selector matches, and releases what has strayed."""

from collections.abc import Callable, Iterable
from contextlib import suppress

from kubette.api.ids import ResourceId
from kubette.api.objects import (
    Key,
    Object,
    controller_of,
    controller_reference,
    is_terminating,
    key_of,
    labels_of,
    name_of,
    namespace_of,
    uid_of,
)
from kubette.api.request import STRATEGIC_PATCH
from kubette.api.selectors import Selector
from kubette.api.status import Conflict, NotFound
from kubette.control.reconciler import Reconciler
from kubette.control.triggers import Changed, Trigger, by_controller, owned


def selector_of(owner: Object) -> Selector:
    selector = owner["spec"]["selector"]
    return Selector.of_labels(selector) if owner["kind"] == "ReplicationController" else Selector.of(selector)


# Owners and orphans find each other by a namespace and, where the selector pins one, a label.
def _sought(owner: Object) -> tuple[tuple[str, ...]]:
    return ((namespace_of(owner), *min(selector_of(owner).pinned().items(), default=())),)


def _offered(obj: Object) -> list[tuple[str, ...]]:
    if controller_of(obj):
        return []
    return [(namespace_of(obj), *label) for label in ((), *labels_of(obj).items())]


class Dependents:
    """The objects of one resource that the workloads of another control."""

    def __init__(self, controller: Reconciler, owners: ResourceId, kind: str, resource: ResourceId) -> None:
        self._client, self._owners, self._kind, self._resource = controller.client, owners, kind, resource
        self.cache = controller.informers[resource]
        self.by_owner = self.cache.index(by_controller)
        self._labels = self.cache.view(labels_of)
        self._orphans = self.cache.index(_offered)
        self._seekers = controller.informers[owners].index(_sought)
        self._selectors = controller.informers[owners].view(selector_of)

    def trigger(self, when: Changed | None = None) -> Trigger:
        """Wakes an object's controller or, for an orphan, those that might adopt it."""
        controller = owned(self._resource, self._kind).keys

        def keys(obj: Object) -> Iterable[Key]:
            seekers = (key for offer in _offered(obj) for key in self._seekers.keys(offer))
            return (*controller(obj), *(key for key in seekers if self._selectors[key].matches(labels_of(obj))))

        def matters(old: Object, new: Object) -> bool:
            moved = labels_of(old) != labels_of(new) or controller_of(old) != controller_of(new)
            return moved or when is None or when(old, new)

        return Trigger(self._resource, keys, matters)

    async def claim(self, owner: Object, fits: Callable[[Key], bool] | None = None) -> list[Key]:
        """The keys of what `owner` controls, all of them in the cache until the caller next waits.

        Objects of another controller are left alone, so workloads whose selectors overlap never fight.
        """
        selector, namespace = selector_of(owner), namespace_of(owner)
        verdicts: dict[tuple[tuple[str, str], ...], bool] = {}

        def belongs(key: Key) -> bool:
            labels = self._labels[key]
            if (verdict := verdicts.get(same := tuple(labels.items()))) is None:
                verdict = verdicts[same] = selector.matches(labels)
            return verdict and (fits is None or fits(key))

        kept: list[Key] = []
        strayed: list[Key] = []
        for key in self.by_owner.keys(uid_of(owner)):
            if key.namespace == namespace:
                (kept if belongs(key) else strayed).append(key)
        if is_terminating(owner):
            return kept
        orphans = (self.cache[key] for key in self._orphans.keys(*_sought(owner)) if belongs(key))
        adoptable = [orphan for orphan in orphans if not is_terminating(orphan)]
        if not (strayed or adoptable):
            return kept
        for obj in [self.cache[key] for key in strayed]:
            await self._refer(obj, {"$patch": "delete", "uid": uid_of(owner)})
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
