"""The cgroups of a node's pods, v1 or v2: the limits that go in, and the counters that come out.

Below the node's own cgroup they form the kubelet's tree: kubepods, the QoS class, the pod, the container.
"""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from kubette.node.oci.helper import cgroups
from kubette.node.oci.helper.cgroups import UNIFIED
from kubette.node.runtime import Resources, RuntimeFailure

CPU_PERIOD = 100_000
_MIN_QUOTA = 1000
_MIN_SHARES, _MAX_SHARES, _MAX_WEIGHT = 2, 262_144, 10_000
_CLASSES = {"Guaranteed": "kubepods", "Burstable": "kubepods/burstable", "BestEffort": "kubepods/besteffort"}


class _Setting(NamedTuple):
    file: str
    value: object
    needed_for: str = ""
    """What the pod asked for. Any other setting is left out where the node lacks it."""

    @property
    def controller(self) -> str:
        return self.file.partition(".")[0]


def pod_cgroup(qos_class: str, sandbox_id: str) -> str:
    return f"{_CLASSES[qos_class]}/pod{sandbox_id}"


def cpu_shares(millis: int) -> int:
    return min(max(millis * 1024 // 1000, _MIN_SHARES), _MAX_SHARES)


def cpu_quota(millis: int) -> int:
    return millis and max(millis * CPU_PERIOD // 1000, _MIN_QUOTA)


def _page_name(size: int) -> str:
    """As the kernel spells it."""
    return next(
        f"{size >> bits}{unit}" for bits, unit in ((30, "GB"), (20, "MB"), (10, "KB"), (0, "B")) if size >> bits
    )


class NodeCgroups:
    """`roots` has the node's cgroup in each hierarchy, as this process sees it. Every `path` is below those."""

    def __init__(self, roots: Mapping[str, Path]) -> None:
        self._hierarchies = dict(roots)
        self._unified = UNIFIED in roots
        if self._unified:
            controllers = (roots[UNIFIED] / "cgroup.controllers").read_text().split()
            self._roots = dict.fromkeys([*controllers, "cpuacct"], roots[UNIFIED])  # v2 always counts CPU time.
        else:
            self._roots = {controller: root for names, root in roots.items() for controller in names.split(",")}

    def create_pod(self, path: str, resources: Resources, pids_limit: int) -> None:
        settings = list(self._settings(resources))
        if pids_limit > 0:
            settings.append(_Setting("pids.max", pids_limit, "podPidsLimit"))
        self._require(settings)
        for level in (*reversed(PurePosixPath(path).parents[:-1]), PurePosixPath(path)):
            cgroups.create({name: root / level for name, root in self._hierarchies.items()})
            if self._unified:
                cgroups.hand_down(self._hierarchies[UNIFIED] / level)
        self._write(path, settings)

    def remove_pod(self, sandbox_id: str) -> None:
        """It may wait a moment for the kernel."""
        for root in self._hierarchies.values():
            for qos_class in _CLASSES:
                cgroups.remove(root / pod_cgroup(qos_class, sandbox_id))

    def weigh_classes(self, burstable_millis: int) -> None:
        """Each class competes with the Guaranteed pods by the sum of its requests."""
        for qos_class, millis in (("Burstable", burstable_millis), ("BestEffort", 0)):
            with suppress(RuntimeFailure):  # A class has no cgroup before its first pod.
                self._write(_CLASSES[qos_class], [self._weight(millis)])

    def require(self, resources: Resources) -> None:
        """Raise RuntimeFailure unless the node can enforce all of this."""
        self._require(list(self._settings(resources)))

    def limit(self, path: str, resources: Resources, *, dies_whole: bool = False) -> None:
        """`dies_whole` has v2 kill every process once one runs out of memory."""
        settings = [*self._settings(resources), *[_Setting("memory.oom.group", 1)] * dies_whole]
        self._require(settings)
        self._write(path, settings)

    def _weight(self, millis: int) -> _Setting:
        shares = cpu_shares(millis)
        if self._unified:
            return _Setting("cpu.weight", 1 + (shares - _MIN_SHARES) * (_MAX_WEIGHT - 1) // (_MAX_SHARES - _MIN_SHARES))
        return _Setting("cpu.shares", shares)

    def _settings(self, resources: Resources) -> Iterator[_Setting]:
        millis, memory = resources.cpu_limit_millis, resources.memory_limit_bytes
        quota = cpu_quota(millis)
        for_cpu, for_memory = "the cpu limit" if quota else "", "the memory limit" if memory else ""
        if not self._hierarchies:  # Most charts set these two, so without root they earn only a warning.
            for_cpu = for_memory = ""
        if self._unified:
            yield _Setting("memory.max", memory or "max", for_memory)
            yield _Setting("memory.swap.max", 0)
            yield _Setting("cpu.max", f"{quota or 'max'} {CPU_PERIOD}", for_cpu)
        else:
            # This one counts memory and swap together, and may at no time be the lower of the two.
            yield _Setting("memory.memsw.limit_in_bytes", -1)
            yield _Setting("memory.limit_in_bytes", memory or -1, for_memory)
            yield _Setting("memory.memsw.limit_in_bytes", memory or -1)
            yield _Setting("cpu.cfs_quota_us", quota or -1, for_cpu)
        yield self._weight(resources.cpu_request_millis)
        if resources.cpuset_cpus:
            yield _Setting("cpuset.cpus", resources.cpuset_cpus, "the set of CPUs")
        if resources.cpuset_mems:
            yield _Setting("cpuset.mems", resources.cpuset_mems, "the set of memory nodes")
        ending = "max" if self._unified else "limit_in_bytes"
        for size, amount in self.page_limits(resources).items():
            yield _Setting(f"hugetlb.{size}.{ending}", amount, "the hugepages limit" if amount else "")
            yield _Setting(f"hugetlb.{size}.rsvd.{ending}", amount)

    def page_limits(self, resources: Resources) -> dict[str, int]:
        """By the kernel's name for the size. A size that was not asked for may not be used."""
        unasked = self._roots["hugetlb"].glob("hugetlb.*B.*") if "hugetlb" in self._roots else ()
        pages = {file.name.split(".")[1]: 0 for file in unasked}
        return pages | {_page_name(size): amount for size, amount in resources.hugepage_limits.items()}

    @property
    def counts_swap(self) -> bool:
        return self._unified or self._has(_Setting("memory.memsw.limit_in_bytes", 0))

    def _has(self, setting: _Setting) -> bool:
        return setting.controller in self._roots and (self._roots[setting.controller] / setting.file).exists()

    def _require(self, settings: list[_Setting]) -> None:
        for setting in settings:
            if setting.needed_for and not self._has(setting):
                advice = ": start it with `systemd-run --scope -p Delegate=yes kubette up`" if self._unified else ""
                lack = f"kubette's cgroup has no {setting.file}{advice}"
                raise RuntimeFailure(f"cannot enforce {setting.needed_for}: {lack}")

    def _write(self, path: str, settings: list[_Setting]) -> None:
        for setting in filter(self._has, settings):
            try:
                (self._roots[setting.controller] / path / setting.file).write_text(str(setting.value))
            except OSError as error:
                raise RuntimeFailure(f"cannot set {setting.file} to {setting.value}: {error.strerror}") from None

    def _read(self, controller: str, path: str, name: str) -> str:
        try:
            return (self._roots[controller] / path / name).read_text()
        except (KeyError, OSError):
            return ""

    def _counter(self, controller: str, path: str, name: str, key: str = "") -> int:
        words = self._read(controller, path, name).split()
        if key:
            return int(dict(zip(words[::2], words[1::2], strict=False)).get(key, 0))
        return int(words[0]) if words else 0

    def ran_out_of_memory(self, path: str) -> bool:
        events = "memory.events" if self._unified else "memory.oom_control"
        return self._counter("memory", path, events, "oom_kill") > 0

    def cpu_nanoseconds(self, path: str) -> int:
        if self._unified:
            return self._counter("cpuacct", path, "cpu.stat", "usage_usec") * 1000
        return self._counter("cpuacct", path, "cpuacct.usage")

    def processes(self, path: str) -> int:
        return self._counter("pids", path, "pids.current")

    def working_set_bytes(self, path: str) -> int:
        usage, idle = (
            ("memory.current", "inactive_file") if self._unified else ("memory.usage_in_bytes", "total_inactive_file")
        )
        used = self._counter("memory", path, usage)
        return max(0, used - self._counter("memory", path, "memory.stat", idle))
