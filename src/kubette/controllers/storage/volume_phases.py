"""The binder's other half: a volume follows its claim, and is reclaimed when that is gone."""

import re

from kubette.api.ids import PERSISTENT_VOLUME_CLAIMS, PERSISTENT_VOLUMES, PODS
from kubette.api.objects import (
    Key,
    Object,
    annotations_of,
    clone,
    controller_of,
    controller_reference,
    dig,
    is_terminating,
    key_of,
    name_of,
    put,
    uid_of,
)
from kubette.client.client import Client
from kubette.control.events import Recorder
from kubette.control.informers import Informers
from kubette.rules.storage import BOUND_BY_CONTROLLER, PROVISIONED_BY, claimant, phase_of, volume_name

_RECYCLABLE = ("hostPath", "nfs")
_RECYCLER_IMAGE = "busybox:1.37"


def recycled_by(pod: Object) -> tuple[Key, ...]:
    owner = controller_of(pod)
    return (Key("", owner["name"]),) if owner and owner["kind"] == "PersistentVolume" else ()


def _recycler(volume: Object, kind: str) -> Object:
    """A pod that empties the volume."""
    container = {
        "name": "pv-recycler",
        "image": _RECYCLER_IMAGE,
        "command": ["find", "/scrub", "-mindepth", "1", "-delete"],
        "volumeMounts": [{"name": "vol", "mountPath": "/scrub"}],
    }
    spec = {
        "restartPolicy": "Never",
        "containers": [container],
        "volumes": [{"name": "vol", kind: volume["spec"][kind]}],
    }
    metadata = {
        "namespace": "default",
        "name": f"recycler-for-{name_of(volume)}"[:253].rstrip("-."),
        # Or it would run for ever on a simulated node.
        "annotations": {"kubette.dev/after": "1"},
        "ownerReferences": [controller_reference(volume)],
    }
    return {"metadata": metadata, "spec": spec}


class VolumePhases:
    def __init__(self, client: Client, informers: Informers, events: Recorder) -> None:
        self._client, self._events = client, events
        self._claims, self._pods = informers[PERSISTENT_VOLUME_CLAIMS], informers[PODS]

    async def enter(self, volume: Object, phase: str, message: str = "") -> Object:
        if phase_of(volume) == phase:
            return volume
        status = volume["status"] | {"phase": phase}
        put(status, "message", message)
        return await self._client.update_status(PERSISTENT_VOLUMES, volume, status)

    async def follow_claim(self, volume: Object) -> None:
        key, uid = claimant(volume), dig(volume, "spec", "claimRef", "uid")
        if key is None or uid is None:
            await self.enter(volume, "Available")
            return
        claim = self._claims.get(key)
        if dig(claim, "metadata", "uid") != uid and phase_of(volume) not in ("Released", "Failed") and all(key):
            # Data is at stake, so the cache's word is not enough.
            claim = await self._client.find(PERSISTENT_VOLUME_CLAIMS, key)
        if claim is None or uid_of(claim) != uid:
            await self._release(volume)
        elif volume_name(claim) == name_of(volume):
            await self.enter(volume, "Bound")
        elif volume_name(claim):
            # The claim took another volume.
            if PROVISIONED_BY in annotations_of(volume) and volume["spec"]["persistentVolumeReclaimPolicy"] == "Delete":
                await self._release(volume)
            else:
                await self._unbind(volume)

    async def _unbind(self, volume: Object) -> None:
        """A volume that its author had kept for a claim stays kept for one of that name."""
        volume = clone(volume)
        if volume["metadata"].get("annotations", {}).pop(BOUND_BY_CONTROLLER, None) is None:
            del volume["spec"]["claimRef"]["uid"]
        else:
            del volume["spec"]["claimRef"]
        await self.enter(await self._client.update(PERSISTENT_VOLUMES, volume), "Available")

    async def _release(self, volume: Object) -> None:
        if phase_of(volume) == "Failed":
            return
        volume = await self.enter(volume, "Released")
        match volume["spec"]["persistentVolumeReclaimPolicy"]:
            case "Delete":
                await self._delete(volume)
            case "Recycle" if not is_terminating(volume):
                await self._recycle(volume)

    async def _delete(self, volume: Object) -> None:
        provisioner = annotations_of(volume).get(PROVISIONED_BY, "kubernetes.io/")
        if "csi" in volume["spec"] or not provisioner.startswith("kubernetes.io/"):
            return  # That is for its provisioner to do.
        path = dig(volume, "spec", "hostPath", "path")
        if path is None:
            why = f'error getting deleter volume plugin for volume "{name_of(volume)}": '
            await self._fail(volume, "VolumeFailedDelete", why + "no deletable volume plugin matched")
        elif not re.match("/tmp/.", path):
            why = f"host_path deleter only supports /tmp/.+ but received provided {path}"
            await self._fail(volume, "VolumeFailedDelete", why)
        else:
            # The files stay, as they do where the controller manager runs in a container of its own.
            await self._client.delete(PERSISTENT_VOLUMES, key_of(volume), uid=uid_of(volume))

    async def _recycle(self, volume: Object) -> None:
        if (kind := next((kind for kind in _RECYCLABLE if kind in volume["spec"]), None)) is None:
            await self._fail(volume, "VolumeFailedRecycle", "No recycler plugin found for the volume!")
            return
        wanted = _recycler(volume, kind)
        if (pod := self._pods.get(key_of(wanted))) is None:
            await self._client.create(PODS, wanted)
        elif dig(controller_of(pod), "uid") == uid_of(volume) and phase_of(pod) in ("Succeeded", "Failed"):
            await self._client.delete(PODS, key_of(pod), uid=uid_of(pod))
            if phase_of(pod) == "Failed":
                await self._fail(volume, "VolumeFailedRecycle", f"Recycle failed: pod {key_of(pod)} failed")
            else:
                await self._unbind(volume)
                self._events.normal(volume, "VolumeRecycled", "Volume recycled")

    async def _fail(self, volume: Object, reason: str, message: str) -> None:
        await self.enter(volume, "Failed", message)
        self._events.warning(volume, reason, message)
