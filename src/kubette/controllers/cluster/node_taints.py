"""The taints that follow from a node's conditions, and how fast a zone's nodes may be emptied."""

from typing import NamedTuple

from kubette.api.conditions import condition_of, is_true
from kubette.api.objects import Object, dig, labels_of
from kubette.api.timestamps import format_time
from kubette.base.clock import Instant
from kubette.rules.taints import NOT_READY, UNREACHABLE, UNSCHEDULABLE, taints_of

_BY_CONDITION = {
    ("Ready", "False"): NOT_READY,
    ("Ready", "Unknown"): UNREACHABLE,
    ("MemoryPressure", "True"): "node.kubernetes.io/memory-pressure",
    ("DiskPressure", "True"): "node.kubernetes.io/disk-pressure",
    ("PIDPressure", "True"): "node.kubernetes.io/pid-pressure",
    ("NetworkUnavailable", "True"): "node.kubernetes.io/network-unavailable",
}
_MANAGED = {
    *((key, "NoSchedule") for key in (*_BY_CONDITION.values(), UNSCHEDULABLE)),
    *((key, "NoExecute") for key in (NOT_READY, UNREACHABLE)),
}
_LARGE_ZONE = 50


def wanted_taints(node: Object, now: Instant, *, evict: bool) -> list[Object]:
    conditions = [(each["type"], each["status"]) for each in dig(node, "status", "conditions", default=())]
    keys = [_BY_CONDITION[each] for each in conditions if each in _BY_CONDITION]
    wanted = [(key, "NoSchedule") for key in keys + [UNSCHEDULABLE] * node["spec"].get("unschedulable", False)]
    wanted += [(key, "NoExecute") for key in keys if evict and key in (NOT_READY, UNREACHABLE)]
    present = {(taint["key"], taint["effect"]): taint for taint in taints_of(node)}
    kept = [taint for identity, taint in present.items() if identity in wanted or identity not in _MANAGED]
    added = [identity for identity in wanted if identity not in present]
    return kept + [{"key": key, "effect": effect, "timeAdded": format_time(now)} for key, effect in added]


def is_being_emptied(node: Object) -> bool:
    return any(taint["key"] in (NOT_READY, UNREACHABLE) for taint in taints_of(node, "NoExecute"))


def zone_of(node: Object) -> str:
    return "/".join(labels_of(node).get(f"topology.kubernetes.io/{name}", "") for name in ("region", "zone"))


def by_health(node: Object) -> list[tuple[str | None, bool]]:
    """For `Cache.index`: ready and unready nodes, in each zone and (under None) in all."""
    if "node.kubernetes.io/exclude-disruption" in labels_of(node):
        return []
    return [(zone, is_true(node, "Ready")) for zone in (None, zone_of(node))]


def is_unready(node: Object) -> bool:
    """A node that has not reported yet is neither ready nor unready."""
    return condition_of(node, "Ready") is not None and not is_true(node, "Ready")


class ZoneHealth(NamedTuple):
    ready: int
    unready: int

    def eviction_interval(self) -> float | None:
        """Seconds between two nodes. When most of a zone fails, the fault is more likely ours: slow down or stop."""
        size = self.ready + self.unready
        if self.ready and self.unready > 2 and self.unready / size >= 0.55:
            return 100 if size > _LARGE_ZONE else None
        return 10
