"""Reads the topology of a Linux machine."""

from collections.abc import Collection
from pathlib import Path

from kubette.node.placement.topology import Cpu, Topology, parse_cpu_list

SYSTEM = Path("/sys/devices/system")


def allowed(kind: str) -> frozenset[int]:
    """The `Cpus` or the `Mems` that this process may use. Empty if the kernel does not say."""
    listed = Path("/proc/self/status").read_text().partition(f"\n{kind}_allowed_list:")[2]
    return parse_cpu_list(listed.partition("\n")[0])


def read_topology(cpus: Collection[int], mems: Collection[int], memory: int, system: Path = SYSTEM) -> Topology:
    """Of the given CPUs and NUMA nodes. A kernel without NUMA has one node, with all of `memory`. Raises OSError."""
    nodes = {int(each.name.removeprefix("node")): each for each in system.glob("node/node[0-9]*")}
    numa_of = {cpu: number for number, node in nodes.items() for cpu in _list(node / "cpulist")}
    found = []
    for cpu in sorted(_list(system / "cpu/online").intersection(cpus)):
        place = system / f"cpu/cpu{cpu}/topology"
        # Its core_id may repeat within a socket, which its first thread cannot.
        core, socket = min(_list(place / "thread_siblings_list")), int((place / "physical_package_id").read_text())
        found.append(Cpu(cpu, core, max(socket, 0), numa_of.get(cpu, 0)))
    if not nodes:
        return Topology(found, {0: memory}, {0: huge_page_pools(system.parent.parent / "kernel/mm")})
    usable = {number: node for number, node in sorted(nodes.items()) if number in mems or not mems}
    sizes = {number: _total_bytes(node) for number, node in usable.items()}
    return Topology(found, sizes, {number: huge_page_pools(node) for number, node in usable.items()})


def _list(file: Path) -> frozenset[int]:
    return parse_cpu_list(file.read_text())


def _total_bytes(node: Path) -> int:
    return int((node / "meminfo").read_text().partition("MemTotal:")[2].split()[0]) << 10


def huge_page_pools(node: Path) -> dict[int, int]:
    """The bytes in the pools of a NUMA node or of the machine, by the size of a page."""
    pools = {
        int(each.name[len("hugepages-") : -len("kB")]) << 10: each for each in node.glob("hugepages/hugepages-*kB")
    }
    return {size: size * int((pool / "nr_hugepages").read_text()) for size, pool in pools.items()}
