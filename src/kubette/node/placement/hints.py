"""Finds the NUMA nodes on which all the resources of a container or a pod can be had together."""

from collections.abc import Callable, Collection, Iterator, Sequence
from itertools import combinations

from kubette.node.placement.contract import Hint, Hints

MOST_NUMA_NODES = 8
"""Under a topology policy, as every set of nodes is weighed."""


def node_sets(nodes: Collection[int]) -> Iterator[frozenset[int]]:
    """The smallest first."""
    return (frozenset(each) for size in range(1, len(nodes) + 1) for each in combinations(sorted(nodes), size))


def hints_where(
    nodes: Collection[int], fits_now: Callable[[frozenset[int]], bool], fits_ever: Callable[[frozenset[int]], bool]
) -> list[Hint]:
    """`fits_ever` says whether the request would fit on these nodes if nothing had been given out."""
    fewest = next((len(each) for each in node_sets(nodes) if fits_ever(each)), len(nodes))
    return [Hint(each, len(each) == fewest) for each in node_sets(nodes) if fits_now(each)]


def best_hint(offers: Hints, nodes: Collection[int], *, single: bool = False) -> Hint:
    """It is preferred only if every resource prefers these very nodes. `single` weighs lone nodes only."""
    everywhere, lists = frozenset(nodes), list(offers.values())
    if not lists:
        return Hint(everywhere, True)
    if single:
        lists = [[hint for hint in hints if hint.preferred and len(hint.nodes) == 1] for hints in lists]
    if agreed := set.intersection(*({hint.nodes for hint in hints if hint.preferred} for hints in lists)):
        return Hint(min(agreed, key=_narrowness), True)
    return Hint(_compromise([hints for hints in lists if hints], everywhere), False)


def _compromise(lists: Sequence[Sequence[Hint]], everywhere: frozenset[int]) -> frozenset[int]:
    """Of the overlaps of one hint for each resource, the one nearest in width to what the widest resource needs."""
    overlaps = {everywhere}
    for hints in lists:
        overlaps = {common for overlap in overlaps for hint in hints if (common := overlap & hint.nodes)}
    needed = max((min(len(hint.nodes) for hint in hints) for hints in lists), default=0)
    return min(
        overlaps, key=lambda each: (len(each) > needed, abs(len(each) - needed), _narrowness(each)), default=everywhere
    )


def _narrowness(nodes: frozenset[int]) -> tuple[int, list[int]]:
    return len(nodes), sorted(nodes, reverse=True)
