"""Eviction thresholds: how little of something may be left."""

import re
from collections.abc import Mapping
from fractions import Fraction
from typing import NamedTuple

from kubette.api.quantity import parse_quantity
from kubette.api.timestamps import parse_duration

MEMORY, POD_MEMORY, DISK, PIDS = "memory.available", "allocatableMemory.available", "nodefs.available", "pid.available"
_FILE_SYSTEMS = ("nodefs", "imagefs", "containerfs")
RESOURCES = {
    MEMORY: "memory",
    POD_MEMORY: "memory",
    **{f"{name}.available": "ephemeral-storage" for name in _FILE_SYSTEMS},
    **{f"{name}.inodesFree": "inodes" for name in _FILE_SYSTEMS},
    PIDS: "pids",
}
"""What each signal measures."""
CONDITIONS = {
    "memory": "MemoryPressure",
    "ephemeral-storage": "DiskPressure",
    "inodes": "DiskPressure",
    "pids": "PIDPressure",
}


class Observation(NamedTuple):
    available: int
    capacity: int


def level(text: str, capacity: int) -> int:
    """The amount that a quantity or a percentage stands for. Raises ValueError."""
    if not text.endswith("%"):
        amount = parse_quantity(text).units
    elif re.fullmatch(r"[0-9]*\.?[0-9]+%", text) and (share := Fraction(text[:-1]) / 100) <= 1:
        # As upstream, 100% turns a threshold off.
        amount = int(capacity * share) if share < 1 else 0
    else:
        amount = -1
    if amount < 0:
        raise ValueError(f"{text} is out of range")
    return amount


class Threshold(NamedTuple):
    signal: str
    least: str
    grace: float = 0
    """How long it may be met before a pod is evicted. A hard threshold has none."""
    reclaim: str = "0"
    """How much more must be free before a shortage is over."""

    @property
    def resource(self) -> str:
        return RESOURCES[self.signal]

    def is_met(self, observed: Observation, *, reclaiming: bool) -> bool:
        least = level(self.least, observed.capacity)
        return bool(least) and observed.available < least + reclaiming * level(self.reclaim, observed.capacity)


def thresholds_of(
    hard: Mapping[str, str], soft: Mapping[str, str], grace: Mapping[str, str], reclaim: Mapping[str, str]
) -> list[Threshold]:
    """Memory comes first. Its hard threshold also holds for the part of it that is left to pods."""
    given = [Threshold(signal, least) for signal, least in hard.items()]
    given += [Threshold(signal, least, parse_duration(grace[signal])) for signal, least in soft.items()]
    given = [each._replace(reclaim=reclaim.get(each.signal, "0")) for each in given]
    given += [each._replace(signal=POD_MEMORY) for each in given if each.signal == MEMORY and not each.grace]
    return sorted(given, key=lambda each: (each.resource != "memory", each.grace))
