"""Binds each pending pod to a node. One that fits nowhere waits until something happens that may help it."""

import random
from collections.abc import Iterable
from contextlib import suppress
from copy import copy

from kubette.api.conditions import set_condition
from kubette.api.ids import NAMESPACES, NODES, POD_DISRUPTION_BUDGETS, PODS, ResourceId
from kubette.api.objects import Key, Object, dig, is_terminating, key_of, labels_of, put, uid_of
from kubette.api.status import NotFound
from kubette.control.events import Recorder
from kubette.control.reconciler import Context, Reconciler
from kubette.control.triggers import Trigger
from kubette.rules.node_features import declared_by
from kubette.rules.pods import is_finished, node_name_of
from kubette.rules.resources import pod_requests
from kubette.scheduler.configuration import DEFAULT_SCHEDULER, build_profiles
from kubette.scheduler.framework import POD_LEFT, POD_PLACED, Candidate, Happening, SchedulingError, Unschedulable
from kubette.scheduler.placement import NoNode, Profile, explain
from kubette.scheduler.pods import PodInfo
from kubette.scheduler.preemption import Plan, plan_preemption
from kubette.scheduler.resizes import ResizePreemption
from kubette.scheduler.state import ClusterState


class Scheduler(Reconciler):
    name = DEFAULT_SCHEDULER
    # A node is chosen without a pause, so only the bindings overlap.
    width = 32

    def __init__(self, context: Context, configuration: Object, chance: random.Random) -> None:
        super().__init__(context)
        self._pods, self._budgets = self.informers[PODS], self.informers[POD_DISRUPTION_BUDGETS]
        self._cluster = ClusterState(self.informers[NAMESPACES], self._happened)
        self._profiles = build_profiles(configuration, context, self._cluster)
        self._recorders = {
            name: Recorder(name, self.client, self.clock, self.tasks, context.ledger) for name in self._profiles
        }
        self._chance = chance
        self._assumed: dict[Key, Profile] = {}
        """Pods that are counted on a node before the cache shows them bound."""
        self._waiting: dict[Happening, dict[Key, None]] = {}
        self._awaited: dict[Key, set[Happening]] = {}
        self.queue.rank = lambda key: -dig(self._pods.get(key), "spec", "priority", default=0)
        self._resizes = "InPlacePodVerticalScalingSchedulerPreemption" in context.gates and ResizePreemption(
            context, self._cluster, self._profiles, self._preempt
        )

    def start(self) -> None:
        super().start()
        if self._resizes:
            self._resizes.start()

    def triggers(self) -> Iterable[Trigger]:
        self.informers[NODES].observe(self._node_changed)
        self._pods.observe(self._pod_changed)
        plugins = [plugin for profile in self._profiles.values() for plugin in profile.filters]
        causes = dict.fromkeys([NAMESPACES, *(cause for plugin in plugins for cause in plugin.retry_on)])
        return [self._retry_trigger(cause) for cause in causes if not isinstance(cause, str)]

    def _retry_trigger(self, resource: ResourceId) -> Trigger:
        def keys(obj: Object) -> Iterable[Key]:
            if resource == NAMESPACES:
                self._cluster.namespaces_changed()
            return self._woken_by(resource, (resource, key_of(obj)))

        return Trigger(resource, keys)

    def _woken_by(self, *happenings: Happening) -> list[Key]:
        return sorted((key for each in happenings for key in self._waiting.pop(each, {})), key=self.queue.rank)

    def _happened(self, happening: Happening) -> None:
        for key in self._woken_by(happening):
            self.queue.add(key)

    def _node_changed(self, old: Object | None, new: Object | None) -> None:
        self._cluster.node_changed(old, new)
        if _node_traits(old) != _node_traits(new):
            self._happened(NODES)

    def _pod_changed(self, old: Object | None, new: Object | None) -> None:
        if old and new and _pod_traits(old) == _pod_traits(new):
            return
        key = key_of(new or old or {})
        if old and new and uid_of(old) == uid_of(new) and key in self._assumed and _is_pending(new):
            self.queue.add(key)
            return
        self._stop_waiting(key)
        self._release(key)
        was, nomination = self._cluster.remove(key), self._cluster.nominated.pop(key, None)
        if new and _is_pending(new):
            self._nominate(PodInfo(new), dig(new, "status", "nominatedNodeName", default=""))
            self.queue.add(key)
        elif new and node_name_of(new) and not is_finished(new):
            self._cluster.place(PodInfo(new))
            self._happened(POD_PLACED)
        # Taking up the room that it was assumed to take frees nothing.
        if nomination or (was and not (old and new and not node_name_of(old) and node_name_of(new) == was.node_name)):
            self._happened(POD_LEFT)

    async def reconcile(self, key: Key) -> None:
        obj = self._pods.get(key)
        profile = self._profiles.get(dig(obj, "spec", "schedulerName"))
        if (
            not obj
            or not profile
            or not _is_pending(obj)
            or (profile.heeds_gates and obj["spec"].get("schedulingGates"))
        ):
            return
        self._stop_waiting(key)
        pod = Candidate(obj, PodInfo(obj))
        if key not in self._assumed:
            if unready := next((plugin for plugin in profile.filters if plugin.holds_back(pod)), None):
                self._wait_for(key, unready.awaits(pod))
                return
            try:
                if isinstance(node := profile.choose(pod, self._chance), NoNode):
                    await self._fail(profile, pod, node)
                    return
            except SchedulingError as error:
                self._wait_for(key, [NODES, *(cause for plugin in profile.filters for cause in plugin.awaits(pod))])
                await self._report(pod, str(error), "", "SchedulerError")
                return
            self._cluster.place(_on(pod.info, node.name))
            self._nominate(pod.info, "")
            self._assumed[key] = profile
            for plugin in profile.filters:
                plugin.reserve(pod, node)
        try:
            await self._bind(profile, pod, self._cluster.placed[key].node_name)
        except Exception:
            self._unassume(key)
            raise

    async def _bind(self, profile: Profile, pod: Candidate, node_name: str) -> None:
        key = pod.info.key
        for plugin in profile.filters:
            # Before the plugin runs, so that nothing that happens meanwhile is missed.
            self._wait_for(key, plugin.awaits(pod))
            try:
                if not await plugin.prepare_binding(pod, node_name):
                    return
            except Unschedulable as error:
                self._unassume(key)
                await self._report(pod, f'running PreBind plugin "{plugin.name}": {error}', "")
                self.queue.add(key)
                return
            self._stop_waiting(key)
        binding = {"metadata": {"name": key.name, "uid": pod.info.uid}, "target": {"kind": "Node", "name": node_name}}
        await self.client.act(PODS, key, "binding", binding)
        self._recorder(pod).normal(pod.obj, "Scheduled", f"Successfully assigned {key} to {node_name}")

    async def _fail(self, profile: Profile, pod: Candidate, failure: NoNode) -> None:
        key, nodes = pod.info.key, len(self._cluster.nodes)
        reasons = [reason for found in failure.by_node.values() for reason in found.reasons]
        message = explain(nodes, reasons, failure.overall) if nodes else "no nodes available to schedule pods"
        nominee, victims = dig(pod.obj, "status", "nominatedNodeName", default=""), []
        if nodes and profile.preempts:
            plan = plan_preemption(profile, pod, failure, self._budgets.all())
            if isinstance(plan, Plan):
                nominee, victims = plan.node_name, plan.victims
            else:
                nominee, message = nominee if plan.keeps_nomination else "", f"{message} preemption: {plan.why}"
        self._nominate(pod.info, nominee)
        self._wait_for(key, [NODES, *(cause for plugin in failure.plugins for cause in plugin.awaits(pod))])
        await self._report(pod, message, nominee)
        for plugin in () if victims else failure.plugins:
            await plugin.give_way(pod, set(failure.by_node.values()))
        for victim in victims:
            with suppress(NotFound):
                await self._preempt(pod, victim)

    async def _report(self, pod: Candidate, message: str, nominee: str, reason: str = "Unschedulable") -> None:
        status = dict(pod.obj["status"])
        unscheduled = {"lastProbeTime": None, "observedGeneration": pod.obj["metadata"].get("generation")}
        set_condition(status, "PodScheduled", False, self.clock.now(), reason, message, **unscheduled)
        put(status, "nominatedNodeName", nominee)
        await self.client.update_status(PODS, pod.obj, status)
        self._recorder(pod).warning(pod.obj, "FailedScheduling", message)

    async def _preempt(self, pod: Candidate, victim: PodInfo) -> None:
        if not (obj := self._pods.get(victim.key)) or uid_of(obj) != victim.uid:
            return
        status, message = (
            dict(obj["status"]),
            f"{pod.spec['schedulerName']}: preempting to accommodate a higher priority pod",
        )
        set_condition(status, "DisruptionTarget", True, self.clock.now(), "PreemptionByScheduler", message)
        await self.client.update_status(PODS, obj, status)
        await self.client.delete(PODS, victim.key, uid=victim.uid)
        self._recorder(pod).normal(obj, "Preempted", f"Preempted by pod {pod.info.uid} on node {victim.node_name}")

    def _recorder(self, pod: Candidate) -> Recorder:
        return self._recorders[pod.spec["schedulerName"]]

    def _nominate(self, pod: PodInfo, node_name: str) -> None:
        earlier = self._cluster.nominated.pop(pod.key, None)
        if node_name:
            self._cluster.nominated[pod.key] = _on(pod, node_name)
        if earlier and earlier.node_name != node_name:
            # Others may have been waiting for the room that was kept for it.
            self._happened(POD_LEFT)

    def _wait_for(self, key: Key, happenings: Iterable[Happening]) -> None:
        for happening in happenings:
            self._waiting.setdefault(happening, {})[key] = None
            self._awaited.setdefault(key, set()).add(happening)

    def _stop_waiting(self, key: Key) -> None:
        for happening in self._awaited.pop(key, ()):
            keys = self._waiting.get(happening, {})
            keys.pop(key, None)
            if not keys:
                self._waiting.pop(happening, None)

    def _release(self, key: Key) -> None:
        if profile := self._assumed.pop(key, None):
            for plugin in profile.filters:
                plugin.release(self._cluster.placed[key])

    def _unassume(self, key: Key) -> None:
        self._stop_waiting(key)
        if key in self._assumed:
            self._release(key)
            self._cluster.remove(key)
            self._happened(POD_LEFT)


def _on(pod: PodInfo, node_name: str) -> PodInfo:
    placed = copy(pod)
    placed.node_name = node_name
    return placed


def _is_pending(pod: Object) -> bool:
    return not node_name_of(pod) and not is_terminating(pod) and not is_finished(pod)


def _pod_traits(pod: Object) -> object:
    """All that scheduling reads of a pod."""
    # Only a pod whose spec was changed can hold more than it asks for.
    held = pod["metadata"].get("generation", 1) > 1 and pod_requests(pod, with_status=True)
    claims = dig(pod, "status", "resourceClaimStatuses")
    return (uid_of(pod), pod["spec"], labels_of(pod), is_terminating(pod), is_finished(pod), held, claims)


def _node_traits(node: Object | None) -> object:
    return node and (labels_of(node), node["spec"], dig(node, "status", "allocatable"), declared_by(node))
