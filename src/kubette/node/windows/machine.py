"""What a Windows machine has, and what it uses as a whole."""

import ctypes
import platform
import shutil
import struct
from pathlib import Path
from typing import NamedTuple

from kubette.base.clock import Instant
from kubette.base.win32 import call, registry_value
from kubette.node.runtime import ContainerStats, DiskStats, Machine, MachineStats
from kubette.node.windows.processors import topology_of

_CURRENT_VERSION = r"SOFTWARE\Microsoft\Windows NT\CurrentVersion"
_ALL_RELATIONS = _ALL_GROUPS = 0xFFFF
_ARCHITECTURES = {"x86": "386"}
_NANOSECONDS_A_TICK = 100
_MOST_THREADS = 2**24
"""Windows has no setting for it. This is the size of the table that ids come from."""
_VERSION_INFO = struct.Struct("<IIII260x")
_PERFORMANCE = struct.Struct("<I4x10Q3I4x")
_PROCESSOR_TIMES, _PROCESSOR_TIMES_CLASS = struct.Struct("<QQQ24x"), 8


class Version(NamedTuple):
    major: int
    minor: int
    build: int
    revision: int
    product: str

    def __str__(self) -> str:
        return f"{self.major}.{self.minor}.{self.build}.{self.revision}"


class _Usage(NamedTuple):
    memory_bytes: int
    available_bytes: int
    threads: int


def version() -> Version:
    info = ctypes.create_string_buffer(_VERSION_INFO.pack(_VERSION_INFO.size, 0, 0, 0), _VERSION_INFO.size)
    # Unlike GetVersionEx, it does not answer with whatever the program's manifest expects.
    call("ntdll", "RtlGetVersion", info, checked=False)
    _, major, minor, build = _VERSION_INFO.unpack(info.raw)
    revision, product = (registry_value(_CURRENT_VERSION, name) for name in ("UBR", "ProductName"))
    return Version(major, minor, build, revision or 0, product or "Windows")


def _usage() -> _Usage:
    info = ctypes.create_string_buffer(_PERFORMANCE.size)
    call("kernel32", "K32GetPerformanceInfo", info, _PERFORMANCE.size)
    fields = _PERFORMANCE.unpack(info.raw)
    pages, available, page_size, threads = fields[4], fields[5], fields[10], fields[13]
    return _Usage(pages * page_size, available * page_size, threads)


def _processor_records() -> bytes:
    size = ctypes.c_uint32()
    call("kernel32", "GetLogicalProcessorInformationEx", _ALL_RELATIONS, None, ctypes.byref(size), checked=False)
    records = ctypes.create_string_buffer(size.value)
    call("kernel32", "GetLogicalProcessorInformationEx", _ALL_RELATIONS, records, ctypes.byref(size))
    return records.raw[: size.value]


def processor_count() -> int:
    return int(call("kernel32", "GetActiveProcessorCount", _ALL_GROUPS))


def _busy_nanoseconds() -> int:
    """Group by group, since GetSystemTimes covers only the caller's own."""
    ticks = 0
    for group in range(call("kernel32", "GetActiveProcessorGroupCount", returns=ctypes.c_uint16)):
        count = call("kernel32", "GetActiveProcessorCount", group)
        times, asked = ctypes.create_string_buffer(count * _PROCESSOR_TIMES.size), ctypes.c_uint16(group)
        question = (_PROCESSOR_TIMES_CLASS, ctypes.byref(asked), ctypes.sizeof(asked), times, len(times), None)
        if call("ntdll", "NtQuerySystemInformationEx", *question, checked=False):
            return _busy_nanoseconds_of_own_group()
        ticks += sum(kernel + user - idle for idle, kernel, user in _PROCESSOR_TIMES.iter_unpack(times.raw))
    return ticks * _NANOSECONDS_A_TICK


def _busy_nanoseconds_of_own_group() -> int:
    """The kernel's time includes the idle time."""
    idle, kernel, user = times = [ctypes.c_uint64() for _ in range(3)]
    call("kernel32", "GetSystemTimes", *map(ctypes.byref, times))
    return (kernel.value + user.value - idle.value) * _NANOSECONDS_A_TICK


def machine(directory: Path) -> Machine:
    """`directory` is where the node keeps its files."""
    memory, system, architecture = _usage().memory_bytes, version(), platform.machine().lower()
    topology = topology_of(_processor_records(), memory)
    return Machine(
        len(topology.cpus),
        memory,
        shutil.disk_usage(directory).total,
        operating_system="windows",
        architecture=_ARCHITECTURES.get(architecture, architecture),
        kernel_version=str(system),
        os_image=system.product,
        topology=topology,
    )


def machine_stats(directory: Path, now: Instant) -> MachineStats:
    usage, disk = _usage(), shutil.disk_usage(directory)
    used = ContainerStats(now, _busy_nanoseconds(), usage.memory_bytes - usage.available_bytes, processes=usage.threads)
    uptime = call("kernel32", "GetTickCount64", returns=ctypes.c_uint64) / 1000
    return MachineStats(int(now - uptime), used, DiskStats(disk.total, disk.free, disk.used, 0, 0), _MOST_THREADS)
