"""Works out how many evictions each PodDisruptionBudget allows."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, TypeAlias

import msgspec

from kubette.api.conditions import condition_of, set_condition
from kubette.api.ids import POD_DISRUPTION_BUDGETS, PODS, REPLICA_SETS
from kubette.api.objects import (
    Key,
    Object,
    controller_of,
    is_terminating,
    key_of,
    labels_of,
    namespace_of,
    put,
    uid_of,
)
from kubette.api.selectors import Selector
from kubette.api.status import ApiError, NotFound
from kubette.api.timestamps import parse_time
from kubette.base.clock import Instant
from kubette.control.derived import shared
from kubette.control.reconciler import Context, Reconciler
from kubette.control.triggers import Trigger, own
from kubette.controllers.targets import ByLabels, BySelector, read_scale
from kubette.controllers.workloads.pod_control import REST_PER_POD
from kubette.controllers.workloads.templates import scaled
from kubette.rules.pods import is_active, is_ready

# A pod that is still there this long after a disruption was announced counts as staying.
_PATIENCE = 120


Reference: TypeAlias = Mapping[str, Any]


class Member(msgspec.Struct, frozen=True, gc=False):
    name: str
    owner: Reference | None
    terminating: bool
    ready: bool


def _member(key: Key, pod: Object) -> Member:
    owner = controller_of(pod)
    return Member(key.name, owner and shared(owner), is_terminating(pod), is_ready(pod))


def _selector(budget: Object) -> Selector:
    return Selector.of(budget["spec"].get("selector"))


def needs_scale(spec: Object) -> bool:
    return "maxUnavailable" in spec or isinstance(spec.get("minAvailable"), str)


def pending_evictions(budget: Object, pods: Sequence[Member]) -> dict[str, str]:
    """Those that were granted, and that the pod does not show yet."""
    granted = budget["status"].get("disruptedPods", {})
    return {pod.name: granted[pod.name] for pod in pods if granted.get(pod.name) and not pod.terminating}


def status_of(
    budget: Object, pods: Sequence[Member], expected: int, leaving: Mapping[str, str], now: Instant
) -> Object:
    spec = budget["spec"]
    if "maxUnavailable" in spec:
        desired = max(expected - scaled(spec["maxUnavailable"], expected, round_up=True), 0)
    else:
        desired = scaled(spec.get("minAvailable", 0), expected, round_up=True)
    healthy = sum(pod.ready and not pod.terminating and pod.name not in leaving for pod in pods)
    allowed = max(healthy - desired, 0) if expected else 0
    status: Object = budget["status"] | {
        "observedGeneration": budget["metadata"]["generation"],
        "expectedPods": expected,
        "desiredHealthy": desired,
        "currentHealthy": healthy,
    }
    put(status, "disruptedPods", leaving)
    return _allowing(status, allowed, now, "SufficientPods" if allowed else "InsufficientPods")


def _allowing(status: Object, count: int, now: Instant, reason: str, message: str = "") -> Object:
    status = status | {"disruptionsAllowed": count}
    generation = status.get("observedGeneration", 0)
    set_condition(status, "DisruptionAllowed", count > 0, now, reason, message, observedGeneration=generation)
    return status | {"conditions": [{"message": ""} | each for each in status["conditions"]]}


class DisruptionBudgets(Reconciler):
    name = "disruption-controller"
    source = "controllermanager"

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._budgets, self._pods = self.informers[POD_DISRUPTION_BUDGETS], self.informers[PODS]
        self._replica_sets = self.informers[REPLICA_SETS]
        self._seekers, self._by_labels = BySelector(self._budgets, _selector), ByLabels(self._pods)
        self._members = self._pods.select(_member)
        self._stale_marks = StaleDisruptionMarks(context)

    def start(self) -> None:
        super().start()
        self._stale_marks.start()

    def triggers(self) -> Iterable[Trigger]:
        def matters(old: Object, new: Object) -> bool:
            key = key_of(new)
            return labels_of(old) != labels_of(new) or _member(key, old) != self._members[key]

        return own(POD_DISRUPTION_BUDGETS), Trigger(PODS, self._seekers.selecting, matters)

    async def reconcile(self, key: Key) -> Instant | None:
        if (budget := self._budgets.get(key)) is None:
            return None
        pods = [self._members[pod] for pod in self._by_labels.matching(key.namespace, self._seekers.selectors[key])]
        self.queue.rest(key, REST_PER_POD * len(pods))
        now = self.clock.now()
        if not pods:
            self.events.normal(budget, "NoPods", "No matching pods found")
        try:
            expected = await self._expected(budget, pods)
        except ApiError as error:
            failed = _allowing(budget["status"], 0, now, "SyncFailed", error.message)
            if failed != budget["status"]:
                why = f"Failed to calculate the number of expected pods: {error.message}"
                self.events.warning(budget, "CalculateExpectedPodCountFailed", why)
            await self.client.update_status(POD_DISRUPTION_BUDGETS, budget, failed)
            raise
        pending = pending_evictions(budget, pods)
        leaving = {name: since for name, since in pending.items() if parse_time(since) + _PATIENCE > now}
        await self.client.update_status(POD_DISRUPTION_BUDGETS, budget, status_of(budget, pods, expected, leaving, now))
        for name in pending:
            if name not in leaving and (pod := self._pods.get(Key(key.namespace, name))):
                self.events.warning(pod, "NotDeleted", f"Pod was expected by PDB {key} to be deleted but it wasn't")
        return parse_time(min(leaving.values())) + _PATIENCE if leaving else None

    async def _expected(self, budget: Object, pods: Sequence[Member]) -> int:
        if not needs_scale(budget["spec"]):
            return len(pods) if "minAvailable" in budget["spec"] else 0
        if not all(pod.owner for pod in pods):
            why = "Pods without a controller are selected, for which only an integer spec.minAvailable is exact"
            self.events.warning(budget, "UnmanagedPods", why)
        namespace = namespace_of(budget)
        owners = {pod.owner["uid"]: pod.owner for pod in pods if pod.owner}
        workloads = {top["uid"]: top for top in (self._workload(namespace, owner) for owner in owners.values())}
        return sum([await self._replicas(namespace, workload) for workload in workloads.values()])

    def _workload(self, namespace: str, owner: Reference) -> Reference:
        """The ReplicaSets of a Deployment count as that Deployment."""
        replica_set = self._replica_sets.get(Key(namespace, owner["name"]))
        above = controller_of(replica_set) if replica_set and uid_of(replica_set) == owner["uid"] else None
        return above if above and above["kind"] == "Deployment" else owner

    async def _replicas(self, namespace: str, workload: Reference) -> int:
        gone = f"{workload['kind']} {workload['name']} is gone, or does not implement the scale subresource"
        try:
            _, scale = await read_scale(self, namespace, workload)
        except NotFound:
            raise ApiError(gone) from None
        if uid_of(scale) != workload["uid"]:
            raise ApiError(gone)
        return int(scale["spec"].get("replicas", 0))


def _marked_since(pod: Object) -> Instant | None:
    mark = condition_of(pod, "DisruptionTarget")
    if not mark or mark["status"] != "True" or mark.get("reason") == "TerminationByKubelet" or not is_active(pod):
        return None
    return parse_time(mark.get("lastTransitionTime") or pod["metadata"]["creationTimestamp"])


class StaleDisruptionMarks(Reconciler):
    """Withdraws the DisruptionTarget condition of a pod whose deletion never came."""

    name = DisruptionBudgets.name

    def triggers(self) -> Iterable[Trigger]:
        def marked(pod: Object) -> Iterable[Key]:
            return () if _marked_since(pod) is None else (key_of(pod),)

        return (Trigger(PODS, marked),)

    async def reconcile(self, key: Key) -> Instant | None:
        pod, now = self.informers[PODS].get(key), self.clock.now()
        if pod is None or (since := _marked_since(pod)) is None:
            return None
        if since + _PATIENCE > now:
            return since + _PATIENCE
        status = dict(pod["status"])
        set_condition(status, "DisruptionTarget", False, now)
        await self.client.update_status(PODS, pod, status)
        return None
