"""A container's cgroup: the limits that go in, and the counters that come out."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from kubette.node.oci.helper.cgroups import UNIFIED
from kubette.node.runtime import Resources, RuntimeFailure

_CPU_PERIOD = 100_000
_MIN_QUOTA = 1000
_MIN_SHARES, _MAX_SHARES = 2, 262_144


def cgroup_path(container_id: str) -> str:
    """Below the node's cgroup."""
    return f"containers/{container_id}"


class NodeCgroups:
    """`roots` has the node's cgroup in each hierarchy, as this process sees it."""

    def __init__(self, roots: Mapping[str, Path]) -> None:
        self._unified = UNIFIED in roots
        if self._unified:
            controllers = (roots[UNIFIED] / "cgroup.controllers").read_text().split()
            self._roots = dict.fromkeys([*controllers, "cpuacct"], roots[UNIFIED])  # v2 always counts CPU time.
        else:
            self._roots = {controller: root for names, root in roots.items() for controller in names.split(",")}

    def limits(self, resources: Resources) -> dict[str, Any]:
        """The `resources` of an OCI configuration."""
        limits: dict[str, Any] = {}
        if "cpu" in self._roots:
            limits["cpu"] = {"shares": min(max(resources.cpu_request_millis * 1024 // 1000, _MIN_SHARES), _MAX_SHARES)}
        if resources.cpu_limit_millis:
            self._require("cpu", "cpu.max" if self._unified else "cpu.cfs_quota_us")
            quota = max(resources.cpu_limit_millis * _CPU_PERIOD // 1000, _MIN_QUOTA)
            limits["cpu"] |= {"quota": quota, "period": _CPU_PERIOD}
        if memory := resources.memory_limit_bytes:
            self._require("memory", "memory.max" if self._unified else "memory.limit_in_bytes")
            limits["memory"] = {"limit": memory}
            if self._has("memory", "memory.swap.max" if self._unified else "memory.memsw.limit_in_bytes"):
                limits["memory"]["swap"] = memory  # Memory and swap together, so no swap.
            if self._unified:
                limits["unified"] = {"memory.oom.group": "1"}
        return limits

    def _has(self, controller: str, setting: str) -> bool:
        return controller in self._roots and (self._roots[controller] / setting).exists()

    def _require(self, controller: str, setting: str) -> None:
        if not self._has(controller, setting):
            advice = ": start it with `systemd-run --scope -p Delegate=yes kubette up`" if self._unified else ""
            raise RuntimeFailure(f"cannot enforce the {controller} limit: kubette's cgroup has no {setting}{advice}")

    def _read(self, controller: str, container_id: str, name: str) -> str:
        try:
            return (self._roots[controller] / cgroup_path(container_id) / name).read_text()
        except (KeyError, OSError):
            return ""

    def _counter(self, controller: str, container_id: str, name: str, key: str = "") -> int:
        words = self._read(controller, container_id, name).split()
        if key:
            return int(dict(zip(words[::2], words[1::2], strict=False)).get(key, 0))
        return int(words[0]) if words else 0

    def ran_out_of_memory(self, container_id: str) -> bool:
        events = "memory.events" if self._unified else "memory.oom_control"
        return self._counter("memory", container_id, events, "oom_kill") > 0

    def cpu_nanoseconds(self, container_id: str) -> int:
        if self._unified:
            return self._counter("cpuacct", container_id, "cpu.stat", "usage_usec") * 1000
        return self._counter("cpuacct", container_id, "cpuacct.usage")

    def working_set_bytes(self, container_id: str) -> int:
        usage, idle = (
            ("memory.current", "inactive_file") if self._unified else ("memory.usage_in_bytes", "total_inactive_file")
        )
        used = self._counter("memory", container_id, usage)
        return max(0, used - self._counter("memory", container_id, "memory.stat", idle))
