"""The plugins that look at claims and volumes."""

from kubette.admission.plugin import Plugin, refusal
from kubette.api.ids import PERSISTENT_VOLUME_CLAIMS, PERSISTENT_VOLUMES, STORAGE_CLASSES, VOLUME_ATTRIBUTES_CLASSES
from kubette.api.objects import Key, finalizers_of, name_of
from kubette.registry.resource import Write
from kubette.rules.storage import (
    ATTRIBUTES_PROTECTION,
    CLAIM_PROTECTION,
    VOLUME_PROTECTION,
    class_of,
    default_class,
    phase_of,
    requested_size,
    states_class,
)

_PROTECTIONS = {
    PERSISTENT_VOLUME_CLAIMS: CLAIM_PROTECTION,
    PERSISTENT_VOLUMES: VOLUME_PROTECTION,
    VOLUME_ATTRIBUTES_CLASSES: ATTRIBUTES_PROTECTION,
}


class DefaultStorageClass(Plugin):
    name = "DefaultStorageClass"
    resources = (PERSISTENT_VOLUME_CLAIMS,)

    async def mutate(self, write: Write) -> None:
        if write.operation != "CREATE" or states_class(write.obj):
            return
        if chosen := default_class(await self.client.list(STORAGE_CLASSES)):
            write.obj["spec"]["storageClassName"] = name_of(chosen)


class StorageObjectInUseProtection(Plugin):
    name = "StorageObjectInUseProtection"
    resources = tuple(_PROTECTIONS)

    async def mutate(self, write: Write) -> None:
        finalizer, finalizers = _PROTECTIONS[write.resource.id], finalizers_of(write.obj)
        if write.operation == "CREATE" and finalizer not in finalizers:
            write.obj["metadata"]["finalizers"] = [*finalizers, finalizer]


class PersistentVolumeClaimResize(Plugin):
    name = "PersistentVolumeClaimResize"
    resources = (PERSISTENT_VOLUME_CLAIMS,)

    async def validate(self, write: Write) -> None:
        claim, old = write.obj, write.old
        if old is None or requested_size(claim) <= requested_size(old):
            return
        if phase_of(old) != "Bound":
            raise refusal(write, "Only bound persistent volume claims can be expanded")
        name = class_of(claim) if class_of(claim) == class_of(old) else ""
        storage_class = await self.client.find(STORAGE_CLASSES, Key("", name)) if name else None
        if not storage_class or not storage_class.get("allowVolumeExpansion"):
            raise refusal(
                write,
                "only dynamically provisioned pvc can be resized and "
                "the storageclass that provisions the pvc must support resize",
            )
