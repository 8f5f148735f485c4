"""Which pods are on which nodes, with the sums and counts that plugins read, all kept up to date step by step."""

import itertools
from collections import deque
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING

from kubette.api.objects import Key, Object
from kubette.base.recent import Recent
from kubette.scheduler.nodes import NodeInfo, count
from kubette.scheduler.pace import Pace
from kubette.scheduler.pods import PodInfo
from kubette.scheduler.tallies import Tallies
from kubette.scheduler.topology import Topology

if TYPE_CHECKING:
    from kubette.scheduler.devices.allocator import Allocator

ZONE = "topology.kubernetes.io/zone"
REMEMBERED_CHANGES = 1000
_MOST_TOPOLOGIES = 256


class ClusterState:
    def __init__(self, namespace_labels: Mapping[Key, Mapping[str, str]], announce: Callable[[str], None]) -> None:
        self.announce = announce
        """Wakes the pods that await this."""
        self.allocator: Allocator | None = None
        """Of devices, from the first pod that claims some."""
        self.pace = Pace()
        self.nodes: dict[str, NodeInfo] = {}
        """Those that exist."""
        self.placed: dict[Key, PodInfo] = {}
        self.nominated: dict[Key, PodInfo] = {}
        """Pods that wait for the node that they preempted others on. Their `node_name` is that node."""
        self.nominees: dict[str, dict[Key, PodInfo]] = {}
        """The same, by node."""
        self.tallies = Tallies(namespace_labels)
        self.priorities: dict[int, int] = {}
        self.claim_users: dict[Key, int] = {}
        self.nodes_with_image: dict[str, int] = {}
        self.discouraging_nodes = 0
        self.version = 0
        """Rises with the version of any node."""
        self.layout = 0
        """Rises when a node comes or goes, or its labels or barring taints change."""
        self._changed: deque[NodeInfo] = deque(maxlen=REMEMBERED_CHANGES)
        # Also those that only a pod names.
        self._known: dict[str, NodeInfo] = {}
        self._topologies: Recent[Hashable, Topology] = Recent(_MOST_TOPOLOGIES)
        self._node_list: list[NodeInfo] = []

    def node_list(self) -> Sequence[NodeInfo]:
        """The zones take turns, so that any stretch of it is a fair sample."""
        if not self._node_list:
            zones: dict[str | None, list[NodeInfo]] = {}
            for node in self.nodes.values():
                zones.setdefault(node.labels.get(ZONE), []).append(node)
            turns = [(turn, node) for nodes in zones.values() for turn, node in enumerate(nodes)]
            self._node_list = [node for _, node in sorted(turns, key=lambda each: each[0])]
            self.pace.steps += len(self.nodes) // 10
        return self._node_list

    def topology(self, key: str, scope: Hashable = None, admits: Callable[[NodeInfo], bool] | None = None) -> Topology:
        """`admits` picks the nodes that count by their labels and barring taints, and `scope` is a name for it."""
        if (topology := self._topologies.use((key, scope))) is None:
            topology = Topology(key, self.nodes.values(), admits)
            self.pace.steps += len(self.nodes) // (2 if admits else 10)
            if oldest := self._topologies.keep((key, scope), topology):
                oldest[1].is_current = False
        return topology

    def changed_since(self, version: int) -> Iterable[NodeInfo]:
        """It must be no more than `REMEMBERED_CHANGES` ago."""
        return itertools.islice(reversed(self._changed), self.version - version)

    def set_node(self, name: str, obj: Object | None) -> None:
        node = self._node(name)
        before = name in self.nodes, node.labels, node.barring_taints
        self._account_node(node, -1)
        node.describe(obj)
        self._account_node(node, 1)
        self._touch(node)
        if obj:
            self.nodes[name] = node
        else:
            del self.nodes[name]
            self._forget_if_unused(node)
        if before != (name in self.nodes, node.labels, node.barring_taints):
            self.layout += 1
            self._node_list = []
            while self._topologies:
                self._topologies.popitem()[1].is_current = False

    def place(self, pod: PodInfo) -> None:
        """Count the pod on the node that it names, in place of any earlier state of it."""
        self.remove(pod.key)
        node = self._node(pod.node_name)
        # Equal already. This way there is one copy of the name.
        pod.node_name = node.name
        self.placed[pod.key] = pod
        count(self.priorities, pod.needs.priority, 1)
        self.account(pod, 1)
        self._touch(node)

    def remove(self, key: Key) -> PodInfo | None:
        if pod := self.placed.pop(key, None):
            count(self.priorities, pod.needs.priority, -1)
            self.account(pod, -1)
            self._touch(node := self._known[pod.node_name])
            self._forget_if_unused(node)
        return pod

    def nominate(self, pod: PodInfo) -> None:
        """For the node that it names."""
        self.withdraw(pod.key)
        self.nominated[pod.key] = self.nominees.setdefault(pod.node_name, {})[pod.key] = pod
        self._touch(self.nodes.get(pod.node_name))

    def withdraw(self, key: Key) -> PodInfo | None:
        """End a nomination."""
        if pod := self.nominated.pop(key, None):
            del self.nominees[pod.node_name][key]
            if not self.nominees[pod.node_name]:
                del self.nominees[pod.node_name]
            self._touch(self.nodes.get(pod.node_name))
        return pod

    def nominees_ahead(self, node: NodeInfo, priority: int) -> list[PodInfo]:
        """Room that preemption has freed is kept for its pod, unless one of higher priority comes."""
        return [pod for pod in self.nominees.get(node.name, {}).values() if pod.needs.priority >= priority]

    @contextmanager
    def supposing(self, pods: Sequence[PodInfo]) -> Iterator[None]:
        """As if they were on the nodes that they name."""
        for pod in pods:
            self.account(pod, 1)
        try:
            yield
        finally:
            for pod in pods:
                self.account(pod, -1)

    def account(self, pod: PodInfo, step: int) -> None:
        """Change what filters see. No version shows it, so a caller from outside undoes it before it waits."""
        node = self._known[pod.node_name]
        node.account(pod, step)
        self.tallies.account(pod, node, step)
        for claim in pod.claims:
            count(self.claim_users, claim, step)

    def _account_node(self, node: NodeInfo, step: int) -> None:
        self.discouraging_nodes += step * bool(node.discouraging_taints)
        for image in node.images:
            count(self.nodes_with_image, image, step)

    def _touch(self, node: NodeInfo | None) -> None:
        if node:
            node.version = self.version = self.version + 1
            self._changed.append(node)

    def _node(self, name: str) -> NodeInfo:
        if name not in self._known:
            self._known[name] = NodeInfo(name)
        return self._known[name]

    def _forget_if_unused(self, node: NodeInfo) -> None:
        if not node.pods and node.name not in self.nodes:
            del self._known[node.name]
