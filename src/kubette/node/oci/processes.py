"""What containers use, added up from their processes, for a node that has no cgroups to count it."""

import os
import time
from collections import defaultdict
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from kubette.node.oci.helper_client import Helper

_FRESH_SECONDS = 0.5
"""One look at all processes serves every container of a report."""


class Usage(NamedTuple):
    cpu_nanoseconds: int
    memory_bytes: int


class ProcessCounter:
    """A container's processes are those in the mount namespace of its first, which covers what `exec` starts."""

    def __init__(self, helper: Helper) -> None:
        self._helper = helper
        self._members: dict[str, list[str]] = {}
        self._looked_at = 0.0
        self._most_cpu: dict[Path, int] = {}

    async def usage(self, bundle: Path) -> Usage:
        descriptor = await self._helper.descriptor("open_path", path="/proc")
        try:
            cpu, memory = self._add_up(Path(f"/proc/self/fd/{descriptor}"), bundle)
        finally:
            os.close(descriptor)
        # The time of a process that `exec` started is lost when it ends, and a counter must never fall.
        self._most_cpu[bundle] = max(cpu, self._most_cpu.get(bundle, 0))
        return Usage(self._most_cpu[bundle], memory)

    def _add_up(self, proc: Path, bundle: Path) -> Usage:
        try:
            namespace = _mount_namespace(proc / str(int((bundle / "pid").read_text())))
        except (OSError, ValueError):
            return Usage(0, 0)
        if namespace not in self._members or time.monotonic() > self._looked_at + _FRESH_SECONDS:
            self._look(proc)
        ticks = pages = 0
        for process in self._members.get(namespace, ()):
            with suppress(OSError):
                fields = (proc / process / "stat").read_bytes().rpartition(b")")[2].split()
                ticks += sum(map(int, fields[11:15]))  # Its own time, and that of the children that it has reaped.
                pages += int(fields[21])
        return Usage(ticks * 10**9 // os.sysconf("SC_CLK_TCK"), pages * os.sysconf("SC_PAGE_SIZE"))

    def _look(self, proc: Path) -> None:
        self._members, self._looked_at = defaultdict(list), time.monotonic()
        for process in proc.iterdir():
            if process.name.isdecimal():
                with suppress(OSError):
                    self._members[_mount_namespace(process)].append(process.name)
        self._most_cpu = {bundle: most for bundle, most in self._most_cpu.items() if bundle.exists()}


def _mount_namespace(process: Path) -> str:
    return str((process / "ns/mnt").readlink())
