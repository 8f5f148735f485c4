"""A sample of nodes that is kept from one pod to the next of its kind.

Nodes that are alike in every aspect form a group, and differ in their rating at most. So a decision need only filter
and score the best node of each group, and look again at the nodes that have changed.
"""

import bisect
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from typing import TypeAlias

from kubette.scheduler.fitting import Fitting, Refusal
from kubette.scheduler.nodes import Aspect, NodeInfo, count
from kubette.scheduler.state import ClusterState
from kubette.scheduler.topology import Census

# Upstream takes a new sample for each pod. This one grows instead, faster than pods fill it.
_GROWTH = 4
_FEW_NODES = 32

Exceptions: TypeAlias = Mapping[NodeInfo, Hashable]
"""What sets a few nodes apart for one pod, beyond the aspects."""


def distinctions(read: Iterable[Aspect | Census]) -> tuple[list[Aspect], Exceptions]:
    """A count that is zero on all but a few nodes makes no aspect. So small workloads all share one ranking."""
    aspects: dict[Aspect, None] = {}
    exceptions: dict[NodeInfo, tuple[int | None, ...]] = {}
    for number, each in enumerate(read):
        if not isinstance(each, Census):
            aspects[each] = None
        elif not each.topology.is_per_node:
            aspects[each.topology.domain_at] = None
        elif len(each.nodes) > _FEW_NODES:
            aspects[each.at] = None
        else:
            aspects[each.topology.covers] = None
            for node in each.nodes:
                exceptions[node] = (*exceptions.get(node, ()), number, each.at(node))
    return list(aspects), exceptions


class Group:
    __slots__ = ("by_rating", "likeness", "refusal", "size")

    def __init__(self, likeness: Hashable) -> None:
        self.likeness, self.size = likeness, 0
        self.by_rating: dict[int, list[int]] = {}
        """The places of its nodes in the list, in order."""
        self.refusal: Refusal | None = None
        """As of the last search."""


class Ranking:
    def __init__(
        self, cluster: ClusterState, nodes: Sequence[NodeInfo], start: int, fitting: Fitting, aspects: Sequence[Aspect]
    ) -> None:
        self.nodes, self.version = nodes, cluster.version
        self.next = start
        """The place of the node that comes next into the sample."""
        self._cluster, self._fitting, self._aspects = cluster, fitting, aspects
        self._groups: dict[Hashable, Group] = {}
        self._exceptions: Exceptions = {}
        self._refusals: dict[Refusal, int] = {}
        self._filed: dict[NodeInfo, tuple[int, Group | Refusal, int]] = {}

    def search(self, wanted: int, exceptions: Exceptions, refusal: Callable[[NodeInfo], Refusal | None]) -> list[Group]:
        """The groups that pass the other filters too. They have `wanted` nodes at least, if there are as many."""
        steps = self._catch_up(exceptions) + len(self._groups)
        found = 0
        for group in self._groups.values():
            group.refusal = refusal(self.nodes[next(iter(group.by_rating.values()))[0]])
            found += 0 if group.refusal else group.size
        more = _GROWTH if 0 < len(self._groups) < wanted else 0
        while (found < wanted or more > 0) and len(self._filed) < len(self.nodes):
            node = self.nodes[place := self.next % len(self.nodes)]
            self.next, more, steps = place + 1, more - 1, steps + 1
            if joined := self._file(node, place):
                if joined.size == 1:
                    joined.refusal = refusal(node)
                found += not joined.refusal
        self._cluster.pace.steps += steps
        return [group for group in self._groups.values() if not group.refusal]

    def refusals(self) -> dict[Refusal, int]:
        """How many nodes the last search turned down, and why."""
        refusals = dict(self._refusals)
        for group in self._groups.values():
            if group.refusal:
                count(refusals, group.refusal, group.size)
        return refusals

    def refusal_of(self, node: NodeInfo) -> Refusal | None:
        where = self._filed[node][1] if node in self._filed else None
        return where.refusal if isinstance(where, Group) else where

    def _catch_up(self, exceptions: Exceptions) -> int:
        earlier, self._exceptions = self._exceptions, exceptions
        unlike = [node for node in (*earlier, *exceptions) if earlier.get(node) != exceptions.get(node)]
        changed = {node: None for node in (*self._cluster.changed_since(self.version), *unlike) if node in self._filed}
        self.version = self._cluster.version
        for node in changed:
            self._file(node, self._unfile(node))
        return len(changed)

    def _file(self, node: NodeInfo, place: int) -> Group | None:
        rating = self._fitting.of(node)
        if not isinstance(rating, int):
            self._filed[node] = place, rating, 0
            count(self._refusals, rating, 1)
            return None
        # No aspect covers the pods that are nominated for a node.
        nominated_for = node if node.name in self._cluster.nominees else None
        likeness = (nominated_for, self._exceptions.get(node), *[aspect(node) for aspect in self._aspects])
        if (group := self._groups.get(likeness)) is None:
            group = self._groups[likeness] = Group(likeness)
        bisect.insort(group.by_rating.setdefault(rating, []), place)
        group.size += 1
        self._filed[node] = place, group, rating
        return group

    def _unfile(self, node: NodeInfo) -> int:
        place, where, rating = self._filed[node]
        if not isinstance(where, Group):
            count(self._refusals, where, -1)
            return place
        places = where.by_rating[rating]
        del places[bisect.bisect_left(places, place)]
        where.size -= 1
        if not places:
            del where.by_rating[rating]
        if not where.size:
            del self._groups[where.likeness]
        return place
