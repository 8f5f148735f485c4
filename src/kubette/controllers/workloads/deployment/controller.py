"""The Deployment controller."""

from collections.abc import Iterable, Sequence

from kubette.api.ids import DEPLOYMENTS, PODS, REPLICA_SETS
from kubette.api.objects import Key, Object, annotations_of, is_terminating, key_of, name_of, uid_of
from kubette.api.status import AlreadyExists, ApiError
from kubette.base.clock import Instant
from kubette.control.reconciler import Context, Reconciler
from kubette.control.triggers import Trigger, by_controller, own, owned
from kubette.controllers.workloads.deployment import history, sizes
from kubette.controllers.workloads.deployment.sizes import Sizes, size
from kubette.controllers.workloads.deployment.status import Report
from kubette.controllers.workloads.ownership import Dependents
from kubette.controllers.workloads.pod_control import namespace_is_ending
from kubette.controllers.workloads.pod_facts import pod_facts
from kubette.rules.pods import is_finished


def _is_ending(_: Object, pod: Object) -> bool:
    return is_terminating(pod) and is_finished(pod)


class Deployments(Reconciler):
    name = "deployment-controller"
    width = 32

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._deployments = self.informers[DEPLOYMENTS]
        self._sets = Dependents(self, DEPLOYMENTS, "Deployment", REPLICA_SETS)
        self._pods = self.informers[PODS].index(by_controller)
        self._facts = self.informers[PODS].select(pod_facts)

    def triggers(self) -> Iterable[Trigger]:
        return own(DEPLOYMENTS), self._sets.trigger(), Trigger(PODS, self._waiting_for, _is_ending)

    def _waiting_for(self, pod: Object) -> Iterable[Key]:
        """The Deployment that may be waiting for this pod to end before it makes new ones."""
        if is_terminating(pod):
            for key in owned(PODS, "ReplicaSet").keys(pod):
                if (replica_set := self._sets.cache.get(key)) and not size(replica_set):
                    yield from owned(REPLICA_SETS, "Deployment").keys(replica_set)

    async def reconcile(self, key: Key) -> Instant | None:
        if (deployment := self._deployments.get(key)) is None:
            return None
        sets = history.by_age([self._sets.cache[key] for key in await self._sets.claim(deployment)])
        new = next((each for each in sets if history.is_current(deployment, each)), None)
        old = [each for each in sets if each is not new]
        report = Report(deployment, self.clock.now())
        if is_terminating(deployment):
            report.count(new, old)
            await self._publish(deployment, report, None)
            return None

        report.note_pause()
        if new:
            new = await self._refresh(deployment, new, old)
            report.note_found(new)
        paused = deployment["spec"].get("paused")
        if holding := paused or sizes.was_rescaled(deployment, sets):
            step = sizes.rescaled(deployment, new, old)
        elif not sizes.is_rolling(deployment) and any(map(self._still_runs, old)):
            step = {name_of(each): 0 for each in old if size(each)}
        elif new:
            step = sizes.rolling_step(deployment, new, old)
        else:
            new, step = await self._create(deployment, old, report), {}
        new = new and await self._resize(deployment, new, step)
        old = [await self._resize(deployment, each, step) for each in old]

        report.count(new, old)
        if not holding:
            report.judge_rollout(new, old)
        await self._publish(deployment, report, new)
        if paused or report.complete:
            for each in history.beyond_history_limit(deployment, old):
                await self.client.delete(REPLICA_SETS, key_of(each), uid=uid_of(each))
        return None if holding else report.deadline()

    def _still_runs(self, replica_set: Object) -> bool:
        pods = (self._facts[key] for key in self._pods.keys(uid_of(replica_set)))
        return not history.is_drained(replica_set) or not all(pod.finished for pod in pods)

    async def _create(self, deployment: Object, old: Sequence[Object], report: Report) -> Object | None:
        annotations = history.current_annotations(deployment, sizes.size_annotations(deployment), old)
        wanted = history.new_replica_set(deployment, sizes.grown(deployment, 0, old), annotations)
        try:
            new = await self.client.create(REPLICA_SETS, wanted)
        except AlreadyExists:
            holder = await self.client.get(REPLICA_SETS, key_of(wanted))
            if by_controller(holder) == (uid_of(deployment),) and history.is_current(deployment, holder):
                return holder
            report.status["collisionCount"] = report.status.get("collisionCount", 0) + 1
            await self._publish(deployment, report, None)
            raise
        except ApiError as error:
            if not namespace_is_ending(error):
                message = f'Failed to create new replica set "{name_of(wanted)}": {error}'
                self.events.warning(deployment, "ReplicaSetCreateError", message)
                report.note_progress(False, "ReplicaSetCreateError", message)
                await self._publish(deployment, report, None)
            raise
        self._announce(deployment, new, 0)
        report.note_progress(True, "NewReplicaSetCreated", f'Created new replica set "{name_of(new)}"', renew=True)
        return new

    async def _refresh(self, deployment: Object, new: Object, old: Sequence[Object]) -> Object:
        annotations = history.current_annotations(deployment, dict(annotations_of(new)), old)
        return await self._amend(new, annotations, "minReadySeconds", deployment["spec"].get("minReadySeconds", 0))

    async def _resize(self, deployment: Object, replica_set: Object, step: Sizes) -> Object:
        if (replicas := step.get(name_of(replica_set))) is None:
            return replica_set
        resized = await self._amend(replica_set, sizes.size_annotations(deployment), "replicas", replicas)
        self._announce(deployment, resized, size(replica_set))
        return resized

    async def _amend(self, replica_set: Object, annotations: Object, field: str, value: int) -> Object:
        if annotations.items() <= annotations_of(replica_set).items() and replica_set["spec"].get(field, 0) == value:
            return replica_set
        # A patch, since an update would keep colliding with the status that the ReplicaSet's controller writes.
        patch = {"metadata": {"uid": uid_of(replica_set), "annotations": annotations}, "spec": {field: value}}
        return await self.client.patch(REPLICA_SETS, key_of(replica_set), patch)

    def _announce(self, deployment: Object, replica_set: Object, before: int) -> None:
        if (after := size(replica_set)) != before:
            change = f"{'up' if after > before else 'down'} replica set {name_of(replica_set)}"
            self.events.normal(deployment, "ScalingReplicaSet", f"Scaled {change} from {before} to {after}")

    async def _publish(self, deployment: Object, report: Report, new: Object | None) -> None:
        """The revision goes along with the status, where it does not raise the generation."""
        updated = deployment | {"status": report.status}
        if new:
            annotations = {**annotations_of(deployment), history.REVISION: str(history.revision_of(new))}
            updated["metadata"] = deployment["metadata"] | {"annotations": annotations}
        if updated != deployment:
            await self.client.update(DEPLOYMENTS, updated, "status")
