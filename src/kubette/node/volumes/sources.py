"""Works out what each volume of a pod holds, from the objects that it names."""

from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple, TypeAlias

from kubette.api.ids import (
    CONFIG_MAPS,
    PERSISTENT_VOLUME_CLAIMS,
    PERSISTENT_VOLUMES,
    SECRETS,
    SERVICE_ACCOUNTS,
    ResourceId,
)
from kubette.api.objects import Key, Object, controller_of, dig, name_of, namespace_of, put, uid_of
from kubette.api.quantity import parse_quantity
from kubette.api.status import ApiError
from kubette.api.timestamps import parse_time
from kubette.base.clock import Instant
from kubette.client.client import Client
from kubette.node.downward import Placement, field_value, resource_value
from kubette.node.environment import Find
from kubette.node.lifecycle import NEVER, containers_of
from kubette.node.parts import Parts
from kubette.node.references import ConfigError, data_of
from kubette.node.resources import pod_resources
from kubette.rules.containers import lasting_containers
from kubette.rules.resources import limits_of, pod_limits

_DEFAULT_MODE = 0o644
_TOKEN_SHARE_USED, _LONGEST_TOKEN_USE = 0.8, 24 * 3600


class File(NamedTuple):
    content: bytes
    mode: int
    owner: int = -1


class Files(NamedTuple):
    """Read-only, and replaced as a whole."""

    files: Mapping[str, File]


class Scratch(NamedTuple):
    in_memory: bool
    size: int = 0
    """Of one in memory."""
    page_size: int = 0
    """Of one in huge pages."""


class HostPath(NamedTuple):
    path: str
    type: str = ""
    read_only: bool = False
    fs_group_policy: str = ""
    """Empty where fsGroup does not apply."""


class Csi(NamedTuple):
    """Its driver has yet to publish it."""

    source: Object
    read_only: bool
    persistent: Object | None = None
    """The PersistentVolume, unless the pod defines the volume itself."""


class Published(NamedTuple):
    """By a CSI driver. What is mounted there may show only to the runtime."""

    path: Path
    read_only: bool


class Foreign(NamedTuple):
    """Of a kind that only a simulated node can pretend to have."""

    kind: str


Volume: TypeAlias = Files | Scratch | HostPath | Csi | Published | Foreign


def mount_failure(volume: str, why: object) -> ConfigError:
    return ConfigError(f'MountVolume.SetUp failed for volume "{volume}" : {why}')


async def request_token(client: Client, pod: Object, audience: str, seconds: int) -> Object:
    """Returns the `token`, which is bound to the pod, and its `expirationTimestamp`."""
    bound = {"apiVersion": "v1", "kind": "Pod", "name": name_of(pod), "uid": uid_of(pod)}
    spec = {"expirationSeconds": seconds, "boundObjectRef": bound}
    put(spec, "audiences", audience and [audience])
    account = Key(namespace_of(pod), pod["spec"].get("serviceAccountName") or "default")
    return dict((await client.act(SERVICE_ACCOUNTS, account, "token", {"spec": spec}))["status"])


class Sources:
    """Of one pod."""

    def __init__(self, parts: Parts, find: Find) -> None:
        self._parts, self._find = parts, find
        self._tokens: dict[tuple[str, int], tuple[bytes, Instant]] = {}
        self._claims: dict[str, Volume] = {}

    @property
    def stale_at(self) -> Instant:
        """When a token is due to be replaced."""
        return min((due for _, due in self._tokens.values()), default=NEVER)

    async def volumes(self, placement: Placement) -> dict[str, Volume]:
        """Those that some container uses. Raises ConfigError."""
        used = {
            use["name"]
            for container, _ in containers_of(placement.pod)
            for use in (*container.get("volumeMounts", ()), *container.get("volumeDevices", ()))
        }
        volumes = {}
        for volume in placement.pod["spec"].get("volumes") or ():
            if (name := volume["name"]) in used:
                try:
                    volumes[name] = await self._volume(placement, volume)
                except (ConfigError, ApiError) as error:
                    raise mount_failure(name, error) from None
        return volumes

    async def _volume(self, placement: Placement, volume: Object) -> Volume:
        kind = next((field for field in volume if field != "name"), "emptyDir")
        source = volume.get(kind) or {}
        match kind:
            case "emptyDir" if source.get("medium", "") in ("", "Memory"):
                return Scratch(True, _memory_size(placement, source)) if source.get("medium") else Scratch(False)
            case "emptyDir" if source["medium"].startswith("HugePages"):
                return Scratch(True, page_size=_page_size(placement.pod, source["medium"]))
            case "hostPath":
                return HostPath(source["path"], source.get("type", ""))
            case "csi" if self._parts.drivers:
                return Csi(source, bool(source.get("readOnly")))
            case "configMap" | "secret" | "downwardAPI" | "projected":
                files: dict[str, File] = {}
                parts: list[Object] = source.get("sources", []) if kind == "projected" else [{kind: source}]
                for part in parts:
                    files |= await self._files(placement, part, source.get("defaultMode", _DEFAULT_MODE))
                return Files(files)
            case "persistentVolumeClaim" | "ephemeral":
                if volume["name"] not in self._claims:
                    self._claims[volume["name"]] = await self._claimed(placement.pod, volume["name"], source)
                return self._claims[volume["name"]]
        return Foreign(f"emptyDir on {source['medium']}" if kind == "emptyDir" else kind)

    async def _files(self, placement: Placement, part: Object, mode: int) -> dict[str, File]:
        for field, resource in (("configMap", CONFIG_MAPS), ("secret", SECRETS)):
            if field in part:
                return await self._entries(resource, part[field], mode)
        if "downwardAPI" in part:
            return {
                item["path"]: File(_downward(placement, item).encode(), item.get("mode", mode))
                for item in part["downwardAPI"].get("items") or ()
            }
        if not (part and self._parts.host.disk):
            return {}
        if wanted := part.get("serviceAccountToken"):
            return {wanted["path"]: _token_file(placement.pod, await self._token(placement.pod, wanted), mode)}
        raise ConfigError(f"this node cannot project {', '.join(part)}")

    async def _entries(self, resource: ResourceId, source: Object, mode: int) -> dict[str, File]:
        name, kind = source.get("secretName") or source.get("name", ""), resource.plural.removesuffix("s")
        obj = await self._find(resource, name)
        if obj is None and not source.get("optional"):
            raise ConfigError(f'{kind} "{name}" not found')
        data, files = data_of(resource, obj or {}), {}
        for item in source.get("items") or [{"key": key, "path": key} for key in data]:
            if item["key"] in data:
                files[item["path"]] = File(data[item["key"]], item.get("mode", mode))
            elif not source.get("optional"):
                entry = "secret" if resource == SECRETS else "config"
                raise ConfigError(f"{kind} references non-existent {entry} key: {item['key']}")
        return files

    async def _token(self, pod: Object, wanted: Object) -> bytes:
        terms = audience, seconds = wanted.get("audience", ""), wanted.get("expirationSeconds", 3600)
        now = self._parts.clock.now()
        if terms not in self._tokens or self._tokens[terms][1] <= now:
            issued = await request_token(self._parts.client, pod, audience, seconds)
            use = min((parse_time(issued["expirationTimestamp"]) - now) * _TOKEN_SHARE_USED, _LONGEST_TOKEN_USE)
            self._tokens[terms] = issued["token"].encode(), now + use
        return self._tokens[terms][0]

    async def _claimed(self, pod: Object, volume: str, source: Object) -> Volume:
        key = Key(namespace_of(pod), source.get("claimName") or f"{name_of(pod)}-{volume}")
        claim = await self._parts.client.get(PERSISTENT_VOLUME_CLAIMS, key)
        if "claimName" not in source and dig(controller_of(claim), "uid") != uid_of(pod):
            raise ConfigError(f"PVC {key} was not created for this pod (pod is not owner)")
        if dig(claim, "status", "phase") != "Bound":
            raise ConfigError(f"PVC {key} is not bound")
        persistent = await self._parts.client.get(PERSISTENT_VOLUMES, Key("", claim["spec"]["volumeName"]))
        spec = persistent["spec"]
        if dig(spec, "claimRef", "uid", default=uid_of(claim)) != uid_of(claim):
            raise ConfigError(f"the volume of PVC {key} is bound to another claim")
        read_only = bool(source.get("readOnly"))
        if "csi" in spec and self._parts.drivers:
            return Csi(spec["csi"], read_only or bool(spec["csi"].get("readOnly")), persistent)
        if "hostPath" in spec:
            return HostPath(spec["hostPath"]["path"], spec["hostPath"].get("type", ""), read_only)
        if "local" in spec:
            policy = dig(pod, "spec", "securityContext", "fsGroupChangePolicy", default="Always")
            return HostPath(spec["local"]["path"], "Directory", read_only, policy)
        return Foreign("csi" if "csi" in spec else "PersistentVolume other than hostPath, local and csi")


def _page_size(pod: Object, medium: str) -> int:
    """The medium need not name it if the pod uses only one."""
    sizes, named = list(pod_resources(pod).hugepage_limits), medium.partition("-")[2]
    if named:
        sizes = [size for size in sizes if size == parse_quantity(named).units]
    if len(sizes) != 1:
        raise ConfigError(f"medium {medium} must match one size of huge pages that the pod requests")
    return sizes[0]


def _memory_size(placement: Placement, source: Object) -> int:
    """The least of its own limit, the pod's and the node's."""
    own, node = (parse_quantity(text or "0") for text in (source.get("sizeLimit"), placement.allocatable.get("memory")))
    spec = placement.pod["spec"]
    bounded = "memory" in limits_of(spec) or all("memory" in limits_of(each) for each in lasting_containers(spec))
    sizes = (own, node, pod_limits(placement.pod).get("memory") if bounded else None)
    return min((size.units for size in sizes if size), default=0)


def _token_file(pod: Object, token: bytes, mode: int) -> File:
    """Where the pod says who runs its containers, nobody else may read the token."""
    context = pod["spec"].get("securityContext") or {}
    users = {
        dig(container, "securityContext", "runAsUser", default=context.get("runAsUser"))
        for container in (*pod["spec"].get("initContainers", ()), *pod["spec"]["containers"])
    }
    if len(users) == 1 and (user := users.pop()) is not None:
        return File(token, 0o600, user)
    return File(token, 0o600 if "fsGroup" in context else mode)


def _downward(placement: Placement, item: Object) -> str:
    if "fieldRef" in item:
        return field_value(placement, item["fieldRef"]["fieldPath"])
    return resource_value(placement, item["resourceFieldRef"])
