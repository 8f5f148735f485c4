"""What a test can choose about its cluster."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from datetime import timedelta
from typing import Any, NamedTuple, TypeAlias

from kubette.api.objects import Object, put
from kubette.base.clock import Instant
from kubette.cluster.settings import Settings
from kubette.node.node_status import NodeSpec
from kubette.node.simulated.machine import parse_machine
from kubette.rules.resources import is_huge_pages

Duration: TypeAlias = float | timedelta


class _Usual(str):
    """A default that holds only for simulated nodes."""


@dataclass(frozen=True)
class Node:
    """Without a name it is `node-N`, by its place in the list.

    A real node has the machine's platform, and its CPUs and memory unless they are given.
    """

    name: str = ""
    _: KW_ONLY
    cpu: str | float = _Usual("8")
    memory: str | int = _Usual("32Gi")
    pods: int = 110
    gpus: int = 0
    """Offered as `nvidia.com/gpu`."""
    resources: Mapping[str, str | int] = field(default_factory=dict)
    labels: Mapping[str, str] = field(default_factory=dict)
    taints: Sequence[str] = ()
    """As kubectl writes them: `key=value:NoSchedule`."""
    os: str = _Usual("linux")
    arch: str = _Usual("amd64")
    machine: str = ""
    """In place of cpu, memory and os: `os=linux,sockets=2,numa-nodes=4,cores=32,threads=2,memory=256Gi`."""


class Options(NamedTuple):
    settings: Settings
    nodes: Sequence[NodeSpec]
    virtual: bool
    start: Instant | None
    base: Sequence[Object]
    quiet: float
    short_time: float

    @property
    def real(self) -> bool:
        return self.settings.runtime == "oci"

    def with_settings(self, **changes: Any) -> "Options":
        return self._replace(settings=replace(self.settings, **changes))


def node_spec(node: Node, number: int, *, real: bool = False) -> NodeSpec:
    if not isinstance(node, Node):
        raise TypeError(f"a node is a kubette.testing.Node, not {node!r}")
    platform = {"os": _machine_system(node) if node.machine else node.os, "arch": node.arch}
    labels = {f"{prefix}kubernetes.io/{key}": str(value) for prefix in ("", "beta.") for key, value in platform.items()}
    capacity = {"cpu": node.cpu, "memory": node.memory, "pods": node.pods, **node.resources}
    put(capacity, "nvidia.com/gpu", node.gpus)
    if node.machine:
        del capacity["cpu"], capacity["memory"]
    if real:
        if node.machine:
            raise ValueError('with runtime="oci" a node is this machine, and cannot be given another')
        if node.gpus or not all(isinstance(value, _Usual) for value in platform.values()):
            raise ValueError('with runtime="oci" a node is this machine, and cannot be given gpus, os or arch')
        if "/" in node.name or node.name.startswith("."):
            raise ValueError(f"{node.name!r} cannot be the name of a node")
        labels, capacity = {}, {name: amount for name, amount in capacity.items() if not isinstance(amount, _Usual)}
    return NodeSpec(
        node.name or f"node-{number}",
        labels | dict(node.labels),
        [_taint(text) for text in ([node.taints] if isinstance(node.taints, str) else node.taints)],
        {name: str(amount) for name, amount in capacity.items()},
        machine=node.machine,
    )


def _machine_system(node: Node) -> str:
    stated = not all(isinstance(value, _Usual) for value in (node.cpu, node.memory, node.os))
    if stated or any(name in ("cpu", "memory") or is_huge_pages(name) for name in node.resources):
        raise ValueError("a node with a machine has its CPUs, memory, huge pages and os from there: state them in it")
    return parse_machine(node.machine).os


def _taint(text: str) -> Object:
    pair, colon, effect = text.rpartition(":")
    if not colon:
        raise ValueError(f"the taint {text!r} has no effect: write it as key=value:NoSchedule")
    key, _, value = pair.partition("=")
    return {"key": key, "effect": effect} | ({"value": value} if value else {})


def seconds_of(duration: Duration, name: str) -> float:
    seconds = duration.total_seconds() if isinstance(duration, timedelta) else duration
    if not isinstance(seconds, int | float) or not 0 <= seconds < 10**10:
        raise ValueError(f"{name} must be a number of seconds or a timedelta, from 0 to 300 years, not {duration!r}")
    return seconds
