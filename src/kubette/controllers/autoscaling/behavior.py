"""Damps what the metrics call for: stabilization windows, rate policies, and the autoscaler's bounds."""

from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

from kubette.api.objects import Object, dig
from kubette.base.clock import Instant

History: TypeAlias = Sequence[tuple[Instant, int]]

LONGEST_MEMORY = 3600
"""No window or period may be longer."""
_DOWN_WINDOW = 300


class Step(NamedTuple):
    replicas: int
    reason: str


def stabilized(spec: Object, current: int, wanted: int, recommendations: History, now: Instant) -> Step:
    """Moves only as far as every recommendation within the window agrees."""

    def recent(way: str, default: int) -> list[int]:
        window = dig(spec, "behavior", way, "stabilizationWindowSeconds", default=default)
        return [wanted, *(count for time, count in recommendations if time > now - window)]

    least, most = min(recent("scaleUp", 0)), max(recent("scaleDown", _DOWN_WINDOW))
    replicas = min(max(current, least), most) if "behavior" in spec else most
    if replicas == wanted:
        return Step(replicas, "ReadyForNewScale")
    return Step(replicas, "ScaleUpStabilized" if replicas < wanted else "ScaleDownStabilized")


def limited(spec: Object, current: int, wanted: int, changes: History, now: Instant) -> Step:
    ceiling, floor = max(2 * current, 4), 0
    if behavior := spec.get("behavior"):
        ceiling = current + _allowance(behavior["scaleUp"], 1, current, changes, now)
        floor = current - _allowance(behavior["scaleDown"], -1, current, changes, now)
    most, least = spec["maxReplicas"], spec["minReplicas"]
    if wanted > min(ceiling, most):
        return Step(ceiling, "ScaleUpLimit") if ceiling < most else Step(most, "TooManyReplicas")
    if wanted < max(floor, least):
        return Step(floor, "ScaleDownLimit") if floor > least else Step(least, "TooFewReplicas")
    return Step(wanted, "DesiredWithinRange")


def _allowance(rules: Object, sign: int, current: int, changes: History, now: Instant) -> int:
    """By how many replicas the policies still let the count move, up with a `sign` of 1 or down with -1."""

    def left(policy: Object) -> int:
        moved = sum(change for time, change in changes if time > now - policy["periodSeconds"])
        share = -(-(current - moved) * policy["value"] // 100)
        return int(policy["value"] if policy["type"] == "Pods" else share) - sign * moved

    if rules["selectPolicy"] == "Disabled":
        return 0
    choose = min if rules["selectPolicy"] == "Min" else max
    return max(choose(map(left, rules["policies"])), 0)
