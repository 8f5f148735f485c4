"""The DaemonSet controller."""

from collections.abc import Iterable, Mapping

from kubette.api.ids import DAEMON_SETS, NODES, PODS
from kubette.api.objects import Key, Object, is_terminating, key_of, labels_of, name_of, uid_of
from kubette.base.clock import Instant
from kubette.control.reconciler import Context, Reconciler
from kubette.control.triggers import Trigger, own
from kubette.controllers.workloads.daemon_set.placement import (
    by_daemon_and_node,
    eligible_nodes,
    new_pod,
    node_facts,
    target_node,
)
from kubette.controllers.workloads.daemon_set.plan import Plan
from kubette.controllers.workloads.ownership import Dependents
from kubette.controllers.workloads.pod_control import BURST, REST_PER_POD, PodControl
from kubette.controllers.workloads.pod_facts import PodFacts, next_available, pod_facts, state_changed
from kubette.controllers.workloads.revisions import REVISION_LABEL, Revisions
from kubette.controllers.workloads.templates import version_of

_LONGEST_BACK_OFF = 900.0


def _hash_of(revision: Object) -> str:
    return labels_of(revision).get(REVISION_LABEL, name_of(revision).rpartition("-")[2])


class _Survey:
    """Which nodes need looking at, for one generation of a DaemonSet."""

    def __init__(self, version: object, nodes: Iterable[str]) -> None:
        self.version = version
        self.touched = dict.fromkeys(nodes)
        """Those that have changed, or whose pods have, since the last run began."""
        self.open: dict[str, None] = {}
        self.served: set[str] = set()

    def take_in_changes(self) -> None:
        self.open |= self.touched
        self.served.difference_update(self.touched)
        self.touched = {}

    def close_nodes(self, plan: Plan, occupied: Iterable[str]) -> None:
        """Those that are served, or neither have nor want a pod, stay so until they are touched."""
        served = {node for node in self.open if plan.is_served(node)}
        self.served |= served
        self.open = {node: None for node in (*plan.eligible, *occupied) if node not in served}


class DaemonSets(Reconciler):
    name = "daemonset-controller"

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._sets = self.informers[DAEMON_SETS]
        self._nodes = self.informers[NODES].select(node_facts)
        self._pods = Dependents(self, DAEMON_SETS, "DaemonSet", PODS)
        self._facts = self._pods.cache.select(pod_facts)
        self._on_node = self._pods.cache.index(by_daemon_and_node)
        self._surveys: dict[Key, _Survey] = {}
        self._revisions = Revisions(self, DAEMON_SETS, "DaemonSet", REVISION_LABEL)
        self._control = PodControl(self.client, self.events)
        # By DaemonSet and node: when a failed pod was last replaced there, and how long the next one has to wait.
        self._back_offs: dict[Key, dict[str, tuple[Instant, float]]] = {}

    def triggers(self) -> Iterable[Trigger]:
        self._pods.cache.observe(self._pod_changed)
        self.informers[NODES].observe(self._node_changed)
        return own(DAEMON_SETS), self._revisions.trigger, self._pods.trigger(state_changed)

    def _pod_changed(self, *states: Object | None) -> None:
        for pod in states:
            for key, node in by_daemon_and_node(pod) if pod else ():
                if survey := self._surveys.get(key):
                    survey.touched[node] = None

    def _node_changed(self, old: Object | None, new: Object | None) -> None:
        node = key_of(new or old or {})
        if not (old and new and node_facts(node, old) == self._nodes[node]):
            for key, survey in self._surveys.items():
                survey.touched[node.name] = None
                self.queue.add(key)

    def _survey(self, daemon_set: Object, latest: str) -> _Survey:
        key, version = key_of(daemon_set), (version_of(daemon_set), latest)
        if key not in self._surveys or self._surveys[key].version != version:
            pods = self._pods.by_owner.keys(uid_of(daemon_set))
            occupied = (self._facts[pod].node or target_node(self._pods.cache[pod]) for pod in pods)
            self._surveys[key] = _Survey(version, (*(node.name for node in self._nodes), *occupied))
        self._surveys[key].take_in_changes()
        return self._surveys[key]

    async def reconcile(self, key: Key) -> Instant | None:
        if (daemon_set := self._sets.get(key)) is None or is_terminating(daemon_set):
            self._back_offs.pop(key, None)
            self._surveys.pop(key, None)
            return None
        history = await self._revisions.history(daemon_set)
        survey = self._survey(daemon_set, latest := _hash_of(history[-1]))
        self.queue.rest(key, REST_PER_POD * len(survey.open))
        places = {pod: node for node in survey.open for pod in self._on_node.keys((key, node))}
        claimed = await self._pods.claim(daemon_set, among=places)
        if not all(pod in places for pod in claimed):
            # It has adopted some, and runs again when the cache shows where they are.
            return None
        pods, now = [self._facts[pod] for pod in claimed], self.clock.now()
        nodes = {node: self._nodes[node] for name in survey.open if (node := Key("", name)) in self._nodes}
        eligible = eligible_nodes(daemon_set["spec"]["template"]["spec"], nodes)
        plan = Plan(daemon_set, eligible, self._by_node(pods, places), latest, now, len(survey.served))
        survey.close_nodes(plan, places.values())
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

    def _by_node(self, pods: Iterable[PodFacts], places: Mapping[Key, str]) -> dict[str, list[PodFacts]]:
        """Pods on nodes that are gone are left to the pod garbage collector."""
        found: dict[str, list[PodFacts]] = {}
        for pod in sorted(pods, key=lambda pod: (not pod.node, pod.created, pod.key)):
            if not (pod.finished and pod.terminating) and (not pod.node or Key("", pod.node) in self._nodes):
                found.setdefault(places[pod.key], []).append(pod)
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
