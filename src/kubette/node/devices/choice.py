"""Which devices of one resource a container may get."""

from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple, TypeAlias

from kubette.node.placement.contract import Hint
from kubette.node.placement.hints import hints_where


class Offered(NamedTuple):
    """A device, as its plugin lists it."""

    healthy: bool
    nodes: frozenset[int] = frozenset()
    """The NUMA nodes that it is near."""


Pool: TypeAlias = Mapping[str, Offered]
"""By id, in the plugin's order."""


class Choice(NamedTuple):
    certain: list[str]
    optional: list[str]
    """The rest comes from these, the best first."""

    def settled(self, count: int, preferred: Sequence[str] = ()) -> list[str]:
        """A plugin's preference counts only within what it was offered."""
        allowed = set(self.optional)
        liked = [each for each in preferred if each in allowed]
        return list(dict.fromkeys([*self.certain, *liked, *self.optional]))[:count]


def narrow_down(pool: Pool, count: int, inherited: Sequence[str], free: Sequence[str], hint: Hint | None) -> Choice:
    """Those `inherited` from the pod's init containers come first, then the free ones on the hint's NUMA nodes."""
    if len(inherited) >= count:
        return Choice(list(inherited[:count]), [])
    near = [each for each in free if hint and pool[each].nodes & hint.nodes]
    if len(inherited) + len(near) > count:
        return Choice(list(inherited), near)
    taken = set(near)
    return Choice([*inherited, *near], [each for each in free if each not in taken])


def device_hints(
    pool: Pool, count: int, inherited: Sequence[str], free: Sequence[str], numa_nodes: Collection[int]
) -> list[Hint]:
    def near(ids: Collection[str], nodes: frozenset[int]) -> int:
        return sum(bool(pool[each].nodes & nodes) for each in ids if each in pool)

    def fits_now(nodes: frozenset[int]) -> bool:
        placed = [each for each in inherited if each in pool and pool[each].nodes]
        return near(placed, nodes) == len(placed) and len(inherited) + near(free, nodes) >= count

    return hints_where(numa_nodes, fits_now, lambda nodes: near(pool, nodes) >= count)
