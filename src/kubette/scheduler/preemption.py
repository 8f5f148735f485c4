"""Finds the pods of lower priority whose leaving would make room."""

from collections.abc import Sequence
from typing import NamedTuple

from kubette.api.objects import Object, dig
from kubette.api.selectors import Selector
from kubette.api.timestamps import parse_time
from kubette.scheduler.framework import Candidate, Rejection, rejection
from kubette.scheduler.placement import NoNode, Profile, explain
from kubette.scheduler.pods import PodInfo
from kubette.scheduler.state import NodeInfo

_ENOUGH_PLANS = 100
_NO_VICTIMS = rejection("No preemption victims found for incoming pod")
# Added to each victim's priority, so that more victims always cost more.
_PRIORITY_OFFSET = 2**31


class Plan(NamedTuple):
    node_name: str
    victims: list[PodInfo]
    broken_budgets: int

    def cost(self) -> tuple[float, ...]:
        highest = max(victim.priority for victim in self.victims)
        total = sum(victim.priority + _PRIORITY_OFFSET for victim in self.victims)
        earliest = min(parse_time(victim.started) for victim in self.victims if victim.priority == highest)
        return (self.broken_budgets, highest, total, len(self.victims), -earliest)


class NoPlan(NamedTuple):
    why: str
    keeps_nomination: bool = False


def plan_preemption(profile: Profile, pod: Candidate, failure: NoNode, budgets: Sequence[Object]) -> Plan | NoPlan:
    cluster = profile.cluster
    if pod.spec.get("preemptionPolicy") == "Never":
        return NoPlan("not eligible due to preemptionPolicy=Never.", keeps_nomination=True)
    nomination = cluster.nominated.get(pod.info.key)
    awaited = cluster.nodes.get(nomination.node_name) if nomination else None
    there = awaited.pods.values() if awaited and not failure.by_node[awaited.name].final else ()
    if any(other.terminating and other.priority < pod.info.priority for other in there):
        return NoPlan("not eligible due to a terminating pod on the nominated node.", keeps_nomination=True)
    plans: list[Plan] = []
    reasons: list[str] = []
    with profile.counting_nominated(pod.info):
        for node in cluster.nodes.values():
            if failure.by_node[node.name].final:
                reasons.append("Preemption is not helpful for scheduling")
            elif isinstance(outcome := _plan_for(profile, pod, node, budgets), Rejection):
                reasons += outcome.reasons
            elif len(plans := [*plans, outcome]) >= _ENOUGH_PLANS and not outcome.broken_budgets:
                break
    return min(plans, key=Plan.cost) if plans else NoPlan(explain(len(cluster.nodes), reasons))


def _plan_for(profile: Profile, pod: Candidate, node: NodeInfo, budgets: Sequence[Object]) -> Plan | Rejection:
    """Take all lower pods off the node, then put back as many as fit: protected and important ones first."""
    cluster = profile.cluster
    if min(node.priorities, default=pod.info.priority) >= pod.info.priority:
        return _NO_VICTIMS
    lower = [other for other in node.pods.values() if other.priority < pod.info.priority]
    lower.sort(key=lambda other: (-other.priority, other.started))
    protected = protected_by_budgets(lower, budgets)
    victims = []
    try:
        for other in lower:
            cluster.remove(other.key)
        if still := profile.rejects(pod, node):
            return still
        for other in sorted(lower, key=lambda other: other not in protected):
            cluster.place(other)
            if profile.rejects(pod, node):
                cluster.remove(other.key)
                victims.append(other)
    finally:
        for other in lower:
            cluster.place(other)
    return Plan(node.name, victims, len(protected.intersection(victims))) if victims else _NO_VICTIMS


def protected_by_budgets(pods: Sequence[PodInfo], budgets: Sequence[Object]) -> set[PodInfo]:
    """Those whose leaving would break a disruption budget, if they left in this order."""
    found = set()
    for budget in budgets:
        selector, namespace = Selector.of(budget["spec"].get("selector")), budget["metadata"]["namespace"]
        counted_already = dig(budget, "status", "disruptedPods", default={})
        covered = [
            pod
            for pod in pods
            if pod.key.namespace == namespace and selector.matches(pod.labels) and pod.key.name not in counted_already
        ]
        found.update(covered[dig(budget, "status", "disruptionsAllowed", default=0) :])
    return found
