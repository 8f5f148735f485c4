"""Finds the pods of lower priority whose leaving would make room."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from kubette.api.objects import Object, dig, namespace_of
from kubette.api.selectors import Selector
from kubette.api.timestamps import parse_time
from kubette.control.cache import Cache
from kubette.scheduler.fitting import Fitting, Hopeless, Refusal
from kubette.scheduler.framework import Candidate, Rejection, rejection
from kubette.scheduler.nodes import NodeInfo
from kubette.scheduler.placement import NoNode, Profile, explain
from kubette.scheduler.pods import PodInfo

_ENOUGH_PLANS = 100
_NO_VICTIMS = rejection("No preemption victims found for incoming pod")
_NOT_HELPFUL = rejection("Preemption is not helpful for scheduling")
# Added to each victim's priority, so that more victims always cost more.
_PRIORITY_OFFSET = 2**31


class Plan(NamedTuple):
    node: NodeInfo
    victims: list[PodInfo]
    broken_budgets: int
    cost: tuple[float, ...]


class NoPlan(NamedTuple):
    why: str
    keeps_nomination: bool = False


class _Budget(NamedTuple):
    namespace: str
    selector: Selector
    allowed: int
    counted_already: Object


def _budget(obj: Object) -> _Budget:
    status = obj.get("status") or {}
    selector = Selector.of(dig(obj, "spec", "selector"))
    return _Budget(namespace_of(obj), selector, status.get("disruptionsAllowed", 0), status.get("disruptedPods") or {})


class Budgets:
    """The PodDisruptionBudgets."""

    def __init__(self, cache: Cache) -> None:
        self.version = 0
        self._by_namespace: dict[str, dict[str, _Budget]] = {}
        cache.observe(self._changed)

    def _changed(self, old: Object | None, new: Object | None) -> None:
        meta = (new or old or {})["metadata"]
        budgets = self._by_namespace.setdefault(meta["namespace"], {})
        if new:
            budgets[meta["name"]] = _budget(new)
        elif budgets.pop(meta["name"], None) and not budgets:
            del self._by_namespace[meta["namespace"]]
        self.version += 1

    def covering(self, pods: Iterable[PodInfo]) -> list[_Budget]:
        namespaces = {pod.namespace for pod in pods}
        return [budget for name in namespaces for budget in self._by_namespace.get(name, {}).values()]

    def in_order_of_reprieve(self, pods: Iterable[PodInfo]) -> tuple[list[PodInfo], set[PodInfo]]:
        """First those whose leaving would break a budget, which are the second result. Then the more important."""
        ordered = sorted(pods, key=lambda pod: (-pod.needs.priority, pod.started, pod.key))
        protected = set()
        for namespace, selector, allowed, counted_already in self.covering(ordered):
            near = (pod for pod in ordered if pod.namespace == namespace and pod.key.name not in counted_already)
            protected.update([pod for pod in near if selector.matches(pod.labels)][allowed:])
        return sorted(ordered, key=lambda pod: pod not in protected), protected


class Preemption:
    """For one pod, which must not count among the nominated ones."""

    def __init__(self, profile: Profile, pod: Candidate, budgets: Budgets) -> None:
        self._profile, self._cluster, self._pod, self._budgets = profile, profile.cluster, pod, budgets
        self._priority = pod.needs.priority
        self._needs_company = any(term.attracts for term in pod.needs.terms)
        """Otherwise a filter that lets it onto a node does so all the more with fewer pods there."""

    async def plan(self, failure: NoNode, nominee: str) -> Plan | NoPlan:
        cluster = self._cluster
        if self._pod.spec.get("preemptionPolicy") == "Never":
            return NoPlan("not eligible due to preemptionPolicy=Never.", keeps_nomination=True)
        awaited = cluster.nodes.get(nominee)
        there = awaited.pods.values() if awaited and failure.may_help(awaited) else ()
        if any(other.terminating and other.needs.priority < self._priority for other in there):
            return NoPlan("not eligible due to a terminating pod on the nominated node.", keeps_nomination=True)
        nodes = len(cluster.nodes)
        hopeful = sum(number for found, number in failure.rejections.items() if not found.final)
        rejections = Counter({_NOT_HELPFUL: nodes - hopeful})
        if not failure.ranking or not hopeful or not self._outranks(cluster.priorities):
            rejections[_NO_VICTIMS] = hopeful
            return NoPlan(explain(nodes, rejections))
        with cluster.pace.reserved():
            try:
                best = await self._best(filter(failure.may_help, failure.ranking.nodes), rejections)
            except Hopeless as error:
                return NoPlan(explain(nodes, {}, str(error)))
        return best or NoPlan(explain(nodes, rejections))

    def _outranks(self, priorities: Iterable[int]) -> bool:
        return min(priorities, default=self._priority) < self._priority

    async def _best(self, nodes: Iterable[NodeInfo], rejections: Counter[Rejection]) -> Plan | None:
        cluster, fitting = self._cluster, self._profile.fitting(self._pod)
        version = cluster.version
        plans: list[Plan] = []
        for node in nodes:
            if isinstance(outcome := self._outcome(fitting, node), Plan):
                plans.append(outcome)
                if len(plans) >= _ENOUGH_PLANS and not outcome.broken_budgets:
                    break
            else:
                rejections[outcome] += 1
            await cluster.pace.breathe()
        for plan in sorted(plans, key=lambda plan: plan.cost):
            # Pods may have come or gone while it waited.
            fresh = plan if version == cluster.version else self._outcome(fitting, plan.node)
            if isinstance(fresh, Plan):
                return fresh
            rejections[fresh] += 1
        return None

    def _outcome(self, fitting: Fitting, node: NodeInfo) -> Plan | Rejection:
        cluster = self._cluster
        cluster.pace.steps += 1
        if not self._outranks(node.priorities) or cluster.nodes.get(node.name) is not node:
            return _NO_VICTIMS
        ahead = cluster.nominees_ahead(node, self._priority)
        as_of, outcome = fitting.plans.get(node, (None, None))
        if as_of != (node.version, self._budgets.version):
            with cluster.supposing(ahead):
                outcome = self._try(node, node.account, fitting.filters.refusal)
            fitting.plans[node] = (node.version, self._budgets.version), outcome
        if isinstance(outcome, Refusal):
            return outcome.rejection
        self._pod.notes.clear()
        with cluster.supposing(ahead):
            if self._needs_company or self._wide_refusal(node):
                outcome = self._try(
                    node, cluster.account, lambda at: fitting.filters.refusal(at) or self._wide_refusal(at)
                )
        return outcome.rejection if isinstance(outcome, Refusal) else outcome or _NO_VICTIMS

    def _wide_refusal(self, node: NodeInfo) -> Refusal | None:
        self._cluster.pace.steps += 4
        return self._profile.wide_filters(self._pod).refusal(node)

    def _try(
        self, node: NodeInfo, account: Callable[[PodInfo, int], None], refusal: Callable[[NodeInfo], Refusal | None]
    ) -> Plan | Refusal | None:
        """Take all lower pods off the node, then put back as many as fit."""
        lower = [other for other in node.pods.values() if other.needs.priority < self._priority]
        self._cluster.pace.steps += len(lower) * (2 + len(self._budgets.covering(lower)) // 4)
        try:
            for other in lower:
                account(other, -1)
            if still := refusal(node):
                return still
            ordered, protected = self._budgets.in_order_of_reprieve(lower)
            for other in ordered:
                account(other, 1)
                if refusal(node):
                    account(other, -1)
            victims = [other for other in ordered if other.key not in node.pods]
        finally:
            for other in lower:
                if other.key not in node.pods:
                    account(other, 1)
        broken = len(protected.intersection(victims))
        return Plan(node, victims, broken, (broken, *_harm(victims))) if victims else None


def _harm(victims: Sequence[PodInfo]) -> tuple[float, ...]:
    highest = max(victim.needs.priority for victim in victims)
    total = sum(victim.needs.priority + _PRIORITY_OFFSET for victim in victims)
    earliest = min(parse_time(victim.started) for victim in victims if victim.needs.priority == highest)
    return (highest, total, len(victims), -earliest)
