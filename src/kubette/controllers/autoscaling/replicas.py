"""How many replicas a metric calls for. Amounts are in thousandths."""

import math
from collections.abc import Mapping, Sequence
from fractions import Fraction
from typing import NamedTuple

from kubette.api.conditions import condition_of
from kubette.api.objects import Object, dig, is_terminating, name_of
from kubette.api.quantity import parse_quantity
from kubette.api.timestamps import parse_time
from kubette.base.clock import Instant
from kubette.rules.containers import is_sidecar, lasting_containers
from kubette.rules.resources import requests_of

_CPU_WARM_UP, _FIRST_READINESS = 300, 30


class MetricError(Exception):
    """A metric cannot be had, or cannot be used."""


class Sample(NamedTuple):
    value: int
    since: Instant = math.inf
    """The start of the time that it covers."""


class Tolerance(NamedTuple):
    down: Fraction
    up: Fraction

    @classmethod
    def of(cls, spec: Object) -> "Tolerance":
        given = (dig(spec, "behavior", way, "tolerance", default="0.1") for way in ("scaleDown", "scaleUp"))
        return cls(*(Fraction(parse_quantity(text).nanos, 10**9) for text in given))

    def covers(self, ratio: Fraction) -> bool:
        return 1 - self.down <= ratio <= 1 + self.up


class Readings(NamedTuple):
    """By the names of pods."""

    values: Mapping[str, int]
    unready: Sequence[str] = ()
    missing: Sequence[str] = ()

    @classmethod
    def of(cls, pods: Sequence[Object], samples: Mapping[str, Sample], now: Instant, *, is_cpu: bool) -> "Readings":
        values, unready, missing = {}, [], []
        for pod in pods:
            name, phase = name_of(pod), pod["status"].get("phase")
            if is_terminating(pod) or phase == "Failed":
                continue
            if phase == "Pending" or (is_cpu and name in samples and _is_warming_up(pod, samples[name], now)):
                unready.append(name)
            elif name in samples:
                values[name] = samples[name].value
            else:
                missing.append(name)
        if not values:
            raise MetricError("did not receive metrics for targeted pods (pods might be unready)")
        return cls(values, unready, missing)

    @property
    def average(self) -> int:
        return sum(self.values.values()) // len(self.values)


def _is_warming_up(pod: Object, sample: Sample, now: Instant) -> bool:
    """The CPU that a pod burns to start says nothing about its load."""
    ready, start = condition_of(pod, "Ready"), pod["status"].get("startTime")
    if not (ready and start):
        return True
    started, changed = parse_time(start), parse_time(ready.get("lastTransitionTime") or start)
    if started + _CPU_WARM_UP > now:
        return ready["status"] == "False" or sample.since < changed
    return ready["status"] == "False" and started + _FIRST_READINESS > changed


def requested(pod: Object, resource: str, container: str) -> int:
    """By the container of that name, or without one by the whole pod."""
    spec = pod["spec"]
    if not container and resource in (whole := requests_of(spec)):
        return whole[resource].millis
    total = 0
    for each in lasting_containers(spec):
        if container in ("", each["name"]) and (each in spec["containers"] or is_sidecar(each)):
            if resource not in (requests := requests_of(each)):
                raise MetricError(f"missing request for {resource} in container {each['name']} of Pod {name_of(pod)}")
            total += requests[resource].millis
    return total


class Goal(NamedTuple):
    """An average over pods: of their values, or with `requests` of the percentage that they use."""

    target: int
    requests: Mapping[str, int] | None = None

    def level(self, values: Mapping[str, int]) -> int:
        if self.requests is None:
            return sum(values.values()) // len(values)
        if not (total := sum(self.requests[name] for name in values)):
            raise MetricError("the pods request none of the resource")
        return sum(values.values()) * 100 // total

    def busy(self, pod: str) -> int:
        return self.target if self.requests is None else self.requests[pod] * max(self.target, 100) // 100


def for_pods(readings: Readings, goal: Goal, current: int, tolerance: Tolerance) -> int:
    """Pods without a usable value are assumed to argue against the change."""
    ratio = Fraction(goal.level(readings.values), goal.target)
    assumed = {pod: goal.busy(pod) for pod in readings.missing} if ratio < 1 else {}
    if ratio > 1:
        assumed = dict.fromkeys((*readings.missing, *readings.unready), 0)
    values = {**readings.values, **assumed}
    cautious = Fraction(goal.level(values), goal.target)
    wanted = math.ceil(cautious * len(values))
    turned = (cautious - 1) * (ratio - 1) < 0 or (assumed and (cautious - 1) * (wanted - current) < 0)
    return current if turned or tolerance.covers(cautious) else wanted


def for_total(value: int, target: int, current: int, ready: int, tolerance: Tolerance) -> int:
    ratio = Fraction(value, target)
    if not current:
        return math.ceil(ratio)
    return current if tolerance.covers(ratio) else math.ceil(ratio * ready)


def for_share(value: int, target: int, running: int, tolerance: Tolerance) -> int:
    """For a value that the pods divide among them."""
    return running if running and tolerance.covers(Fraction(value, target * running)) else -(-value // target)
