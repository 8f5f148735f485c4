"""Keeps the wanted number of pods for a ReplicaSet or a ReplicationController."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import ClassVar

from kubette.api.conditions import find_condition, remove_condition, set_condition
from kubette.api.ids import PODS, REPLICA_SETS, REPLICATION_CONTROLLERS, ResourceId
from kubette.api.objects import Key, Object, controller_of, dig, is_terminating, put, uid_of
from kubette.api.status import ApiError
from kubette.base.clock import Instant
from kubette.control.reconciler import Context, Reconciler
from kubette.control.triggers import Trigger, by_controller, own
from kubette.controllers.workloads.ownership import Dependents
from kubette.controllers.workloads.pod_control import BURST, REST_PER_POD, PodControl, pod_from_template
from kubette.controllers.workloads.pod_facts import PodFacts, deletion_order, next_available, pod_facts, state_changed

REPLICA_FAILURE = "ReplicaFailure"
COUNTS_TERMINATING = "DeploymentReplicaSetTerminatingReplicas"


def status_of(replica_set: Object, active: Sequence[PodFacts], now: Instant) -> Object:
    spec = replica_set["spec"]
    labels, min_ready = dig(spec, "template", "metadata", "labels", default={}).items(), spec.get("minReadySeconds", 0)
    ready = [pod for pod in active if pod.ready]
    status: Object = replica_set["status"] | {"replicas": len(active)}
    status["observedGeneration"] = replica_set["metadata"]["generation"]
    put(status, "fullyLabeledReplicas", sum(labels <= pod.labels.items() for pod in active))
    put(status, "readyReplicas", len(ready))
    put(status, "availableReplicas", sum(pod.available(min_ready, now) for pod in ready) if min_ready else len(ready))
    return status


class ReplicaSets(Reconciler):
    name = "replicaset-controller"
    width = 32
    resource: ClassVar[ResourceId] = REPLICA_SETS
    kind: ClassVar[str] = "ReplicaSet"

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._sets = self.informers[self.resource]
        self._siblings = self._sets.index(by_controller)
        self._pods = Dependents(self, self.resource, self.kind, PODS)
        self._facts = self._pods.cache.select(pod_facts)
        self._control = PodControl(self.client, self.events)

    def triggers(self) -> Iterable[Trigger]:
        return own(self.resource), self._pods.trigger(state_changed)

    async def reconcile(self, key: Key) -> Instant | None:
        if (replica_set := self._sets.get(key)) is None:
            return None
        pods = [self._facts[each] for each in await self._pods.claim(replica_set)]
        self.queue.rest(key, REST_PER_POD * len(pods))
        active, now = [pod for pod in pods if pod.active], self.clock.now()
        status = status_of(replica_set, active, now)
        if COUNTS_TERMINATING in self.gates and self.resource == REPLICA_SETS:
            status["terminatingReplicas"] = sum(pod.terminating and not pod.finished for pod in pods)
        missing = 0 if is_terminating(replica_set) else replica_set["spec"]["replicas"] - len(active)
        try:
            if missing > 0:
                pod = pod_from_template(replica_set, replica_set["spec"]["template"])
                await self._control.create(replica_set, [pod] * min(missing, BURST))
            elif missing < 0:
                doomed = deletion_order(active, self._crowding(replica_set), now)[:-missing]
                await self._control.delete(replica_set, [pod.key for pod in doomed])
        except ApiError as error:
            if not find_condition(status, REPLICA_FAILURE):
                reason = "FailedCreate" if missing > 0 else "FailedDelete"
                set_condition(status, REPLICA_FAILURE, True, now, reason, error.message)
            await self.client.update_status(self.resource, replica_set, status)
            raise
        remove_condition(status, REPLICA_FAILURE)
        await self.client.update_status(self.resource, replica_set, status)
        return next_available(active, replica_set["spec"].get("minReadySeconds", 0), now)

    def _crowding(self, replica_set: Object) -> Counter[str]:
        """How many pods of the same Deployment each node has."""
        owner = controller_of(replica_set)
        related = self._siblings.objects(owner["uid"]) if owner else ()
        pods = (self._facts[key] for each in related for key in self._pods.by_owner.keys(uid_of(each)))
        return Counter(pod.node for pod in pods if pod.active)


class ReplicationControllers(ReplicaSets):
    name = "replicationcontroller-controller"
    resource = REPLICATION_CONTROLLERS
    kind = "ReplicationController"

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self.events.source = "replication-controller"
