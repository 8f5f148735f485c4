"""Windows counts CPUs in groups of up to 64. A CPU's id is 64 times its group, plus its bit in the group's mask."""

import struct
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from kubette.node.placement.topology import Cpu, Topology

_GROUP_SIZE = 64
_CORE, _NUMA_NODE, _PACKAGE, _NUMA_NODE_EX = 0, 1, 3, 6
_HEADER = struct.Struct("<II20xxxH")
"""Of the records that are read here: the relationship, the record's size, and how many masks follow."""
_AFFINITY = struct.Struct("<QH6x")
_WHOLE_MACHINE = 10_000


class GroupAffinity(NamedTuple):
    mask: int
    group: int


def group_affinities(cpus: Iterable[int]) -> list[GroupAffinity]:
    masks: dict[int, int] = {}
    for group, bit in (divmod(cpu, _GROUP_SIZE) for cpu in sorted(cpus)):
        masks[group] = masks.get(group, 0) | 1 << bit
    return [GroupAffinity(mask, group) for group, mask in masks.items()]


def cpus_in(affinities: Iterable[tuple[int, int]]) -> set[int]:
    return {group * _GROUP_SIZE + bit for mask, group in affinities for bit in range(_GROUP_SIZE) if mask >> bit & 1}


def cpu_maximum(limit_millis: int, cpus: int) -> int:
    """A job's hard cap, in hundredths of a percent of the whole machine. Zero means none."""
    return limit_millis and min(max(limit_millis * _WHOLE_MACHINE // (1000 * cpus), 1), _WHOLE_MACHINE)


def _relations(records: bytes) -> Iterator[tuple[int, int, set[int]]]:
    """Each core, package and NUMA node: which of these it is, a NUMA node's number, and its CPUs."""
    while records:
        relationship, size, number = struct.unpack_from("<III", records)
        if relationship in (_CORE, _PACKAGE, _NUMA_NODE, _NUMA_NODE_EX):
            # Before Server 2022 a NUMA node has one mask, and no count.
            count = _HEADER.unpack_from(records)[2] or 1
            masks = records[_HEADER.size : _HEADER.size + count * _AFFINITY.size]
            yield relationship, number, cpus_in(_AFFINITY.iter_unpack(masks))
        records = records[size:] if size else b""


def topology_of(records: bytes, memory_bytes: int) -> Topology:
    """From what GetLogicalProcessorInformationEx wrote. It gives no NUMA node's memory, so each has an equal share."""
    cores: list[set[int]] = []
    packages: list[set[int]] = []
    numa: dict[int, int] = {}
    for relationship, number, members in _relations(records):
        if relationship in (_CORE, _PACKAGE):
            (cores if relationship == _CORE else packages).append(members)
        else:
            numa |= dict.fromkeys(members, number)
    sockets = {cpu: socket for socket, members in enumerate(packages) for cpu in members}
    cpus = sorted(Cpu(cpu, min(core), sockets.get(cpu, 0), numa.get(cpu, 0)) for core in cores for cpu in core)
    nodes = sorted({cpu.numa for cpu in cpus})
    return Topology(cpus, {node: memory_bytes // len(nodes) for node in nodes})
