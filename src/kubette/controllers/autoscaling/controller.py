"""Sets the scale of an autoscaler's target by its metrics."""

from collections.abc import Iterable

from kubette.api.conditions import set_condition
from kubette.api.ids import HORIZONTAL_POD_AUTOSCALERS, PODS, ResourceId
from kubette.api.objects import Key, Object, key_of, labels_of, namespace_of, put, uid_of
from kubette.api.selectors import Selector, parse_label_selector
from kubette.api.status import ApiError, Conflict
from kubette.api.timestamps import format_time
from kubette.base.clock import Instant
from kubette.control.reconciler import Context, Reconciler
from kubette.control.triggers import Trigger, own
from kubette.controllers.autoscaling.behavior import LONGEST_MEMORY, limited, stabilized
from kubette.controllers.autoscaling.metric_apis import MetricApis
from kubette.controllers.autoscaling.proposals import Proposal, Proposer, metric_status
from kubette.controllers.autoscaling.replicas import MetricError, Tolerance
from kubette.controllers.targets import ByLabels, read_scale

_PERIOD = 15
_MESSAGES = {
    "SucceededGetScale": "the HPA controller was able to get the target's current scale",
    "ScalingDisabled": "scaling is disabled since the replica count of the target is zero",
    "ReadyForNewScale": "recommended size matches current size",
    "ScaleUpStabilized": (
        "recent recommendations were lower than current one, applying the lowest recent recommendation"
    ),
    "ScaleDownStabilized": (
        "recent recommendations were higher than current one, applying the highest recent recommendation"
    ),
    "DesiredWithinRange": "the desired count is within the acceptable range",
    "ScaleUpLimit": "the desired replica count is increasing faster than the maximum scale rate",
    "ScaleDownLimit": "the desired replica count is decreasing faster than the maximum scale rate",
    "TooManyReplicas": "the desired replica count is more than the maximum replica count",
    "TooFewReplicas": "the desired replica count is less than the minimum replica count",
}


class _Memory:
    """What is kept of one autoscaler between rounds. After a restart its windows begin anew."""

    def __init__(self, uid: str) -> None:
        self.uid = uid
        self.recommendations: list[tuple[Instant, int]] = []
        self.changes: list[tuple[Instant, int]] = []
        self.warnings: list[tuple[str, str]] = []

    def forget_before(self, time: Instant) -> None:
        self.recommendations = [each for each in self.recommendations if each[0] >= time]
        self.changes = [each for each in self.changes if each[0] >= time]


class _Round:
    """What one look at an autoscaler has found so far."""

    def __init__(self, autoscaler: Object, memory: _Memory, now: Instant) -> None:
        self.autoscaler, self.spec, self.memory, self.now = autoscaler, autoscaler["spec"], memory, now
        self.status: Object = dict(autoscaler["status"])
        self.warnings: list[tuple[str, str]] = []
        self._conditions: dict[str, tuple[bool, str, str]] = {}

    def note(self, condition: str, state: bool, reason: str, message: str = "") -> None:
        self._conditions[condition] = state, reason, message or _MESSAGES[reason]

    def fail(self, condition: str, reason: str, message: str) -> None:
        self.note(condition, False, reason, message)
        self.warnings.append((reason, message))

    def final_status(self) -> Object:
        for condition, (state, reason, message) in self._conditions.items():
            set_condition(self.status, condition, state, self.now, reason, message)
        return self.status


class Autoscalers(Reconciler):
    name = "horizontal-pod-autoscaler-controller"
    source = "horizontal-pod-autoscaler"

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._autoscalers, self._pods = self.informers[HORIZONTAL_POD_AUTOSCALERS], self.informers[PODS]
        self._by_labels = ByLabels(self._pods)
        self._memories: dict[Key, _Memory] = {}
        self._selectors: dict[str, dict[Key, Selector]] = {}

    def triggers(self) -> Iterable[Trigger]:
        return (own(HORIZONTAL_POD_AUTOSCALERS, lambda old, new: old["spec"] != new["spec"]),)

    async def reconcile(self, key: Key) -> Instant | None:
        if (autoscaler := self._autoscalers.get(key)) is None:
            self._memories.pop(key, None)
            self._selectors.get(key.namespace, {}).pop(key, None)
            if not self._selectors.get(key.namespace):
                self._selectors.pop(key.namespace, None)
            return None
        if key not in self._memories or self._memories[key].uid != uid_of(autoscaler):
            self._memories[key] = _Memory(uid_of(autoscaler))
        memory, now = self._memories[key], self.clock.now()
        memory.forget_before(now - LONGEST_MEMORY)
        await self._look(this := _Round(autoscaler, memory, now))
        # A fault that lasts is told once, so that nothing is written while nothing changes.
        for warning in this.warnings:
            if warning not in memory.warnings:
                self.events.warning(autoscaler, *warning)
        memory.warnings = this.warnings
        await self.client.update_status(HORIZONTAL_POD_AUTOSCALERS, autoscaler, this.final_status())
        return now + _PERIOD

    async def _look(self, this: _Round) -> None:
        try:
            resource, scale = await read_scale(self, namespace_of(this.autoscaler), this.spec["scaleTargetRef"])
        except ApiError as error:
            why = f"the HPA controller was unable to get the target's current scale: {error.message}"
            this.fail("AbleToScale", "FailedGetScale", why)
            return
        this.note("AbleToScale", True, "SucceededGetScale")
        current = scale["spec"].get("replicas", 0)
        put(this.status, "currentReplicas", current)
        this.status["currentMetrics"] = None
        if not this.memory.recommendations:
            this.memory.recommendations.append((this.now, current))
        if (decision := await self._decide(this, scale, current)) is None:
            return
        wanted, why = decision
        if wanted == current or await self._rescale(this, resource, scale, wanted, why):
            this.status["desiredReplicas"] = wanted

    async def _decide(self, this: _Round, scale: Object, current: int) -> tuple[int, str] | None:
        """The replicas to have, and why."""
        spec, memory = this.spec, this.memory
        if not current and spec["minReplicas"]:
            this.note("ScalingActive", False, "ScalingDisabled")
            return 0, ""
        if current > spec["maxReplicas"]:
            return spec["maxReplicas"], "Current number of replicas above Spec.MaxReplicas"
        if current < spec["minReplicas"]:
            return spec["minReplicas"], "Current number of replicas below Spec.MinReplicas"
        pods = self._pods_of(this, scale)
        if pods is None or (best := await self._highest(this, scale, pods, current)) is None:
            return None
        steady = stabilized(spec, current, best.replicas, memory.recommendations, this.now)
        memory.recommendations.append((this.now, best.replicas))
        this.note("AbleToScale", True, steady.reason)
        step = limited(spec, current, steady.replicas, memory.changes, this.now)
        this.note("ScalingLimited", step.replicas != steady.replicas, step.reason)
        return step.replicas, f"{best.basis} above target" if step.replicas > current else "All metrics below target"

    def _pods_of(self, this: _Round, scale: Object) -> list[Object] | None:
        key = key_of(this.autoscaler)
        try:
            selector = parse_label_selector(scale["status"].get("selector", ""))
            if not selector.requirements:
                raise ValueError("it is missing")
        except ValueError as error:
            this.fail("ScalingActive", "InvalidSelector", f"the HPA target's scale has no usable selector: {error}")
            return None
        self._selectors.setdefault(key.namespace, {})[key] = selector
        pods = [self._pods[pod] for pod in self._by_labels.matching(key.namespace, selector)]
        if len(claims := self._claimants(key.namespace, pods)) > 1:
            why = f"pods by selector {selector} are controlled by multiple HPAs: [{' '.join(map(str, claims))}]"
            this.fail("ScalingActive", "AmbiguousSelector", why)
            return None
        return pods

    def _claimants(self, namespace: str, pods: list[Object]) -> list[Key]:
        """The autoscalers whose targets select any of these pods."""
        label_sets = {tuple(labels_of(pod).items()): labels_of(pod) for pod in pods}.values()
        selectors = self._selectors[namespace].items()
        return sorted(key for key, selector in selectors if any(map(selector.matches, label_sets)))

    async def _highest(self, this: _Round, scale: Object, pods: list[Object], current: int) -> Proposal | None:
        apis = MetricApis(self.client, self.discovery, namespace_of(this.autoscaler))
        proposer = Proposer(apis, scale, pods, Tolerance.of(this.spec), this.now)
        proposals, statuses, failures = [], [], []
        for metric in this.spec["metrics"]:
            try:
                proposals.append(await proposer.propose(metric))
                statuses.append(metric_status(metric, proposals[-1]))
            except MetricError as error:
                statuses.append({"type": ""})
                failures.append((f"FailedGet{metric['type']}Metric", str(error)))
        this.status["currentMetrics"] = statuses
        this.warnings += failures
        best = max(proposals, key=lambda proposal: proposal.replicas, default=None)
        # The metric that is lacking might be the one that needs the replicas.
        if best is None or (failures and best.replicas < current):
            reason, why = failures[0]
            this.note("ScalingActive", False, reason, f"the HPA was unable to compute the replica count: {why}")
            summary = f"invalid metrics ({len(failures)} invalid out of {len(statuses)}), first error is: {why}"
            this.warnings.append(("FailedComputeMetricsReplicas", summary))
            return None
        found = f"the HPA was able to successfully calculate a replica count from {best.basis}"
        this.note("ScalingActive", True, "ValidMetricFound", found)
        return best

    async def _rescale(self, this: _Round, resource: ResourceId, scale: Object, wanted: int, why: str) -> bool:
        try:
            await self.client.update(resource, scale | {"spec": {"replicas": wanted}}, "scale")
        except Conflict:
            raise
        except ApiError as error:
            failed = f"the HPA controller was unable to update the target scale: {error.message}"
            this.note("AbleToScale", False, "FailedUpdateScale", failed)
            this.warnings.append(("FailedRescale", f"New size: {wanted}; reason: {why}; error: {error.message}"))
            return False
        this.memory.changes.append((this.now, wanted - scale["spec"].get("replicas", 0)))
        this.status["lastScaleTime"] = format_time(this.now)
        done = f"the HPA controller was able to update the target scale to {wanted}"
        this.note("AbleToScale", True, "SucceededRescale", done)
        self.events.normal(this.autoscaler, "SuccessfulRescale", f"New size: {wanted}; reason: {why}")
        return True
