"""How the CPUs and the memory of a machine are laid out."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import groupby
from typing import NamedTuple

MOST_CPUS = 8192


class Cpu(NamedTuple):
    id: int
    """On Windows, 64 times its processor group plus its bit in that group's mask."""
    core: int
    """Shared by the threads of one core, and by no other CPU of the machine."""
    socket: int = 0
    numa: int = 0


class Topology(NamedTuple):
    cpus: Sequence[Cpu]
    """Those that containers may use."""
    memory: Mapping[int, int]
    """The bytes of each NUMA node, huge pages included."""
    huge_pages: Mapping[int, Mapping[int, int]] = {}
    """By NUMA node, the bytes in its pool of each size of page."""

    @property
    def numa_nodes(self) -> list[int]:
        return sorted({*self.memory, *(cpu.numa for cpu in self.cpus)})


def parse_cpu_list(text: str) -> frozenset[int]:
    """Reads `0-2,5`, as the kernel writes CPUs and NUMA nodes. Raises ValueError."""
    ranges = set()
    for part in text.split(",") if text.strip() else ():
        first, dash, last = part.strip().partition("-")
        ends = (first, last if dash else first)
        if not all(end.isascii() and end.isdigit() for end in ends) or not int(ends[0]) <= int(ends[1]) < MOST_CPUS:
            raise ValueError(f"{part.strip()!r} is neither a number below {MOST_CPUS} nor a range of such")
        ranges.add((int(ends[0]), int(ends[1])))
    ids: list[int] = []
    for low, high in sorted(ranges):
        ids += range(max(low, ids[-1] + 1 if ids else 0), high + 1)
    return frozenset(ids)


def format_cpu_list(ids: Iterable[int]) -> str:
    runs = ([each for _, each in run] for _, run in groupby(enumerate(sorted(ids)), lambda pair: pair[1] - pair[0]))
    return ",".join(f"{run[0]}-{run[-1]}" if len(run) > 1 else str(run[0]) for run in runs)
