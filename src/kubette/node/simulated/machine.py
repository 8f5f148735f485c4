"""The machine that a simulated node pretends to be."""

from collections.abc import Mapping
from typing import NamedTuple

from kubette.api.quantity import Quantity, parse_quantity
from kubette.node.placement.topology import MOST_CPUS, Cpu, Topology
from kubette.node.resources import huge_page_size
from kubette.rules.resources import amounts_of, is_huge_pages

_COUNTS = ("sockets", "numa-nodes", "cores", "threads")
_SYSTEMS = ("linux", "windows")


class SimulatedMachine(NamedTuple):
    os: str = "linux"
    sockets: int = 1
    numa_nodes: int = 1
    cores: int = 8
    """Of the whole machine."""
    threads: int = 1
    """Of each core."""
    memory: int = 32 << 30
    huge_pages: Mapping[int, int] = {}
    """The bytes in the pool of each size of page, which are part of `memory`."""

    def topology(self) -> Topology:
        """Everything is spread evenly. CPUs have the numbers that its operating system would give them."""
        cpus = [
            Cpu(
                core * self.threads + thread if self.os == "windows" else thread * self.cores + core,
                core,
                core * self.sockets // self.cores,
                core * self.numa_nodes // self.cores,
            )
            for core in range(self.cores)
            for thread in range(self.threads)
        ]

        def share(total: int, node: int) -> int:
            return total // self.numa_nodes + (node < total % self.numa_nodes)

        nodes = range(self.numa_nodes)
        pools = {n: {size: size * share(pool // size, n) for size, pool in self.huge_pages.items()} for n in nodes}
        return Topology(sorted(cpus), {node: share(self.memory, node) for node in nodes}, pools)


def plain_machine(capacity: Mapping[str, str], os: str = "linux") -> SimulatedMachine:
    """One socket with this capacity."""
    usual, amounts = SimulatedMachine(), amounts_of(capacity)
    return SimulatedMachine(
        os,
        cores=min(max(amounts.get("cpu", Quantity.of(usual.cores)).units, 1), MOST_CPUS),
        memory=amounts.get("memory", Quantity.of(usual.memory)).units,
        huge_pages={_page_size(name): pool.units for name, pool in amounts.items() if is_huge_pages(name)},
    )


def parse_machine(text: str) -> SimulatedMachine:
    """Reads `sockets=2,cores=32,threads=2,memory=256Gi,hugepages-2Mi=1Gi`. Raises ValueError."""
    given: dict[str, str] = {}
    for word in filter(str.strip, text.split(",")):
        key, _, value = (part.strip() for part in word.partition("="))
        if key not in ("os", "memory", *_COUNTS) and not is_huge_pages(key):
            raise ValueError(f"a machine has no {key!r}: it has os, {', '.join(_COUNTS)}, memory and hugepages-SIZE")
        if key in given:
            raise ValueError(f"{key} is given twice")
        given[key] = value
    usual = SimulatedMachine()
    counts = {key: _count(key, given[key]) for key in _COUNTS if key in given}
    machine = SimulatedMachine(
        given.get("os", usual.os),
        sockets := counts.get("sockets", usual.sockets),
        counts.get("numa-nodes", sockets),
        counts.get("cores", usual.cores),
        counts.get("threads", usual.threads),
        _bytes("memory", given["memory"]) if "memory" in given else usual.memory,
        {_page_size(key): _bytes(key, value) for key, value in given.items() if is_huge_pages(key)},
    )
    _check(machine)
    return machine


def _count(key: str, text: str) -> int:
    if not (text.isascii() and text.isdigit() and len(text) < 9 and int(text)):
        raise ValueError(f"{key} must be a whole number above 0, not {text!r}")
    return int(text)


def _bytes(key: str, text: str) -> int:
    try:
        size = parse_quantity(text).units
    except ValueError:
        size = 0
    if size <= 0:
        raise ValueError(f"{key} must be an amount above 0, such as 2Gi, not {text!r}")
    return size


def _page_size(resource: str) -> int:
    _bytes(f"the size in {resource}", resource.removeprefix("hugepages-"))
    return huge_page_size(resource)


def _check(machine: SimulatedMachine) -> None:
    fewer, more = sorted((machine.sockets, machine.numa_nodes))
    if machine.os not in _SYSTEMS:
        raise ValueError(f"os is linux or windows, not {machine.os!r}")
    if machine.cores * machine.threads > MOST_CPUS:
        raise ValueError(f"a machine has at most {MOST_CPUS} CPUs")
    if more % fewer:
        raise ValueError("one of sockets and numa-nodes must be a multiple of the other")
    if machine.cores % more:
        raise ValueError(f"{machine.cores} cores cannot be spread evenly over {more} sockets or NUMA nodes")
    if any(pool % size for size, pool in machine.huge_pages.items()):
        raise ValueError("a pool of huge pages must be a whole number of pages")
    if sum(machine.huge_pages.values()) > machine.memory:
        raise ValueError("huge pages are part of the memory, and take more than there is")
