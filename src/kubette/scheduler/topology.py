"""Numbers of pods by node, and by the domains of a topology."""

from collections.abc import Callable, Collection, Iterable

from kubette.scheduler.nodes import NodeInfo, count


class Topology:
    """The domains that a label divides the nodes into, for as long as no node's labels or taints change."""

    def __init__(self, key: str, nodes: Iterable[NodeInfo], admits: Callable[[NodeInfo], bool] | None) -> None:
        self.key, self.admits = key, admits
        self.is_current = True
        labelled = [node for node in nodes if key in node.labels]
        self.size = len({node.labels[key] for node in labelled})
        self.is_per_node = self.size == len(labelled)
        if admits:
            self.size = len({node.labels[key] for node in labelled if admits(node)})

    def domain_at(self, node: NodeInfo) -> str | None:
        return node.labels.get(self.key)

    def covers(self, node: NodeInfo) -> bool:
        return self.key in node.labels


class Census:
    """How many pods of a tally there are in each domain that has any, on the nodes that the topology admits."""

    __slots__ = ("counts", "key", "nodes", "topology")

    def __init__(self, topology: Topology, nodes: Collection[NodeInfo]) -> None:
        self.topology, self.key = topology, topology.key
        self.nodes = nodes
        """Those that have any of the pods."""
        self.counts: dict[str, int] = {}

    def add(self, node: NodeInfo, step: int) -> None:
        admits = self.topology.admits
        if self.key in node.labels and (not admits or admits(node)):
            count(self.counts, node.labels[self.key], step)

    def at(self, node: NodeInfo) -> int | None:
        """None if the node is in no domain."""
        domain = node.labels.get(self.key)
        return None if domain is None else self.counts.get(domain, 0)


class Tally:
    __slots__ = ("_censuses", "by_node")

    def __init__(self) -> None:
        self.by_node: dict[NodeInfo, int] = {}
        self._censuses: dict[Topology, Census] = {}

    def add(self, node: NodeInfo, step: int) -> None:
        count(self.by_node, node, step)
        for census in self._censuses.values():
            census.add(node, step)

    def over(self, topology: Topology) -> Census:
        if (census := self._censuses.get(topology)) is None:
            self._censuses = {each: old for each, old in self._censuses.items() if each.is_current}
            census = self._censuses[topology] = Census(topology, self.by_node)
            for node, pods in self.by_node.items():
                census.add(node, pods)
        return census
