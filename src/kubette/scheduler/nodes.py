"""A node as the scheduler keeps it."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Mapping
from typing import TypeAlias, TypeVar

from kubette.api.objects import Key, Object, dig, labels_of
from kubette.rules.node_features import declared_by
from kubette.rules.ports import HostPort
from kubette.rules.resources import amounts_of
from kubette.rules.taints import taints_of
from kubette.scheduler.pods import PodInfo, amounts

_K = TypeVar("_K", bound=Hashable)


def count(counts: dict[_K, int], key: _K, step: int) -> None:
    """What comes to nothing is left out."""
    if total := counts.get(key, 0) + step:
        counts[key] = total
    else:
        del counts[key]


class NodeInfo:
    def __init__(self, name: str) -> None:
        self.name = name
        self.version = 0
        """Changes with the node, its pods and the pods that are nominated for it."""
        self.pods: dict[Key, PodInfo] = {}
        self.requested: defaultdict[str, int] = defaultdict(int)
        self.nominal: defaultdict[str, int] = defaultdict(int)
        self.ports: dict[HostPort, int] = {}
        self.priorities: dict[int, int] = {}
        self.describe(None)

    def describe(self, node: Object | None) -> None:
        node = node or {"metadata": {}}
        self.labels: Mapping[str, str] = labels_of(node)
        self.barring_taints = taints_of(node, "NoSchedule", "NoExecute")
        self.discouraging_taints = taints_of(node, "PreferNoSchedule")
        self.unschedulable: bool = dig(node, "spec", "unschedulable", default=False)
        self.features = declared_by(node)
        self.allocatable = amounts(amounts_of(dig(node, "status", "allocatable")))
        images = dig(node, "status", "images", default=())
        self.images = {name: image.get("sizeBytes", 0) for image in images for name in image.get("names") or ()}

    def account(self, pod: PodInfo, step: int) -> None:
        """With 1 the pod comes, and with -1 it goes."""
        if step > 0:
            self.pods[pod.key] = pod
        else:
            del self.pods[pod.key]
        needs = pod.needs
        for name, amount in needs.requests.items():
            self.requested[name] += step * amount
        for name, amount in needs.nominal.items():
            self.nominal[name] += step * amount
        count(self.priorities, needs.priority, step)
        for port in needs.ports:
            count(self.ports, port, step)


Aspect: TypeAlias = Callable[[NodeInfo], Hashable]
"""Tells nodes apart. Its answer may change only with the node's version, and equal aspects give equal answers."""


def itself(node: NodeInfo) -> NodeInfo:
    """The aspect in which no two nodes are alike."""
    return node
