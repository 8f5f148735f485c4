"""Which pods are on which nodes, with the sums and counts that plugins read, all kept up to date step by step."""

from collections import Counter, OrderedDict
from collections.abc import Callable, Hashable, Mapping
from typing import TYPE_CHECKING, TypeVar

from kubette.api.objects import Key, Object, dig, labels_of, name_of
from kubette.api.quantity import parse_quantity
from kubette.control.cache import Cache
from kubette.rules.node_features import declared_by
from kubette.rules.ports import HostPort
from kubette.rules.taints import taints_of
from kubette.scheduler.pods import PodInfo, PodSet, Term, amounts

if TYPE_CHECKING:
    from kubette.scheduler.devices.allocator import Allocator

_K = TypeVar("_K", bound=Hashable)

# Each placement updates every tally, so their number is bounded.
_MOST_TALLIES = 128


def _count(counter: Counter[_K], key: _K, step: int) -> None:
    counter[key] += step
    if not counter[key]:
        del counter[key]


class NodeInfo:
    def __init__(self, name: str) -> None:
        self.name = name
        self.pods: dict[Key, PodInfo] = {}
        self.requested: Counter[str] = Counter()
        self.nominal: Counter[str] = Counter()
        self.ports: Counter[HostPort] = Counter()
        self.priorities: Counter[int] = Counter()
        self.describe({"metadata": {}})

    def describe(self, node: Object) -> None:
        self.labels: Mapping[str, str] = labels_of(node)
        self.barring_taints = taints_of(node, "NoSchedule", "NoExecute")
        self.discouraging_taints = taints_of(node, "PreferNoSchedule")
        self.unschedulable: bool = dig(node, "spec", "unschedulable", default=False)
        self.features = declared_by(node)
        allocatable = dig(node, "status", "allocatable", default={})
        self.allocatable = amounts({name: parse_quantity(amount) for name, amount in allocatable.items()})
        images = dig(node, "status", "images", default=())
        self.images = {name: image.get("sizeBytes", 0) for image in images for name in image.get("names") or ()}


class Tally:
    """A number of pods for each node, and so for each domain of any topology."""

    def __init__(self, nodes: Mapping[str, NodeInfo]) -> None:
        self.by_node: Counter[str] = Counter()
        self._nodes = nodes
        self._by_domain: dict[str, Counter[str]] = {}

    def by_domain(self, topology_key: str) -> Counter[str]:
        if topology_key not in self._by_domain:
            counts = self._by_domain[topology_key] = Counter()
            for name, count in self.by_node.items():
                if (domain := self._domain(name, topology_key)) is not None:
                    counts[domain] += count
        return self._by_domain[topology_key]

    def add(self, node_name: str, step: int) -> None:
        _count(self.by_node, node_name, step)
        for topology_key, counts in self._by_domain.items():
            if (domain := self._domain(node_name, topology_key)) is not None:
                _count(counts, domain, step)

    def forget_domains(self) -> None:
        self._by_domain.clear()

    def _domain(self, node_name: str, topology_key: str) -> str | None:
        return node.labels.get(topology_key) if (node := self._nodes.get(node_name)) else None


class ClusterState:
    def __init__(self, namespaces: Cache, announce: Callable[[str], None]) -> None:
        self.announce = announce
        """Wakes the pods that await this."""
        self.allocator: Allocator | None = None
        """Of devices, from the first pod that claims some."""
        self.nodes: dict[str, NodeInfo] = {}
        """Those that exist."""
        self.placed: dict[Key, PodInfo] = {}
        self.nominated: dict[Key, PodInfo] = {}
        """Pods that wait for the node that they preempted others on. Their `node_name` is that node."""
        self.claim_users: Counter[Key] = Counter()
        self.nodes_with_image: Counter[str] = Counter()
        self.anti_affinities: dict[Term, Tally] = {}
        """The required terms of placed pods, each with where the pods are that have it."""
        self.affinities: dict[Term, Tally] = {}
        self.preferences: dict[tuple[Term, int], Tally] = {}
        self._namespaces = namespaces.view(labels_of)
        self._known: dict[str, NodeInfo] = {}
        self._in_namespace: dict[str, dict[Key, PodInfo]] = {}
        self._tallies: OrderedDict[PodSet, Tally] = OrderedDict()
        self._domains: dict[str, frozenset[str]] = {}
        self._node_list: list[NodeInfo] | None = None

    def node_list(self) -> list[NodeInfo]:
        self._node_list = self._node_list or list(self.nodes.values())
        return self._node_list

    def domains(self, topology_key: str) -> frozenset[str]:
        if topology_key not in self._domains:
            labelled = (node.labels for node in self.nodes.values() if topology_key in node.labels)
            self._domains[topology_key] = frozenset(labels[topology_key] for labels in labelled)
        return self._domains[topology_key]

    def includes(self, pods: PodSet, pod: PodInfo) -> bool:
        namespace, by_label = pod.key.namespace, pods.namespace_selector
        in_scope = namespace in pods.namespaces or (
            by_label is not None and by_label.matches(self._namespaces.get(Key("", namespace), {}))
        )
        if not in_scope or (pod.terminating and not pods.with_terminating) or not pods.selector.matches(pod.labels):
            return False
        return all(self.includes(other, pod) for other in pods.within)

    def tally(self, pods: PodSet) -> Tally:
        if pods not in self._tallies:
            tally = self._tallies[pods] = Tally(self.nodes)
            for namespace in pods.namespaces if pods.namespace_selector is None else self._in_namespace:
                for pod in self._in_namespace.get(namespace, {}).values():
                    if self.includes(pods, pod):
                        tally.add(pod.node_name, 1)
            if len(self._tallies) > _MOST_TALLIES:
                self._tallies.popitem(last=False)
        self._tallies.move_to_end(pods)
        return self._tallies[pods]

    def namespaces_changed(self) -> None:
        for pods in [pods for pods in self._tallies if pods.namespace_selector is not None or pods.within]:
            del self._tallies[pods]

    def node_changed(self, old: Object | None, new: Object | None) -> None:
        name = name_of(new or old or {})
        node = self._known.setdefault(name, NodeInfo(name))
        for image in node.images:
            _count(self.nodes_with_image, image, -1)
        node.describe(new or {"metadata": {}})
        self.nodes_with_image.update(node.images.keys())
        if old and new and labels_of(old) == labels_of(new):
            return
        if new:
            self.nodes[name] = node
        else:
            del self.nodes[name]
            self._forget_if_unused(node)
        self._node_list = None
        self._domains.clear()
        for tallies in (self._tallies, self.anti_affinities, self.affinities, self.preferences):
            for tally in tallies.values():
                tally.forget_domains()

    def place(self, pod: PodInfo) -> None:
        """Count the pod on the node that it names, in place of any earlier state of it."""
        self.remove(pod.key)
        if pod.node_name not in self._known:
            self._known[pod.node_name] = NodeInfo(pod.node_name)
        self.placed[pod.key] = self._known[pod.node_name].pods[pod.key] = pod
        self._in_namespace.setdefault(pod.key.namespace, {})[pod.key] = pod
        self._account(pod, 1)

    def remove(self, key: Key) -> PodInfo | None:
        if pod := self.placed.pop(key, None):
            self._account(pod, -1)
            del self._known[pod.node_name].pods[key], self._in_namespace[key.namespace][key]
            if not self._in_namespace[key.namespace]:
                del self._in_namespace[key.namespace]
            self._forget_if_unused(self._known[pod.node_name])
        return pod

    def _forget_if_unused(self, node: NodeInfo) -> None:
        if not node.pods and node.name not in self.nodes:
            del self._known[node.name]

    def _account(self, pod: PodInfo, step: int) -> None:
        node = self._known[pod.node_name]
        for total, amounts_of_pod in ((node.requested, pod.requests), (node.nominal, pod.nominal)):
            for name, amount in amounts_of_pod.items():
                total[name] += step * amount
        _count(node.priorities, pod.priority, step)
        for claim in pod.claims:
            _count(self.claim_users, claim, step)
        for port in pod.ports:
            _count(node.ports, port, step)
        for pods, tally in self._tallies.items():
            if self.includes(pods, pod):
                tally.add(node.name, step)
        self._account_terms(self.anti_affinities, pod.anti_affinity, node.name, step)
        self._account_terms(self.affinities, pod.affinity, node.name, step)
        self._account_terms(self.preferences, pod.preferences, node.name, step)

    def _account_terms(self, tallies: dict[_K, Tally], terms: tuple[_K, ...], node_name: str, step: int) -> None:
        for term in terms:
            tally = tallies.setdefault(term, Tally(self.nodes))
            tally.add(node_name, step)
            if not tally.by_node:
                del tallies[term]
