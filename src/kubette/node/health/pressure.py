"""From a series of observations to the node's conditions, and to the thresholds that call for action."""

from collections.abc import Mapping, Sequence

from kubette.base.clock import Instant
from kubette.node.health.thresholds import CONDITIONS, Observation, Threshold


class Pressure:
    def __init__(self, thresholds: Sequence[Threshold], transition: float) -> None:
        """A condition stays for `transition` seconds after its last threshold has cleared."""
        self.thresholds, self._transition = thresholds, transition
        self.conditions: list[str] = []
        self.due: list[Threshold] = []
        """Those that have been met for all of their grace period."""
        self._met_since: dict[Threshold, Instant] = {}
        self._ends: dict[str, Instant] = {}

    def observe(self, observed: Mapping[str, Observation], now: Instant) -> None:
        met = [
            each
            for each in self.thresholds
            if each.signal in observed and each.is_met(observed[each.signal], reclaiming=each in self.due)
        ]
        present = {CONDITIONS[each.resource] for each in met}
        self._met_since = {each: self._met_since.get(each, now) for each in met}
        self.due = [each for each, since in self._met_since.items() if now >= since + each.grace]
        ends = {kind: self._ends.get(kind, now + self._transition) for kind in self.conditions if kind not in present}
        self._ends = {kind: end for kind, end in ends.items() if now < end}
        self.conditions = sorted({*present, *self._ends})

    @property
    def changes_at(self) -> Instant | None:
        """When something happens even if the observations stay as they are."""
        waiting = (since + each.grace for each, since in self._met_since.items() if each not in self.due)
        return min([*waiting, *self._ends.values()], default=None)
