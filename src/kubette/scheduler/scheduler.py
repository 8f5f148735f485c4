"""Binds each pending pod to a node. One that fits nowhere waits until something happens that may help it."""

import asyncio
import random
from collections.abc import Iterable, Sequence
from contextlib import suppress
from copy import copy
from functools import partial

from kubette.api.conditions import set_condition
from kubette.api.ids import NAMESPACES, NODES, POD_DISRUPTION_BUDGETS, PODS, ResourceId
from kubette.api.objects import Key, Object, dig, is_terminating, key_of, labels_of, name_of, put, uid_of
from kubette.api.status import NotFound
from kubette.control.events import Recorder
from kubette.control.reconciler import Context, Reconciler
from kubette.control.triggers import Trigger
from kubette.rules.node_features import declared_by
from kubette.rules.pods import is_finished
from kubette.scheduler.configuration import DEFAULT_SCHEDULER, build_profiles
from kubette.scheduler.framework import (
    POD_LEFT,
    POD_PLACED,
    Candidate,
    ClaimPlugin,
    Happening,
    Plugin,
    SchedulingError,
    Unschedulable,
)
from kubette.scheduler.pace import SECONDS_A_STEP
from kubette.scheduler.placement import NoNode, Profile, explain
from kubette.scheduler.pods import PodInfo, held_resources
from kubette.scheduler.preemption import Budgets, Plan, Preemption
from kubette.scheduler.resizes import ResizePreemption
from kubette.scheduler.state import ClusterState
from kubette.scheduler.waiting import Waiting

_OVERTAKEN = "what a pod awaits has happened during its try"
_STEPS_A_POD = 40
"""What a try costs besides its looks at nodes, with the write that follows."""


class Scheduler(Reconciler):
    name = DEFAULT_SCHEDULER
    # Pods are decided one at a time. Their bindings overlap, and so share commits.
    width = 128

    def __init__(self, context: Context, configuration: Object, chance: random.Random) -> None:
        super().__init__(context)
        self._pods, self._budgets = self.informers[PODS], Budgets(self.informers[POD_DISRUPTION_BUDGETS])
        self._waiting = Waiting(self.clock, self.tasks, self._wake)
        self._cluster = ClusterState(self.informers[NAMESPACES].view(labels_of), self._waiting.happened)
        self._profiles = build_profiles(configuration, context, self._cluster)
        self._recorders = {
            name: Recorder(name, self.client, self.clock, self.tasks, context.ledger) for name in self._profiles
        }
        self._chance = chance
        self._assumed: dict[Key, Sequence[ClaimPlugin]] = {}
        """Pods that are counted on a node before the cache shows them bound, with who has reserved for them."""
        self._priorities: dict[Key, int] = {}
        """Of the pending pods."""
        self.queue.rank = lambda key: -self._priorities.get(key, 0)
        self._resizes = "InPlacePodVerticalScalingSchedulerPreemption" in context.gates and ResizePreemption(
            context, self._cluster, self._profiles, self._budgets, self._preempt
        )

    def start(self) -> None:
        super().start()
        if self._resizes:
            self._resizes.start()

    def triggers(self) -> Iterable[Trigger]:
        self.informers[NODES].observe(self._node_changed)
        self.informers[NAMESPACES].observe(self._namespace_changed)
        self._pods.maintain(self._pod_changed)
        plugins = [plugin for profile in self._profiles.values() for plugin in profile.filters]
        for cause in dict.fromkeys(cause for plugin in plugins for cause in plugin.retry_on):
            if isinstance(cause, ResourceId):
                self.informers[cause].observe(partial(self._cause_changed, cause))
        return ()

    def _wake(self, keys: list[Key]) -> None:
        for key in sorted(keys, key=self.queue.rank):
            self.queue.add(key)

    def _cause_changed(self, resource: ResourceId, old: Object | None, new: Object | None) -> None:
        self._waiting.happened(resource)
        self._waiting.happened((resource, key_of(new or old or {})))

    def _namespace_changed(self, old: Object | None, new: Object | None) -> None:
        if not old or not new or labels_of(old) != labels_of(new):
            self._cluster.tallies.namespaces_changed()

    def _node_changed(self, old: Object | None, new: Object | None) -> None:
        may_help = _node_traits(old) != _node_traits(new)
        if may_help or dig(old, "status", "images") != dig(new, "status", "images"):
            self._cluster.set_node(name_of(new or old or {}), new)
        if may_help:
            self._waiting.happened(NODES)

    def _pod_changed(self, key: Key, old: Object | None, new: Object | None) -> None:
        if old and new and uid_of(old) != uid_of(new):
            self._pod_changed(key, old, None)
        elif old and new and _pod_traits(old) == _pod_traits(new):
            return
        is_pending = bool(new and _is_pending(new))
        if is_pending and key in self._assumed:
            self.queue.add(key)
            return
        self._waiting.remove(key)
        self._release(key)
        self._priorities.pop(key, None)
        cluster = self._cluster
        was, nomination = cluster.placed.get(key), cluster.withdraw(key)
        if new and new["spec"].get("nodeName") and not is_finished(new):
            pod = PodInfo(key, new)
            if was and was.counts_like(pod):
                was = None
            else:
                cluster.place(pod)
            self._waiting.happened(POD_PLACED)
        else:
            cluster.remove(key)
        if new and is_pending:
            if nominee := new["status"].get("nominatedNodeName"):
                cluster.nominate(_on(PodInfo(key, new), nominee))
            if self._profile_of(new):
                self._priorities[key] = new["spec"].get("priority", 0)
                self.queue.add(key)
        if was or nomination:
            self._waiting.happened(POD_LEFT)

    def _profile_of(self, pod: Object) -> Profile | None:
        """None if the pod is another scheduler's, or is gated."""
        profile = self._profiles.get(pod["spec"].get("schedulerName"))
        return None if profile and profile.heeds_gates and pod["spec"].get("schedulingGates") else profile

    async def reconcile(self, key: Key) -> None:
        await self._cluster.pace.until_free()
        obj = self._pods.get(key)
        if not obj or not _is_pending(obj) or not (profile := self._profile_of(obj)):
            return
        pod = Candidate(key, obj)
        if key in self._assumed or await self._assume(profile, pod):
            self._waiting.remove(key)
            try:
                await self._bind(pod, self._cluster.placed[key].node_name)
            except Exception:
                self._unassume(key)
                raise

    async def _assume(self, profile: Profile, pod: Candidate) -> bool:
        """Count the pod on the best node, or let it wait."""
        cluster, key, plugins = self._cluster, pod.info.key, profile.claim_plugins if pod.has_claims else ()
        for plugin in plugins:
            if plugin.holds_back(pod):
                self._waiting.add(key, plugin.awaits(pod))
                return False
        started = cluster.pace.steps
        cluster.pace.steps += _STEPS_A_POD
        # It does not stand in its own way.
        nominee = nomination.node_name if (nomination := cluster.withdraw(key)) else ""
        try:
            if isinstance(choice := profile.choose(pod, nominee), NoNode):
                await self._fail(profile, pod, choice, nominee, started)
                return False
        except SchedulingError as error:
            self._renominate(pod.info, nominee, "")
            self._waiting.add(key, _awaited(pod, profile.filters))
            await self._report(pod, str(error), "", "SchedulerError")
            return False
        node = choice.pick(self._chance)
        pod.info.node_name = node.name
        cluster.place(pod.info)
        self._assumed[key] = plugins
        self._renominate(pod.info, nominee, "")
        for plugin in plugins:
            plugin.reserve(pod, node)
        return True

    async def _bind(self, pod: Candidate, node_name: str) -> None:
        key = pod.info.key
        for plugin in self._assumed[key]:
            # Before the plugin runs, so that nothing that happens meanwhile is missed.
            self._waiting.add(key, plugin.awaits(pod))
            try:
                if not await plugin.prepare_binding(pod, node_name):
                    return
            except Unschedulable as error:
                self._unassume(key)
                await self._report(pod, f'running PreBind plugin "{plugin.name}": {error}', "")
                self.queue.add(key)
                return
            self._waiting.remove(key)
        # The other pods in progress are decided first. Decisions in a row, then bindings, are about a tenth faster.
        await asyncio.sleep(0)
        target = {"kind": "Node", "name": node_name}
        await self.client.act(
            PODS, key, "binding", {"metadata": {"name": key.name, "uid": uid_of(pod.obj)}, "target": target}
        )
        self._recorder(pod).normal(pod.obj, "Scheduled", f"Successfully assigned {key} to {node_name}")

    async def _fail(self, profile: Profile, pod: Candidate, failure: NoNode, earlier: str, started: int) -> None:
        cluster, key, awaited = self._cluster, pod.info.key, _awaited(pod, failure.plugins)
        nodes, nominee, victims = len(cluster.nodes), earlier, []
        message = (
            explain(nodes, failure.rejections, failure.overall) if nodes else "no nodes available to schedule pods"
        )
        if nodes and profile.preempts:
            with self._waiting.noting() as meanwhile:
                plan = await Preemption(profile, pod, self._budgets).plan(failure, earlier)
            if not meanwhile.isdisjoint(awaited):
                awaited.append(_OVERTAKEN)
            if not _is_same(pod.obj, self._pods.get(key)):
                # It changed or went while the plan was made, and that has been seen to.
                self._waiting.happened(POD_LEFT)
                return
            if isinstance(plan, Plan):
                nominee, victims = plan.node.name, [self._pods[victim.key] for victim in plan.victims]
            else:
                nominee, message = earlier if plan.keeps_nomination else "", f"{message} preemption: {plan.why}"
        self._renominate(pod.info, earlier, nominee)
        seconds = (cluster.pace.steps - started) * SECONDS_A_STEP
        self._waiting.add(key, awaited, profile.kind_of(pod), seconds)
        self._waiting.happened(_OVERTAKEN)
        await self._report(pod, message, nominee)
        for plugin in () if victims else failure.plugins:
            if isinstance(plugin, ClaimPlugin):
                await plugin.give_way(pod, failure.rejections.keys())
        for victim in victims:
            await self._preempt(pod, victim)

    async def _report(self, pod: Candidate, message: str, nominee: str, reason: str = "Unschedulable") -> None:
        status = dict(pod.obj["status"])
        unscheduled = {"lastProbeTime": None, "observedGeneration": pod.obj["metadata"].get("generation")}
        set_condition(status, "PodScheduled", False, self.clock.now(), reason, message, **unscheduled)
        put(status, "nominatedNodeName", nominee)
        await self.client.update_status(PODS, pod.obj, status)
        self._recorder(pod).warning(pod.obj, "FailedScheduling", message)

    async def _preempt(self, pod: Candidate, victim: Object) -> None:
        if not (obj := self._pods.get(key := key_of(victim))) or uid_of(obj) != uid_of(victim):
            return
        status = dict(obj["status"])
        message = f"{pod.spec['schedulerName']}: preempting to accommodate a higher priority pod"
        set_condition(status, "DisruptionTarget", True, self.clock.now(), "PreemptionByScheduler", message)
        with suppress(NotFound):
            await self.client.update_status(PODS, obj, status)
            await self.client.delete(PODS, key, uid=uid_of(obj))
            message = f"Preempted by pod {uid_of(pod.obj)} on node {obj['spec']['nodeName']}"
            self._recorder(pod).normal(obj, "Preempted", message)

    def _recorder(self, pod: Candidate) -> Recorder:
        return self._recorders[pod.spec["schedulerName"]]

    def _renominate(self, pod: PodInfo, earlier: str, node_name: str) -> None:
        if node_name:
            self._cluster.nominate(_on(pod, node_name))
        if earlier and earlier != node_name:
            # Others may have been waiting for the room that was kept for it.
            self._waiting.happened(POD_LEFT)

    def _release(self, key: Key) -> None:
        for plugin in self._assumed.pop(key, ()):
            plugin.release(self._cluster.placed[key])

    def _unassume(self, key: Key) -> None:
        self._waiting.remove(key)
        if key in self._assumed:
            self._release(key)
            self._cluster.remove(key)
            self._waiting.happened(POD_LEFT)


def _on(pod: PodInfo, node_name: str) -> PodInfo:
    placed = copy(pod)
    placed.node_name = node_name
    return placed


def _awaited(pod: Candidate, plugins: Iterable[Plugin]) -> list[Happening]:
    return [NODES, *(cause for plugin in plugins for cause in plugin.awaits(pod))]


def _is_pending(pod: Object) -> bool:
    return not pod["spec"].get("nodeName") and not is_terminating(pod) and not is_finished(pod)


def _is_same(pod: Object, now: Object | None) -> bool:
    return now is pod or (now is not None and uid_of(now) == uid_of(pod) and _pod_traits(now) == _pod_traits(pod))


def _pod_traits(pod: Object) -> object:
    """All that scheduling reads of a pod."""
    meta, claims = pod["metadata"], pod["status"].get("resourceClaimStatuses")
    return (pod["spec"], meta.get("labels"), "deletionTimestamp" in meta, is_finished(pod), held_resources(pod), claims)


def _node_traits(node: Object | None) -> object:
    """All that filters read of a node."""
    return node and (labels_of(node), node["spec"], dig(node, "status", "allocatable"), declared_by(node))
