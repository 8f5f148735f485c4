"""A pod as the scheduler keeps it."""

import functools
import sys
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import msgspec

from kubette.api.conditions import condition_of
from kubette.api.objects import Key, Object, dig
from kubette.api.quantity import Quantity
from kubette.api.selectors import Selector
from kubette.rules.affinity import PREFERRED, REQUIRED
from kubette.rules.ports import HostPort, host_ports
from kubette.rules.resources import pod_requests
from kubette.rules.storage import claims_of

# For scoring, a container that asks for nothing still counts as this much.
_NOMINAL_REQUESTS = {"cpu": Quantity.of_millis(100), "memory": Quantity.of(200 * 2**20)}
_DISK_IDENTITY = {
    "gcePersistentDisk": ("pdName",),
    "awsElasticBlockStore": ("volumeID",),
    "iscsi": ("iqn",),
    "rbd": ("pool", "image"),
}
_OF_A_CONTAINER = ("name", "resources", "ports", "restartPolicy")
_OF_A_STATUS = ("name", "resources", "allocatedResources")


def amounts(quantities: Mapping[str, Quantity]) -> dict[str, int]:
    """CPU in thousandths, and all else in whole units."""
    return {name: quantity.millis if name == "cpu" else quantity.units for name, quantity in quantities.items()}


class PodSet(NamedTuple):
    """The pods that an affinity term or a spread constraint is about."""

    selector: Selector
    namespaces: frozenset[str]
    namespace_selector: Selector | None = None
    with_terminating: bool = True
    within: tuple["PodSet", ...] = ()
    """Other sets that its pods must be in too."""


class Term(NamedTuple):
    """Of pod affinity or, with a negative weight, of anti-affinity."""

    pods: PodSet
    topology_key: str
    weight: int
    required: bool

    @property
    def attracts(self) -> bool:
        return self.required and self.weight > 0

    @property
    def repels(self) -> bool:
        return self.required and self.weight < 0


class Needs(NamedTuple):
    """What a pod takes from its node and asks of its neighbours. Pods that are alike share one."""

    priority: int
    requests: Mapping[str, int]
    nominal: Mapping[str, int]
    ports: tuple[HostPort, ...]
    terms: tuple[Term, ...]


class PodInfo:
    __slots__ = ("claims", "disks", "key", "labels", "needs", "node_name", "started", "terminating")

    def __init__(self, key: Key, pod: Object) -> None:
        meta, spec = pod["metadata"], pod["spec"]
        self.key = key
        self.labels: Mapping[str, str] = meta.get("labels") or {}
        self.node_name: str = spec.get("nodeName", "")
        self.terminating = "deletionTimestamp" in meta
        self.started: str = sys.intern(pod["status"].get("startTime") or meta["creationTimestamp"])
        self.needs = _needs(_essentials(pod))
        self.claims = claims_of(pod)
        """The PersistentVolumeClaims that it mounts."""
        self.disks = tuple(_disks(spec))
        """The network disks that it names itself, each with whether another reader may share it."""

    @property
    def namespace(self) -> str:
        return self.key.namespace

    def counts_like(self, other: "PodInfo") -> bool:
        """For two states of one pod, whose volumes cannot change."""
        mine = (self.node_name, self.needs, self.labels, self.terminating)
        return mine == (other.node_name, other.needs, other.labels, other.terminating)


def _only(names: tuple[str, ...], objects: list[Object]) -> list[Object]:
    return [{name: each[name] for name in names if name in each} for each in objects]


def held_resources(pod: Object) -> Object:
    """The part of its status that says what it holds. That can differ from the spec only once the spec has changed."""
    if pod["metadata"].get("generation", 1) == 1:
        return {}
    status, resize = pod["status"], condition_of(pod, "PodResizePending")
    held = {name: _only(_OF_A_STATUS, status.get(name, [])) for name in ("containerStatuses", "initContainerStatuses")}
    return held | {"conditions": [resize] if resize else []}


def _essentials(pod: Object) -> bytes:
    """The pod with no more than its needs depend on."""
    spec = pod["spec"]
    kept = {name: spec[name] for name in ("priority", "overhead", "resources") if name in spec}
    for name in ("containers", "initContainers"):
        if name in spec:
            kept[name] = _only(_OF_A_CONTAINER, spec[name])
    if affinity := spec.get("affinity"):
        kept["neighbours"] = pod["metadata"]["namespace"], affinity.get("podAffinity"), affinity.get("podAntiAffinity")
    return msgspec.json.encode({"spec": kept, "status": held_resources(pod)})


@functools.lru_cache(maxsize=1024)
def _needs(essentials: bytes) -> Needs:
    pod = msgspec.json.decode(essentials)
    spec, requests = pod["spec"], amounts(pod_requests(pod, with_status=True))
    return Needs(
        spec.get("priority", 0),
        {name: amount for name, amount in requests.items() if amount},
        amounts(pod_requests(pod, with_status=True, unstated=_NOMINAL_REQUESTS)),
        host_ports(spec),
        tuple(_terms(*spec["neighbours"])) if "neighbours" in spec else (),
    )


def _terms(namespace: str, near: Object | None, far: Object | None) -> Iterator[Term]:
    def read(term: Object, weight: int, *, required: bool) -> Term:
        by_label = None if term.get("namespaceSelector") is None else Selector.of(term["namespaceSelector"])
        namespaces = frozenset(term.get("namespaces") or ([namespace] if by_label is None else []))
        pods = PodSet(Selector.of(term.get("labelSelector")), namespaces, by_label)
        return Term(pods, term["topologyKey"], weight, required)

    for sign, side in ((1, near), (-1, far)):
        for term in dig(side, REQUIRED, default=()):
            yield read(term, sign, required=True)
        for wish in dig(side, PREFERRED, default=()):
            yield read(wish["podAffinityTerm"], sign * wish["weight"], required=False)


def _disks(spec: Object) -> Iterator[tuple[tuple[str, ...], bool]]:
    for volume in spec.get("volumes", ()):
        for kind in volume.keys() & _DISK_IDENTITY.keys():
            source = volume[kind]
            shareable = bool(source.get("readOnly")) and kind != "awsElasticBlockStore"
            for monitor in source.get("monitors") or [""]:
                yield (kind, monitor, *(source[name] for name in _DISK_IDENTITY[kind])), shareable
