"""A pod as the scheduler keeps it."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from kubette.api.objects import Object, dig, is_terminating, key_of, labels_of, namespace_of, uid_of
from kubette.api.quantity import Quantity
from kubette.api.selectors import Selector
from kubette.rules.affinity import PREFERRED, REQUIRED
from kubette.rules.pods import node_name_of
from kubette.rules.ports import host_ports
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
    pods: PodSet
    topology_key: str


def _term(term: Object, namespace: str) -> Term:
    by_label = None if term.get("namespaceSelector") is None else Selector.of(term["namespaceSelector"])
    namespaces = frozenset(term.get("namespaces") or ([namespace] if by_label is None else []))
    return Term(PodSet(Selector.of(term.get("labelSelector")), namespaces, by_label), term["topologyKey"])


class PodInfo:
    __slots__ = (
        "affinity",
        "anti_affinity",
        "claims",
        "disks",
        "key",
        "labels",
        "node_name",
        "nominal",
        "ports",
        "preferences",
        "priority",
        "requests",
        "started",
        "terminating",
        "uid",
    )

    def __init__(self, pod: Object) -> None:
        spec, namespace = pod["spec"], namespace_of(pod)
        self.key, self.uid, self.labels = key_of(pod), uid_of(pod), labels_of(pod)
        self.node_name, self.terminating = node_name_of(pod), is_terminating(pod)
        self.priority: int = spec.get("priority", 0)
        self.started: str = dig(pod, "status", "startTime") or pod["metadata"]["creationTimestamp"]
        self.requests = {
            name: amount for name, amount in amounts(pod_requests(pod, with_status=True)).items() if amount
        }
        self.nominal = amounts(pod_requests(pod, with_status=True, unstated=_NOMINAL_REQUESTS))
        self.ports = host_ports(spec)
        self.claims = claims_of(pod)
        """The PersistentVolumeClaims that it mounts."""
        self.disks = tuple(_disks(spec))
        """The network disks that it names itself, each with whether another reader may share it."""
        near, far = (dig(spec, "affinity", name, default={}) for name in ("podAffinity", "podAntiAffinity"))
        self.affinity = tuple(_term(term, namespace) for term in near.get(REQUIRED, ()))
        self.anti_affinity = tuple(_term(term, namespace) for term in far.get(REQUIRED, ()))
        self.preferences = tuple(
            (_term(weighted["podAffinityTerm"], namespace), sign * weighted["weight"])
            for sign, side in ((1, near), (-1, far))
            for weighted in side.get(PREFERRED, ())
        )


def _disks(spec: Object) -> Iterator[tuple[tuple[str, ...], bool]]:
    for volume in spec.get("volumes", ()):
        for kind in volume.keys() & _DISK_IDENTITY.keys():
            source = volume[kind]
            shareable = bool(source.get("readOnly")) and kind != "awsElasticBlockStore"
            for monitor in source.get("monitors") or [""]:
                yield (kind, monitor, *(source[name] for name in _DISK_IDENTITY[kind])), shareable
