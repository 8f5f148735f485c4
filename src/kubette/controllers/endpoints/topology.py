"""Hints for `topology-mode: Auto`: each zone gets a share of the endpoints that follows its share of the CPUs."""

from collections import Counter
from collections.abc import Iterable, Sequence

from kubette.api.conditions import is_true
from kubette.api.objects import Object, annotations_of, dig, labels_of
from kubette.api.quantity import parse_quantity

_ANNOTATIONS = ("service.kubernetes.io/topology-aware-hints", "service.kubernetes.io/topology-mode")
_CONTROL_PLANE = {"node-role.kubernetes.io/control-plane", "node-role.kubernetes.io/master"}
_MOST_LOAD_PERCENT = 120


def wants_automatic_hints(service: Object) -> bool:
    notes = annotations_of(service)
    return next((notes[name] for name in _ANNOTATIONS if name in notes), "") in ("Auto", "auto")


def zone_of(node: Object) -> str:
    return labels_of(node).get("topology.kubernetes.io/zone", "")


def capacity_of(node: Object) -> tuple[str, int] | None:
    """Its zone and millicores. None if it sends no traffic."""
    if not is_true(node, "Ready") or _CONTROL_PLANE & labels_of(node).keys():
        return None
    return zone_of(node), parse_quantity(dig(node, "status", "allocatable", "cpu", default="0")).millis


def zones_served(homes: Sequence[str], nodes: Iterable[tuple[str, int]]) -> list[str]:
    """For endpoints in these zones, the zone that each should serve. Empty if hints could overload one."""
    cpu: Counter[str] = Counter()
    for zone, millicores in nodes:
        if not zone or not millicores:
            return []
        cpu[zone] += millicores
    total, served = cpu.total(), list(homes)
    fewest = (-(-len(homes) * share * 100 // (total * _MOST_LOAD_PERCENT)) for share in cpu.values())
    if len(cpu) < 2 or not homes or not all(homes) or sum(fewest) > len(homes):
        return []
    positions = {zone: [index for index, home in enumerate(homes) if home == zone] for zone in sorted(cpu)}
    # In parts of an endpoint, of which `total` make one.
    surplus = {zone: len(found) * total - len(homes) * cpu[zone] for zone, found in positions.items()}
    while True:
        giver, taker = max(surplus, key=surplus.__getitem__), min(surplus, key=surplus.__getitem__)
        if surplus[giver] <= 0 or max(surplus[giver], -surplus[taker]) < total:
            return served
        served[index := positions[giver].pop()] = taker
        positions[taker].append(index)
        surplus[giver] -= total
        surplus[taker] += total
