"""Keeps claims, volumes and attribute classes from going while they are in use."""

from abc import abstractmethod
from collections.abc import Iterable
from typing import ClassVar

from kubette.api.ids import PERSISTENT_VOLUME_CLAIMS, PERSISTENT_VOLUMES, PODS, VOLUME_ATTRIBUTES_CLASSES, ResourceId
from kubette.api.objects import Key, Object, dig, finalizers_of, is_terminating, key_of
from kubette.control.reconciler import Context, Reconciler
from kubette.control.triggers import Trigger, own
from kubette.rules.pods import node_name_of
from kubette.rules.storage import (
    ATTRIBUTES_PROTECTION,
    CLAIM_PROTECTION,
    VOLUME_PROTECTION,
    claim_for,
    claims_of,
    phase_of,
    why_not_owned,
)


def with_finalizer(obj: Object, finalizer: str, present: bool) -> Object:
    others = [name for name in finalizers_of(obj) if name != finalizer]
    return obj | {"metadata": obj["metadata"] | {"finalizers": others + [finalizer] * present}}


class _Protection(Reconciler):
    resource: ClassVar[ResourceId]
    finalizer: ClassVar[str]

    @abstractmethod
    def is_in_use(self, obj: Object) -> bool: ...

    async def reconcile(self, key: Key) -> None:
        if (obj := self.informers[self.resource].get(key)) is None:
            return
        protected, staying = self.finalizer in finalizers_of(obj), not is_terminating(obj)
        if protected != staying and (staying or not self.is_in_use(obj)):
            await self.client.update(self.resource, with_finalizer(obj, self.finalizer, staying))


class VolumeProtection(_Protection):
    name = "persistentvolume-protection-controller"
    resource, finalizer = PERSISTENT_VOLUMES, VOLUME_PROTECTION

    def triggers(self) -> Iterable[Trigger]:
        return (own(PERSISTENT_VOLUMES),)

    def is_in_use(self, obj: Object) -> bool:
        return phase_of(obj) == "Bound"


def _is_shut_down(pod: Object) -> bool:
    return bool(pod["metadata"].get("deletionGracePeriodSeconds") == 0)


def _holds(pod: Object, claim: Object) -> bool:
    """A pod that has shut down lets go of its own claims, or a deletion in the foreground would wait for itself."""
    return bool(node_name_of(pod)) and any(
        "ephemeral" not in volume or not (_is_shut_down(pod) or why_not_owned(claim, pod))
        for volume in pod["spec"]["volumes"]
        if claim_for(pod, volume) == key_of(claim)
    )


class ClaimProtection(_Protection):
    name = "persistentvolumeclaim-protection-controller"
    resource, finalizer = PERSISTENT_VOLUME_CLAIMS, CLAIM_PROTECTION

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._users = self.informers[PODS].index(claims_of)

    def triggers(self) -> Iterable[Trigger]:
        return own(PERSISTENT_VOLUME_CLAIMS), Trigger(PODS, claims_of, lambda _, new: _is_shut_down(new))

    def is_in_use(self, obj: Object) -> bool:
        return any(_holds(pod, obj) for pod in self._users.objects(key_of(obj)))


def _attributes_classes(obj: Object) -> list[Key]:
    """Those that a claim or volume has, or is on its way to."""
    names = (
        obj["spec"].get("volumeAttributesClassName"),
        dig(obj, "status", "currentVolumeAttributesClassName"),
        dig(obj, "status", "modifyVolumeStatus", "targetVolumeAttributesClassName"),
    )
    return [Key("", name) for name in names if name]


class AttributesClassProtection(_Protection):
    name = "volumeattributesclass-protection-controller"
    resource, finalizer = VOLUME_ATTRIBUTES_CLASSES, ATTRIBUTES_PROTECTION
    _USERS = (PERSISTENT_VOLUME_CLAIMS, PERSISTENT_VOLUMES)

    def triggers(self) -> Iterable[Trigger]:
        return own(VOLUME_ATTRIBUTES_CLASSES), *(Trigger(users, _attributes_classes) for users in self._USERS)

    def is_in_use(self, obj: Object) -> bool:
        return any(self.informers[users].index(_attributes_classes).count(key_of(obj)) for users in self._USERS)
