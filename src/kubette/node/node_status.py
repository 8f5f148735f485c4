"""The Node object as its agent writes it."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from kubette.api.conditions import find_condition, set_condition
from kubette.api.objects import Object, put
from kubette.api.quantity import Quantity
from kubette.api.timestamps import format_time, parse_time
from kubette.api.versions import KUBERNETES_VERSION
from kubette.base.clock import Instant
from kubette.base.errors import UserError
from kubette.base.netns import NodeNetwork
from kubette.node.health.thresholds import DISK, MEMORY, RESOURCES, level
from kubette.node.kubelet_config import KubeletConfig
from kubette.node.placement.topology import parse_cpu_list
from kubette.node.runtime import ImageStatus, Machine
from kubette.rules.resources import Amounts, added, amounts_of, is_huge_pages, resource_list

RUNTIME_ANNOTATION = "kubette.dev/runtime"
"""Marks the Nodes that kubette itself runs."""

_MOST_NAMES_OF_AN_IMAGE = 5
PRESSURES = {
    "MemoryPressure": ("InsufficientMemory", "SufficientMemory"),
    "DiskPressure": ("DiskPressure", "NoDiskPressure"),
    "PIDPressure": ("InsufficientPID", "SufficientPID"),
}
"""What a node has, with and without each. Reasons are made of these."""
_MESSAGES = {
    "InsufficientMemory": "insufficient memory available",
    "SufficientMemory": "sufficient memory available",
    "DiskPressure": "disk pressure",
    "NoDiskPressure": "no disk pressure",
    "InsufficientPID": "insufficient PID available",
    "SufficientPID": "sufficient PID available",
}


class Health(NamedTuple):
    pressures: Sequence[str] = ()
    images: Sequence[ImageStatus] = ()
    trouble: str = ""
    """Why its runtime cannot run pods."""


class NodeSpec(NamedTuple):
    """What can be chosen about a node."""

    name: str
    labels: Mapping[str, str] = {}
    taints: Sequence[Object] = ()
    capacity: Mapping[str, str] = {}
    """Overrides and adds to what the machine has."""
    network: NodeNetwork | None = None
    """A simulated node has none."""
    config: KubeletConfig = KubeletConfig()
    annotations: Mapping[str, str] = {}
    port: int = 0
    """Of its HTTPS server, if it has one."""
    machine: str = ""
    """Describes a simulated one. Without it, the machine has one socket with the node's capacity."""


def capacity_of(spec: NodeSpec, machine: Machine) -> dict[str, str]:
    measured = {
        "cpu": Quantity.of(machine.cpus),
        "memory": Quantity.of(machine.memory_bytes, "binary"),
        "ephemeral-storage": Quantity.of(machine.storage_bytes, "binary"),
        "pods": Quantity.of(spec.config.max_pods),
    }
    for size, pool in machine.huge_pages.items():
        measured[f"hugepages-{Quantity.of(size, 'binary')}"] = Quantity.of(pool, "binary")
    capacity = measured | amounts_of(spec.capacity)
    if (per_core := spec.config.pods_per_core) and "pods" not in spec.capacity:
        capacity["pods"] = Quantity.of(min(spec.config.max_pods, per_core * capacity["cpu"].units))
    return resource_list(capacity)


def reserved_by(config: KubeletConfig) -> Amounts:
    """For kubette and for the system."""
    parts = (config.kube_reserved, config.system_reserved)
    first, second = (
        amounts_of({"cpu": p.cpu, "memory": p.memory, "ephemeral-storage": p.ephemeral_storage}) for p in parts
    )
    cpus = parse_cpu_list(config.reserved_system_cpus)
    return added(first, second) | ({"cpu": Quantity.of(len(cpus))} if cpus else {})


def check_reserved(capacity: dict[str, str], spec: NodeSpec) -> None:
    for name, reserved in reserved_by(spec.config).items():
        if reserved.nanos > amounts_of(capacity)[name].nanos:
            listed = name == "cpu" and spec.config.reserved_system_cpus
            fields = "reservedSystemCPUs takes" if listed else "kubeReserved and systemReserved take"
            asked = f"{fields} {reserved} of {name}"
            raise UserError(f"{asked}, and {spec.name} has only {capacity[name]}")


def allocatable_of(capacity: dict[str, str], config: KubeletConfig) -> dict[str, str]:
    """What is neither reserved, nor below a hard threshold, nor memory that went into huge pages."""
    amounts, kept = amounts_of(capacity), reserved_by(config)
    for signal in (MEMORY, DISK):
        least = level((config.eviction_hard or {}).get(signal, "0"), amounts[RESOURCES[signal]].units)
        kept[RESOURCES[signal]] += Quantity.of(least)
    for pool in filter(is_huge_pages, amounts):
        kept[RESOURCES[MEMORY]] += amounts[pool]
    left = {name: amounts[name] - amount for name, amount in kept.items() if amount}
    return capacity | {name: str(amount) if amount.nanos > 0 else "0" for name, amount in left.items()}


def new_node(spec: NodeSpec, machine: Machine, runtime: str) -> Object:
    platform = {"os": machine.operating_system, "arch": machine.architecture}
    labels = {f"{prefix}kubernetes.io/{key}": value for prefix in ("", "beta.") for key, value in platform.items()}
    if machine.operating_system == "windows":
        labels["node.kubernetes.io/windows-build"] = ".".join(machine.kernel_version.split(".")[:3])
    node: Object = {
        "metadata": {
            "name": spec.name,
            "labels": {**labels, "kubernetes.io/hostname": spec.name, **spec.labels},
            "annotations": {
                RUNTIME_ANNOTATION: runtime,
                "volumes.kubernetes.io/controller-managed-attach-detach": "true",
                **spec.annotations,
            },
        },
        "spec": {},
    }
    put(node["spec"], "taints", list(spec.taints))
    return node


def node_status(
    old: Object, spec: NodeSpec, machine: Machine, runtime_version: str, health: Health, heartbeat: Instant
) -> Object:
    """Conditions and extended resources that others have added stay."""
    extended = {name: amount for name, amount in (old.get("capacity") or {}).items() if "/" in name}
    capacity = capacity_of(spec, machine) | extended
    status = old | {
        "capacity": capacity,
        "allocatable": allocatable_of(capacity, spec.config),
        "addresses": [
            *({"type": "InternalIP", "address": each} for each in (machine.address, *machine.other_addresses)),
            {"type": "Hostname", "address": spec.name},
        ],
        "daemonEndpoints": {"kubeletEndpoint": {"Port": spec.port}},
        "nodeInfo": (old.get("nodeInfo") or {})
        | {
            "architecture": spec.labels.get("kubernetes.io/arch", machine.architecture),
            "operatingSystem": spec.labels.get("kubernetes.io/os", machine.operating_system),
            "kernelVersion": machine.kernel_version,
            "osImage": machine.os_image,
            "containerRuntimeVersion": runtime_version,
            "kubeletVersion": f"v{KUBERNETES_VERSION}",
        },
    }
    if machine.handlers:
        status["runtimeHandlers"] = [{"name": name, "features": dict(has)} for name, has in machine.handlers.items()]
        status["features"] = {"supplementalGroupsPolicy": True}
    beat = format_time(heartbeat)
    for kind, (short, enough) in PRESSURES.items():
        has = short if (state := kind in health.pressures) else enough
        reason, message = f"KubeletHas{has}", f"kubelet has {_MESSAGES[has]}"
        set_condition(status, kind, state, heartbeat, reason, message, lastHeartbeatTime=beat)
    reason = "KubeletNotReady" if health.trouble else "KubeletReady"
    message = health.trouble or "kubelet is posting ready status"
    set_condition(status, "Ready", not health.trouble, heartbeat, reason, message, lastHeartbeatTime=beat)
    put(status, "images", _image_list(health.images, spec.config.node_status_max_images))
    return status


def _image_list(images: Sequence[ImageStatus], most: int) -> list[Object]:
    """The largest ones."""
    entries = []
    for image in sorted(images, key=lambda image: (-image.size, image.id))[: most if most >= 0 else None]:
        entries.append(entry := {"names": [*image.repo_digests, *image.names][:_MOST_NAMES_OF_AN_IMAGE] or [image.id]})
        put(entry, "sizeBytes", image.size)
    return entries


def last_heartbeat(status: Object) -> Instant:
    written = (find_condition(status, "Ready") or {}).get("lastHeartbeatTime")
    return parse_time(written) if written else 0
