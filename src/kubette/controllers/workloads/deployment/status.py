"""A Deployment's status: its counts, and the conditions that `kubectl rollout status` reads."""

from collections.abc import Sequence

from kubette.api.conditions import condition_of, find_condition, remove_condition, set_condition
from kubette.api.objects import Object, dig, name_of, put
from kubette.api.timestamps import format_time, parse_time
from kubette.base.clock import Instant
from kubette.controllers.workloads.deployment.sizes import min_available, size
from kubette.controllers.workloads.replica_set import REPLICA_FAILURE

PROGRESSING = "Progressing"
_COMPLETE, _TIMED_OUT, _PAUSED = "NewReplicaSetAvailable", "ProgressDeadlineExceeded", "DeploymentPaused"
_NO_DEADLINE = 2**31 - 1


class Report:
    """The status that one run builds up."""

    def __init__(self, deployment: Object, now: Instant) -> None:
        self._deployment, self._now = deployment, now
        self.status: Object = dict(deployment["status"])
        self._has_deadline = deployment["spec"]["progressDeadlineSeconds"] != _NO_DEADLINE

    @property
    def _progress_reason(self) -> str | None:
        reason: str | None = dig(find_condition(self.status, PROGRESSING), "reason")
        return reason

    @property
    def complete(self) -> bool:
        counts = (self.status.get(name, 0) for name in ("replicas", "updatedReplicas", "availableReplicas"))
        return set(counts) == {size(self._deployment)}

    def note_pause(self) -> None:
        """Resuming starts the deadline afresh."""
        if self._progress_reason == _TIMED_OUT:
            return
        if self._deployment["spec"].get("paused"):
            self.note_progress(None, _PAUSED, "Deployment is paused")
        elif self._progress_reason == _PAUSED:
            self.note_progress(None, "DeploymentResumed", "Deployment is resumed")

    def note_found(self, new: Object) -> None:
        if not find_condition(self.status, PROGRESSING):
            self.note_progress(True, "FoundNewReplicaSet", f'Found new replica set "{name_of(new)}"')

    def note_progress(self, state: bool | None, reason: str, message: str, *, renew: bool = False) -> None:
        if self._has_deadline:
            self._set(PROGRESSING, state, reason, message, renew)

    def count(self, new: Object | None, old: Sequence[Object]) -> None:
        status, sets = self.status, [*old, new] if new else old
        status["observedGeneration"] = self._deployment["metadata"]["generation"]
        for name in ("replicas", "readyReplicas", "availableReplicas"):
            put(status, name, sum(each["status"].get(name, 0) for each in sets))
        if any("terminatingReplicas" in each["status"] for each in sets):
            status["terminatingReplicas"] = sum(each["status"].get("terminatingReplicas", 0) for each in sets)
        put(status, "updatedReplicas", dig(new, "status", "replicas"))
        available = status.get("availableReplicas", 0)
        put(status, "unavailableReplicas", max(sum(map(size, sets)) - available, 0))
        if available >= min_available(self._deployment):
            self._set("Available", True, "MinimumReplicasAvailable", "Deployment has minimum availability.")
        else:
            self._set(
                "Available", False, "MinimumReplicasUnavailable", "Deployment does not have minimum availability."
            )

    def judge_rollout(self, new: Object | None, old: Sequence[Object]) -> None:
        """After `count`: whether the rollout is done, moving or stuck."""
        subject = f'ReplicaSet "{name_of(new)}"' if new else f'Deployment "{name_of(self._deployment)}"'
        if not self._has_deadline:
            remove_condition(self.status, PROGRESSING)
        elif self.complete:
            self.note_progress(True, _COMPLETE, f"{subject} has successfully progressed.")
        elif self._progress_reason == _COMPLETE and not _outdated(self.status):
            pass  # Pods that fail or are added once a rollout is over do not start another.
        elif self._advanced():
            self.note_progress(True, "ReplicaSetUpdated", f"{subject} is progressing.", renew=True)
        elif (deadline := self.deadline()) is not None and deadline <= self._now:
            self.note_progress(False, _TIMED_OUT, f"{subject} has timed out progressing.")
        failures = (condition_of(each, REPLICA_FAILURE) for each in (new, *old) if each)
        if failure := next(filter(None, failures), None):
            self._set(REPLICA_FAILURE, True, failure.get("reason", ""), failure.get("message", ""))
        else:
            remove_condition(self.status, REPLICA_FAILURE)

    def deadline(self) -> Instant | None:
        """When the rollout counts as stuck, unless it moves."""
        since = dig(find_condition(self.status, PROGRESSING), "lastUpdateTime")
        if not since or self._progress_reason in (_COMPLETE, _TIMED_OUT):
            return None
        seconds: int = self._deployment["spec"]["progressDeadlineSeconds"]
        return parse_time(since) + seconds

    def _advanced(self) -> bool:
        before, after = self._deployment["status"], self.status
        rising = ("updatedReplicas", "readyReplicas", "availableReplicas")
        return _outdated(after) < _outdated(before) or any(after.get(name, 0) > before.get(name, 0) for name in rising)

    def _set(self, kind: str, state: bool | None, reason: str, message: str, renew: bool = False) -> None:
        if not renew and dig(find_condition(self.status, kind), "reason") == reason:
            return
        set_condition(self.status, kind, state, self._now, reason, message, lastUpdateTime=format_time(self._now))
        # As upstream has it, the condition that changed last comes last.
        self.status["conditions"].sort(key=lambda condition: condition["type"] == kind)


def _outdated(status: Object) -> int:
    count: int = status.get("replicas", 0) - status.get("updatedReplicas", 0)
    return count
