"""What a Linux machine as a whole uses."""

import os
from pathlib import Path

from kubette.base.clock import Instant
from kubette.node.runtime import ContainerStats, DiskStats, MachineStats

_PROC = Path("/proc")


def _table(name: str) -> dict[str, list[str]]:
    return {words[0]: words[1:] for line in (_PROC / name).read_text().splitlines() if (words := line.split())}


def machine_stats(directory: Path, now: Instant) -> MachineStats:
    """`directory` is where the node keeps its files."""
    stat, memory, files = _table("stat"), _table("meminfo"), os.statvfs(directory)
    user, nice, system, _idle, _waiting, interrupts, soft_interrupts = map(int, stat["cpu"][:7])
    ticks = user + nice + system + interrupts + soft_interrupts
    used = ContainerStats(
        at=now,
        cpu_nanoseconds=ticks * 10**9 // os.sysconf("SC_CLK_TCK"),
        memory_working_set_bytes=(int(memory["MemTotal:"][0]) - int(memory["MemAvailable:"][0])) * 1024,
        processes=int((_PROC / "loadavg").read_text().split()[3].partition("/")[2]),
    )
    blocks = (files.f_blocks, files.f_bavail, files.f_blocks - files.f_bfree)
    capacity, available, taken = (count * files.f_frsize for count in blocks)
    most = min(int((_PROC / "sys/kernel" / name).read_text()) for name in ("pid_max", "threads-max"))
    disk = DiskStats(capacity, available, taken, files.f_files, files.f_favail)
    return MachineStats(int(stat["btime"][0]), used, disk, most)
