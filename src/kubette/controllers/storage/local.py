"""The provisioner behind the default StorageClass. Each volume is a directory on the cluster's machine."""

import asyncio
import tempfile
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path

from kubette.api.ids import NODES, PERSISTENT_VOLUME_CLAIMS, PERSISTENT_VOLUMES, STORAGE_CLASSES
from kubette.api.objects import (
    Key,
    Object,
    annotations_of,
    dig,
    finalizers_of,
    is_terminating,
    key_of,
    labels_of,
    name_of,
    reference_to,
    uid_of,
)
from kubette.api.status import AlreadyExists, ApiError
from kubette.base.deputy import remove_tree
from kubette.control.reconciler import Context, Reconciler
from kubette.control.triggers import Trigger, own
from kubette.controllers.storage.expansion import wants_more
from kubette.controllers.storage.protection import with_finalizer
from kubette.rules.storage import (
    IS_DEFAULT_CLASS,
    PROVISIONED_BY,
    PROVISIONER,
    SELECTED_NODE,
    class_of,
    default_class,
    phase_of,
    requested_size,
    volume_name,
    volume_size,
    waits_for_consumer,
)

LOCAL_PATH = "kubette.dev/local-path"
STANDARD_CLASS = "standard"

_START = Key("", "")
# Keeps a volume that is deleted before its claim until the reclaim policy has been followed.
_FINALIZER = "external-provisioner.volume.kubernetes.io/finalizer"
_HOSTNAME = "kubernetes.io/hostname"
_NOMINAL_DIRECTORY = Path("/var/lib/kubette/claims")
_UNSUPPORTED = ("selector", "dataSourceRef", "volumeAttributesClassName")


def _is_ours(volume: Object) -> bool:
    return annotations_of(volume).get(PROVISIONED_BY) == LOCAL_PATH


def _refusal(claim: Object) -> str:
    if claim["spec"]["volumeMode"] == "Block":
        return f"{LOCAL_PATH} does not support block volumes"
    return next((f"{LOCAL_PATH} does not support spec.{name}" for name in _UNSUPPORTED if claim["spec"].get(name)), "")


def _new_volume(name: str, claim: Object, storage_class: Object, path: Path, node: Object | None) -> Object:
    spec = {
        "capacity": {"storage": str(requested_size(claim))},
        "accessModes": claim["spec"]["accessModes"],
        "claimRef": reference_to(claim),
        "storageClassName": name_of(storage_class),
        "persistentVolumeReclaimPolicy": storage_class["reclaimPolicy"] or "Delete",
        "hostPath": {"path": path.as_posix(), "type": "DirectoryOrCreate"},
    }
    # The nodes share one disk, so a volume for many of them need not be tied to one.
    shared = {"ReadWriteMany", "ReadOnlyMany"}.intersection(spec["accessModes"])
    if node and not shared and (hostname := labels_of(node).get(_HOSTNAME)):
        term = {"matchExpressions": [{"key": _HOSTNAME, "operator": "In", "values": [hostname]}]}
        spec["nodeAffinity"] = {"required": {"nodeSelectorTerms": [term]}}
    metadata = {"name": name, "annotations": {PROVISIONED_BY: LOCAL_PATH}, "finalizers": [_FINALIZER]}
    return {"metadata": metadata, "spec": spec}


class LocalProvisioner(Reconciler):
    """A key with a namespace is a claim's, and one without is a volume's. Sizes are recorded, not enforced."""

    name = "local-path-provisioner"
    source = LOCAL_PATH

    def __init__(self, context: Context, directory: Path | None, is_real: Callable[[Object], bool]) -> None:
        """Only volumes for nodes that are real get a directory: in `directory`, or else in a temporary one."""
        super().__init__(context)
        self._directory, self._is_real = directory.absolute() if directory else None, is_real
        self._claims, self._volumes = self.informers[PERSISTENT_VOLUME_CLAIMS], self.informers[PERSISTENT_VOLUMES]
        self._classes = self.informers[STORAGE_CLASSES]
        self._real_nodes = self.informers[NODES].select(lambda _, node: is_real(node) or None)
        self.queue.add(_START)

    def triggers(self) -> Iterable[Trigger]:
        return own(PERSISTENT_VOLUME_CLAIMS), own(PERSISTENT_VOLUMES)

    async def reconcile(self, key: Key) -> None:
        if key == _START:
            await self._offer_class()
        elif not key.namespace:
            if (volume := self._volumes.get(key)) and _is_ours(volume):
                await self._reclaim(volume)
        elif (claim := self._claims.get(key)) and not is_terminating(claim):
            if wants_more(claim):
                await self._expand(claim)
            elif not volume_name(claim) and annotations_of(claim).get(PROVISIONER) == LOCAL_PATH:
                await self._provision(claim)

    async def _offer_class(self) -> None:
        """Once at each start, so that users can delete it or choose another default."""
        annotations = {} if default_class(self._classes.all()) else {IS_DEFAULT_CLASS: "true"}
        standard = {
            "metadata": {"name": STANDARD_CLASS, "annotations": annotations},
            "provisioner": LOCAL_PATH,
            "volumeBindingMode": "WaitForFirstConsumer",
            "allowVolumeExpansion": True,
        }
        with suppress(AlreadyExists):
            await self.client.create(STORAGE_CLASSES, standard)

    async def _provision(self, claim: Object) -> None:
        name, selected = f"pvc-{uid_of(claim)}", annotations_of(claim).get(SELECTED_NODE, "")
        if Key("", name) in self._volumes:
            return
        try:
            storage_class = await self.client.get(STORAGE_CLASSES, Key("", class_of(claim)))
            if waits_for_consumer(storage_class) and not selected:
                return
            if why := _refusal(claim):
                self.events.warning(claim, "ProvisioningFailed", why)
                return
            node = await self.client.get(NODES, Key("", selected)) if selected else None
            real = self._is_real(node) if node else bool(self._real_nodes)
            path = self._make_directory(name) if real else (self._directory or _NOMINAL_DIRECTORY) / name
            await self.client.create(PERSISTENT_VOLUMES, _new_volume(name, claim, storage_class, path, node))
        except (ApiError, OSError) as error:
            self.events.warning(claim, "ProvisioningFailed", f"failed to provision volume: {error}")
            raise
        self.events.normal(claim, "ProvisioningSucceeded", f"Successfully provisioned volume {name}")

    def _make_directory(self, name: str) -> Path:
        if self._directory is None:
            temporary = self._directory = Path(tempfile.mkdtemp(prefix="kubette-claims-"))
            self.tasks.on_close(lambda: remove_tree(temporary, ignore_errors=True))
        path = self._directory / name
        path.mkdir(parents=True, exist_ok=True)
        # For whichever user a container runs as. Others on the machine cannot get into the directories above.
        self._directory.chmod(0o700)
        path.chmod(0o777)
        return path

    async def _expand(self, claim: Object) -> None:
        volume = self._volumes.get(Key("", volume_name(claim)))
        if volume is None or not _is_ours(volume):
            return
        capacity = {"storage": str(max(requested_size(claim), volume_size(volume)))}
        await self.client.patch(PERSISTENT_VOLUMES, key_of(volume), {"spec": {"capacity": capacity}})
        await self.client.update_status(PERSISTENT_VOLUME_CLAIMS, claim, claim["status"] | {"capacity": capacity})
        self.events.normal(claim, "VolumeResizeSuccessful", "Resize volume succeeded")

    async def _reclaim(self, volume: Object) -> None:
        doomed = dig(volume, "spec", "persistentVolumeReclaimPolicy") == "Delete"
        if not is_terminating(volume):
            if doomed and phase_of(volume) == "Released":
                await self.client.delete(PERSISTENT_VOLUMES, key_of(volume), uid=uid_of(volume))
        elif phase_of(volume) != "Bound" and _FINALIZER in finalizers_of(volume):
            if doomed:
                await self._remove_directory(volume)
            await self.client.update(PERSISTENT_VOLUMES, with_finalizer(volume, _FINALIZER, False))

    async def _remove_directory(self, volume: Object) -> None:
        # By the volume's name and never by its path, which anyone who may create volumes can choose.
        if self._directory and (path := self._directory / name_of(volume)).exists():
            try:
                await asyncio.to_thread(remove_tree, path)
            except OSError as error:
                self.events.warning(volume, "VolumeFailedDelete", str(error))
                raise
