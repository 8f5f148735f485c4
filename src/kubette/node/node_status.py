"""The Node object as its agent writes it."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from kubette.api.conditions import find_condition, set_condition
from kubette.api.objects import Object, put
from kubette.api.quantity import Quantity
from kubette.api.timestamps import format_time, parse_time
from kubette.api.versions import KUBERNETES_VERSION
from kubette.base.clock import Instant
from kubette.base.netns import NodeNetwork
from kubette.node.kubelet_config import KubeletConfig
from kubette.node.runtime import Machine
from kubette.rules.resources import amounts_of, resource_list

RUNTIME_ANNOTATION = "kubette.dev/runtime"
"""Marks the Nodes that kubette itself runs."""

_CONDITIONS = (
    ("MemoryPressure", False, "KubeletHasSufficientMemory", "kubelet has sufficient memory available"),
    ("DiskPressure", False, "KubeletHasNoDiskPressure", "kubelet has no disk pressure"),
    ("PIDPressure", False, "KubeletHasSufficientPID", "kubelet has sufficient PID available"),
    ("Ready", True, "KubeletReady", "kubelet is posting ready status"),
)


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


def capacity_of(spec: NodeSpec, machine: Machine) -> dict[str, str]:
    measured = {
        "cpu": Quantity.of(machine.cpus),
        "memory": Quantity.of(machine.memory_bytes, "binary"),
        "ephemeral-storage": Quantity.of(machine.storage_bytes, "binary"),
        "pods": Quantity.of(spec.config.max_pods or KubeletConfig().max_pods),
    }
    for size, pool in machine.huge_pages.items():
        measured[f"hugepages-{Quantity.of(size, 'binary')}"] = Quantity.of(pool, "binary")
    return resource_list(measured | amounts_of(spec.capacity))


def new_node(spec: NodeSpec, machine: Machine, runtime: str) -> Object:
    platform = {"os": machine.operating_system, "arch": machine.architecture}
    labels = {f"{prefix}kubernetes.io/{key}": value for prefix in ("", "beta.") for key, value in platform.items()}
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


def node_status(old: Object, spec: NodeSpec, machine: Machine, runtime_version: str, heartbeat: Instant) -> Object:
    """Conditions and extended resources that others have added stay."""
    extended = {name: amount for name, amount in (old.get("capacity") or {}).items() if "/" in name}
    capacity = capacity_of(spec, machine) | extended
    status = old | {
        "capacity": capacity,
        "allocatable": capacity,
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
    for kind, state, reason, message in _CONDITIONS:
        set_condition(status, kind, state, heartbeat, reason, message, lastHeartbeatTime=format_time(heartbeat))
    return status


def last_heartbeat(status: Object) -> Instant:
    written = (find_condition(status, "Ready") or {}).get("lastHeartbeatTime")
    return parse_time(written) if written else 0
