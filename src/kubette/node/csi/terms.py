"""What a driver is told about one volume of one pod. Nothing here has effects."""

import hashlib
from collections.abc import Collection
from typing import NamedTuple

from kubette.api.objects import Object, dig, name_of, namespace_of, uid_of
from kubette.node.references import ConfigError
from kubette.node.volumes.sources import Csi
from kubette.rpc.messages import Message

CONTEXT_PREFIX = "csi.storage.k8s.io/"
# For a driver without the capability SINGLE_NODE_MULTI_WRITER, and for one with it.
_MODES = {
    "ReadWriteOnce": ("SINGLE_NODE_WRITER", "SINGLE_NODE_MULTI_WRITER"),
    "ReadWriteOncePod": ("SINGLE_NODE_WRITER", "SINGLE_NODE_SINGLE_WRITER"),
    "ReadOnlyMany": ("MULTI_NODE_READER_ONLY", "MULTI_NODE_READER_ONLY"),
    "ReadWriteMany": ("MULTI_NODE_MULTI_WRITER", "MULTI_NODE_MULTI_WRITER"),
}


class Terms(NamedTuple):
    pod: Object
    name: str
    """Of the volume in the pod."""
    volume: Csi
    driver: Object | None
    """Its CSIDriver."""

    @property
    def shown_name(self) -> str:
        return name_of(self.volume.persistent) if self.volume.persistent else self.name

    @property
    def handle(self) -> str:
        made_up = "csi-" + hashlib.sha256(f"{uid_of(self.pod)}{self.name}".encode()).hexdigest()
        return str(self.volume.source.get("volumeHandle", made_up))

    @property
    def is_attached(self) -> bool:
        return bool(self.volume.persistent and dig(self.driver, "spec", "attachRequired", default=True))

    @property
    def _access_modes(self) -> list[str]:
        return list(dig(self.volume.persistent, "spec", "accessModes", default=["ReadWriteOnce"]))

    @property
    def _group(self) -> int | None:
        group: int | None = dig(self.pod, "spec", "securityContext", "fsGroup")
        return group

    def check(self) -> None:
        if dig(self.volume.persistent, "spec", "volumeMode") == "Block":
            raise ConfigError("this node does not support block volumes")
        mode, driver = "Persistent" if self.volume.persistent else "Ephemeral", self.volume.source["driver"]
        if mode not in (modes := dig(self.driver, "spec", "volumeLifecycleModes", default=["Persistent"])):
            why = f"only supports {', '.join(modes)}" if self.driver else "no CSIDriver object"
            raise ConfigError(f'volume mode "{mode}" not supported by driver {driver} ({why})')

    def capability(self, abilities: Collection[str]) -> Message:
        mount = {
            "fs_type": self.volume.source.get("fsType"),
            "mount_flags": dig(self.volume.persistent, "spec", "mountOptions"),
        }
        if "VOLUME_MOUNT_GROUP" in abilities and self._group is not None:
            mount["volume_mount_group"] = str(self._group)
        mode = _MODES[self._access_modes[0]]["SINGLE_NODE_MULTI_WRITER" in abilities]
        return {"mount": mount, "access_mode": {"mode": mode}}

    def pod_context(self) -> dict[str, str]:
        if not dig(self.driver, "spec", "podInfoOnMount"):
            return {}
        facts = {
            "pod.name": name_of(self.pod),
            "pod.namespace": namespace_of(self.pod),
            "pod.uid": uid_of(self.pod),
            "serviceAccount.name": self.pod["spec"].get("serviceAccountName", ""),
            "ephemeral": "false" if self.volume.persistent else "true",
        }
        return {CONTEXT_PREFIX + name: value for name, value in facts.items()}

    def owning_group(self, abilities: Collection[str]) -> int | None:
        """The fsGroup, where it is the node that has to apply it."""
        policy = dig(self.driver, "spec", "fsGroupPolicy", default="ReadWriteOnceWithFSType")
        is_disk = self.volume.source.get("fsType") and any("Once" in mode for mode in self._access_modes)
        applies = policy == "File" or (policy != "None" and is_disk)
        return self._group if applies and not self.volume.read_only and "VOLUME_MOUNT_GROUP" not in abilities else None
