"""The DaemonSet controller."""

from collections.abc import Iterable

from kubette.api.ids import DAEMON_SETS, NODES, PODS
from kubette.api.objects import Key, Object, is_terminating, labels_of, name_of
from kubette.base.clock import Instant
from kubette.control.reconciler import Context, Reconciler
from kubette.control.triggers import Trigger, own
from kubette.controllers.workloads.daemon_set.placement import eligible_nodes, new_pod, node_facts, target_node
from kubette.controllers.workloads.daemon_set.plan import Plan
from kubette.controllers.workloads.ownership import Dependents
from kubette.controllers.workloads.pod_control import BURST, REST_PER_POD, PodControl
from kubette.controllers.workloads.pod_facts import PodFacts, next_available, pod_facts, state_changed
from kubette.controllers.workloads.revisions import REVISION_LABEL, Revisions

_LONGEST_BACK_OFF = 900.0


def _hash_of(revision: Object) -> str:
    return labels_of(revision).get(REVISION_LABEL, name_of(revision).rpartition("-")[2])


class DaemonSets(Reconciler):
    name = "daemonset-controller"

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._sets = self.informers[DAEMON_SETS]
        self._nodes = self.informers[NODES].view(node_facts)
        self._pods = Dependents(self, DAEMON_SETS, "DaemonSet", PODS)
        self._facts = self._pods.cache.select(pod_facts)
        self._revisions = Revisions(self, DAEMON_SETS, "DaemonSet", REVISION_LABEL)
        self._control = PodControl(self.client, self.events)
        # By DaemonSet and node: when a failed pod was last replaced there, and how long the next one has to wait.
        self._back_offs: dict[Key, dict[str, tuple[Instant, float]]] = {}

    def triggers(self) -> Iterable[Trigger]:
        return (
            own(DAEMON_SETS),
            self._revisions.trigger,
            self._pods.trigger(state_changed),
            Trigger(NODES, lambda _: self._sets, lambda old, new: node_facts(old) != node_facts(new)),
        )

    async def reconcile(self, key: Key) -> Instant | None:
        if (daemon_set := self._sets.get(key)) is None or is_terminating(daemon_set):
            self._back_offs.pop(key, None)
            return None
        history = await self._revisions.history(daemon_set)
        pods = [self._facts[each] for each in await self._pods.claim(daemon_set)]
        self.queue.rest(key, REST_PER_POD * (len(self._nodes) + len(pods)))
        eligible, now = eligible_nodes(daemon_set["spec"]["template"]["spec"], self._nodes), self.clock.now()
        plan = Plan(daemon_set, eligible, self._by_node(pods), _hash_of(history[-1]), now)
        step, (finished, retry_at) = plan.next_step(), self._due_for_replacement(key, plan)
        try:
            await self._control.delete(daemon_set, [pod.key for pod in step.delete + finished])
            await self._control.create(
                daemon_set, [new_pod(daemon_set, plan.latest, node) for node in step.create[:BURST]]
            )
        finally:
            await self.client.update_status(DAEMON_SETS, daemon_set, plan.status())
        hashes = {pod.labels.get(REVISION_LABEL) for pod in pods}
        await self._revisions.prune(
            daemon_set, history, {name_of(each) for each in history if _hash_of(each) in hashes}
        )
        available_at = next_available(pods, daemon_set["spec"].get("minReadySeconds", 0), now)
        return min((time for time in (available_at, retry_at) if time is not None), default=None)

    def _by_node(self, pods: Iterable[PodFacts]) -> dict[str, list[PodFacts]]:
        """Pods on nodes that are gone are left to the pod garbage collector."""
        found: dict[str, list[PodFacts]] = {}
        for pod in sorted(pods, key=lambda pod: (not pod.node, pod.created, pod.key)):
            if not (pod.finished and pod.terminating) and (not pod.node or Key("", pod.node) in self._nodes):
                found.setdefault(pod.node or target_node(self._pods.cache[pod.key]), []).append(pod)
        return found

    def _due_for_replacement(self, key: Key, plan: Plan) -> tuple[list[PodFacts], Instant | None]:
        """Finished pods to delete now, and when the next is due. A node that rejects each pod is tried ever less."""
        recent = self._back_offs.get(key, {}).items()
        waits = self._back_offs[key] = {
            node: wait for node, wait in recent if plan.now - wait[0] < 2 * _LONGEST_BACK_OFF
        }
        due, later = [], []
        for node in plan.eligible:
            for pod in (pod for pod in plan.pods.get(node, ()) if pod.finished):
                last, delay = waits.get(node, (plan.now, 0.0))
                if plan.now < last + delay:
                    later.append(last + delay)
                    continue
                waits[node] = plan.now, min(2 * delay or 1.0, _LONGEST_BACK_OFF)
                record = self.events.warning if pod.phase == "Failed" else self.events.normal
                message = f"Found {pod.phase.lower()} daemon pod {pod.key} on node {node}, will try to kill it"
                record(plan.daemon_set, f"{pod.phase}DaemonPod", message)
                due.append(pod)
        return due, min(later, default=None)
