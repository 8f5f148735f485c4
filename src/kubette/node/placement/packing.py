"""Chooses CPUs that lie close together, and leaves the largest free stretches whole."""

from collections import Counter
from collections.abc import Collection, Iterable
from itertools import groupby

from kubette.node.placement.topology import Topology

_CORE, _THREAD = 3, 4


class Layout:
    """The machine as a tree: sockets and NUMA nodes, the larger first, then cores, then threads."""

    def __init__(self, topology: Topology) -> None:
        cpus = topology.cpus
        sockets_first = len({cpu.socket for cpu in cpus}) < len({cpu.numa for cpu in cpus})
        paths = [(*((c.socket, c.numa) if sockets_first else (c.numa, c.socket)), c.core, c.id) for c in cpus]
        self._branches = {path[-1]: [path[:depth] for depth in range(1, _THREAD + 1)] for path in paths}
        """For each CPU, the parts of the machine that it is in."""
        self.numa_of = {cpu.id: cpu.numa for cpu in cpus}
        self.cpus = frozenset(self.numa_of)
        self._sizes = self._count(self.cpus)
        self.threads_per_core = max(size for part, size in self._sizes.items() if len(part) == _CORE)

    def _count(self, cpus: Iterable[int]) -> Counter[tuple[int, ...]]:
        return Counter(part for cpu in cpus for part in self._branches[cpu])

    def on_nodes(self, cpus: Iterable[int], nodes: Collection[int]) -> frozenset[int]:
        return frozenset(cpu for cpu in cpus if self.numa_of[cpu] in nodes)

    def whole_cores(self, cpus: Collection[int]) -> frozenset[int]:
        counts = self._count(cpus)
        return frozenset(cpu for cpu in cpus if counts[self._branches[cpu][_CORE - 1]] == self.threads_per_core)

    def fill(self, chosen: frozenset[int], free: frozenset[int], count: int) -> frozenset[int]:
        """Adds to `chosen` until it has `count`, or nothing is free: whole sockets first, and lone threads last."""
        taken = set(chosen)
        for depth in range(_THREAD):
            if len(taken) >= count:
                break
            for part, members in self._best_first(free - taken, taken, depth):
                if len(members) == self._sizes[part] and len(members) <= count - len(taken):
                    taken.update(members)
        return frozenset(taken)

    def _best_first(
        self, free: Collection[int], near: Collection[int], depth: int
    ) -> list[tuple[tuple[int, ...], list[int]]]:
        """At each level, the parts that the container is already in, then those with the least room."""
        room, begun = self._count(free), self._count(near)
        ranked = sorted(free, key=lambda cpu: [(part not in begun, room[part], part) for part in self._branches[cpu]])
        return [(part, list(members)) for part, members in groupby(ranked, lambda cpu: self._branches[cpu][depth])]
