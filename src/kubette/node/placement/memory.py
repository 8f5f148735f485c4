"""The memory manager's Static policy: the memory and huge pages of a Guaranteed container come from few NUMA nodes.

The kernel decides from which of a container's nodes a page comes. So that the sums still hold, the nodes that serve
one container together form a group, and serve no other container but as that same group.
"""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from kubette.api.objects import Object, uid_of
from kubette.node.placement.checkpoint import Checkpoint
from kubette.node.placement.contract import Held, Hint, Hints, Holding, Refused
from kubette.node.placement.hints import hints_where
from kubette.node.placement.needs import memory_needed, pages_name, passing_containers
from kubette.node.placement.topology import Topology, format_cpu_list, parse_cpu_list
from kubette.node.runtime import ContainerConfig

_POLICY = "Static"


class _Block(NamedTuple):
    nodes: frozenset[int]
    sizes: Mapping[str, int]
    passing: bool
    """Of an init container, whose memory is free again for the containers that follow it."""


def _peak(blocks: Iterable[_Block], group: frozenset[int]) -> Counter[str]:
    """The most that the containers of one pod, in the order of their start, use of a group at one time."""
    running, most = Counter[str](), Counter[str]()
    for block in blocks:
        if block.nodes == group:
            together = running + Counter(block.sizes)
            running, most = running if block.passing else together, most | together
    return most


class MemoryManager:
    def __init__(self, topology: Topology, reserved: Mapping[int, int], checkpoint: Checkpoint) -> None:
        """Raises UserError."""
        self._checkpoint = checkpoint
        self._reserved = {str(node): size for node, size in sorted(reserved.items())}
        self._room: dict[int, Counter[str]] = {}
        for node, total in topology.memory.items():
            pools = {pages_name(size): pool for size, pool in topology.huge_pages.get(node, {}).items()}
            self._room[node] = +Counter({"memory": total - sum(pools.values()) - reserved.get(node, 0), **pools})
        self._given: dict[str, dict[str, _Block]] = {}
        if state := checkpoint.resume(_POLICY):
            self._restore(state)
        checkpoint.try_write(self._state())

    def _restore(self, state: Object) -> None:
        if state["reserved"] != self._reserved:
            raise self._checkpoint.refuse("it was written with another reservedMemory")
        for uid, containers in state["entries"].items():
            self._given[uid] = {
                name: _Block(parse_cpu_list(block["numaNodes"]), block["sizes"], block["init"])
                for name, block in containers.items()
            }
        for group, used in self._used().items():
            if not (group <= self._room.keys() and used <= self._room_of(group)):
                raise self._checkpoint.refuse(f"it gives out more than the NUMA nodes {format_cpu_list(group)} have")

    def _state(self) -> Object:
        entries = {
            uid: {
                name: {"numaNodes": format_cpu_list(block.nodes), "sizes": block.sizes, "init": block.passing}
                for name, block in containers.items()
            }
            for uid, containers in self._given.items()
        }
        return {"policyName": _POLICY, "reserved": self._reserved, "entries": entries}

    def _room_of(self, nodes: frozenset[int]) -> Counter[str]:
        return sum((self._room[node] for node in nodes), Counter())

    def _used(self) -> dict[frozenset[int], Counter[str]]:
        used: dict[frozenset[int], Counter[str]] = {}
        for containers in self._given.values():
            for group in {block.nodes for block in containers.values()}:
                used.setdefault(group, Counter()).update(_peak(containers.values(), group))
        return used

    def _places(self, uid: str, sizes: Mapping[str, int]) -> list[Hint]:
        """The narrowest first."""
        used, own, wanted = self._used(), list(self._given.get(uid, {}).values()), Counter(sizes)

        def fits_now(nodes: frozenset[int]) -> bool:
            if any(group & nodes and group != nodes for group in used):
                return False
            more = _peak([*own, _Block(nodes, sizes, False)], nodes) - _peak(own, nodes)
            return used.get(nodes, Counter()) + more <= self._room_of(nodes)

        return hints_where(self._room, fits_now, lambda nodes: wanted <= self._room_of(nodes))

    def hints(self, pod: Object, container: Object | None) -> Hints:
        sizes, blocks = memory_needed(pod, container), self._given.get(uid_of(pod), {})
        if had := blocks.get(container["name"]) if container else next(iter(blocks.values()), None):
            return dict.fromkeys(sizes, (Hint(had.nodes, True),))
        # As upstream, memory that fits nowhere is refused by `allocate`, and not for its topology.
        places = self._places(uid_of(pod), sizes) if sizes else []
        return dict.fromkeys(sizes, places) if places else {}

    async def allocate(self, pod: Object, container: Object, hint: Hint | None) -> None:
        uid, name, sizes = uid_of(pod), container["name"], memory_needed(pod, container)
        if not sizes or name in self._given.get(uid, {}):
            return
        nodes = _choose(self._places(uid, sizes), hint)
        self._given.setdefault(uid, {})[name] = _Block(nodes, sizes, name in passing_containers(pod))
        try:
            self._checkpoint.write(self._state())
        except OSError as error:
            raise Refused(str(error)) from None

    async def configure(self, pod: Object, container: Object, config: ContainerConfig) -> ContainerConfig:
        if block := self._given.get(uid_of(pod), {}).get(container["name"]):
            return config._replace(resources=config.resources._replace(cpuset_mems=format_cpu_list(block.nodes)))
        return config

    def release(self, uid: str) -> None:
        if self._given.pop(uid, None):
            self._checkpoint.try_write(self._state())

    def held(self) -> Held:
        return {
            uid: {name: _holdings(block.nodes, block.sizes) for name, block in containers.items()}
            for uid, containers in self._given.items()
        }

    def allocatable(self) -> Sequence[Holding]:
        return [holding for node, room in self._room.items() for holding in _holdings(frozenset([node]), room)]


def _holdings(nodes: frozenset[int], sizes: Mapping[str, int]) -> list[Holding]:
    return [Holding(resource, nodes, size=size) for resource, size in sizes.items()]


def _choose(places: Sequence[Hint], hint: Hint | None) -> frozenset[int]:
    """The nodes of the hint, or the fewest that include them."""
    place = next((each for each in places if hint is None or hint.nodes <= each.nodes), None)
    if place is None:
        what = "find NUMA nodes to extend the current topology hint"
        lack = "get the default NUMA affinity, no NUMA nodes with enough memory is available"
        raise Refused(f"[memorymanager] failed to {what if hint else lack}")
    if hint and hint.preferred and not place.preferred and place.nodes != hint.nodes:
        raise Refused("[memorymanager] failed to find the extended preferred hint")
    return place.nodes
