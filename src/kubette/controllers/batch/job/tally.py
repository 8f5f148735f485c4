"""Counts a Job's pods, each exactly once, and tells from that how the Job ends.

A pod that has ended is first listed in `status.uncountedTerminatedPods`, then loses its finalizer, and only then
moves to a counter. So a crash between any two writes neither loses it nor counts it twice.
"""

from collections.abc import Sequence
from typing import NamedTuple

from kubette.api.conditions import find_condition
from kubette.api.objects import Object, dig, is_terminating, put
from kubette.api.timestamps import parse_time
from kubette.base.clock import Instant
from kubette.controllers.batch.job.pods import JobPod
from kubette.controllers.batch.job.policies import has_failed, met_success_rule, ruling_on
from kubette.controllers.workloads.pod_control import BURST
from kubette.rules.jobs import Indexes, is_indexed

SUCCESS, FAILURE = "SuccessCriteriaMet", "FailureTarget"


class Outcome(NamedTuple):
    condition: str
    reason: str
    message: str


class Tally:
    def __init__(self, job: Object, pods: Sequence[JobPod]) -> None:
        self.job, self.pods, self._spec, status = job, pods, job["spec"], job["status"]
        self.active = [pod for pod in pods if pod.facts.active]
        self.terminating = [pod for pod in pods if pod.terminating]
        self._tracked = [pod for pod in pods if pod.tracked]
        self._listed = {
            kind: dig(status, "uncountedTerminatedPods", kind, default=[]) for kind in ("succeeded", "failed")
        }
        listed = {uid for uids in self._listed.values() for uid in uids}
        self._unlisted = [pod for pod in self._tracked if pod.facts.uid not in listed and self.belongs(pod)]
        self.ended = [pod for pod in self._unlisted if pod.succeeded or has_failed(job, pod)]
        """The pods whose end the status does not show yet."""
        self._failures = [pod for pod in self.ended if not pod.succeeded]

        self.completed, self.failed_indexes = self._indexes() if is_indexed(job) else (Indexes(), Indexes())
        self.succeeded: int = len(self.completed)
        if not is_indexed(job):
            new = len(self.ended) - len(self._failures)
            self.succeeded = status.get("succeeded", 0) + len(self._listed["succeeded"]) + new
        new = sum(map(self._counts_as_failure, self._failures))
        self.failed: int = status.get("failed", 0) + len(self._listed["failed"]) + new
        self.to_retry = self._last_failures() if "backoffLimitPerIndex" in self._spec else {}
        """By index. Such a pod is kept until its successor exists, which takes over its count of failures."""

    def belongs(self, pod: JobPod) -> bool:
        index = pod.attempt.number
        return not is_indexed(self.job) or (index is not None and index < self._spec["completions"])

    def _counts_as_failure(self, pod: JobPod) -> bool:
        return ruling_on(self.job, pod).action != "Ignore"

    def _indexes(self) -> tuple[Indexes, Indexes]:
        completed, failed = (
            Indexes.read(self.job["status"].get(name), self._spec["completions"])
            for name in ("completedIndexes", "failedIndexes")
        )
        successes = (pod.attempt.number or 0 for pod in self.ended if pod.succeeded)
        completed |= Indexes.of(index for index in successes if index not in failed)
        exhausted = (pod.attempt.number or 0 for pod in self._failures if self._fails_its_index(pod))
        return completed, failed | Indexes.of(index for index in exhausted if index not in completed)

    def _fails_its_index(self, pod: JobPod) -> bool:
        limit, action = self._spec.get("backoffLimitPerIndex"), ruling_on(self.job, pod).action
        return limit is not None and action != "Ignore" and (action == "FailIndex" or pod.attempt.failures >= limit)

    def _last_failures(self) -> dict[int, JobPod]:
        taken = self.completed | self.failed_indexes | Indexes.of(pod.attempt.number or 0 for pod in self.active)
        in_order = sorted(self._failures, key=lambda pod: (pod.attempt, pod.ended))
        return {index: pod for pod in in_order if (index := pod.attempt.number or 0) not in taken}

    def outcome(self, status: Object, now: Instant) -> Outcome | None:
        """None while the Job goes on. Once the status shows an outcome, that stands."""
        for kind in (SUCCESS, FAILURE):
            if (found := find_condition(status, kind)) and found["status"] == "True":
                return Outcome(kind, found.get("reason", ""), found.get("message", ""))
        if failure := self._failure(deadline_of(self._spec, status), now):
            return Outcome(FAILURE, *failure)
        if (rule := met_success_rule(self.job, self.completed)) is not None:
            return Outcome(SUCCESS, "SuccessPolicy", f"Matched rules at index {rule}")
        if not self.active and self.succeeded >= self._spec.get("completions", 1):
            return Outcome(SUCCESS, "CompletionsReached", "Reached expected number of succeeded pods")
        return None

    def _failure(self, deadline: Instant | None, now: Instant) -> tuple[str, str] | None:
        spec, lost = self._spec, len(self.failed_indexes)
        for action, why in (ruling_on(self.job, pod) for pod in self._failures):
            if action == "FailJob":
                return "PodFailurePolicy", why
        restarts = sum(pod.restarts for pod in self.pods if not pod.facts.finished)
        in_place = spec["template"]["spec"]["restartPolicy"] == "OnFailure"
        if self.failed > spec["backoffLimit"] or (in_place and restarts >= max(spec["backoffLimit"], 1)):
            return "BackoffLimitExceeded", "Job has reached the specified backoff limit"
        if deadline is not None and now >= deadline:
            return "DeadlineExceeded", "Job was active longer than specified deadline"
        if lost > spec.get("maxFailedIndexes", lost):
            return "MaxFailedIndexesExceeded", "Job has exceeded the specified maximal number of failed indexes"
        if lost and lost + self.succeeded >= spec["completions"]:
            return "FailedIndexes", "Job has failed indexes"
        return None

    def record(self, status: Object, outcome: Outcome | None) -> list[JobPod]:
        """Puts the counts in `status`. Returns the pods that may lose their finalizer once that is written."""
        kept = {pod.facts.uid for pod in self.to_retry.values()}
        done = self._tracked
        if not (outcome or is_terminating(self.job)):
            done = [pod for pod in done if (pod.succeeded or has_failed(self.job, pod)) and pod.facts.uid not in kept]
        # Ended pods first, and only so many that the status stays small.
        done = sorted(done, key=lambda pod: pod.facts.active)[:BURST]
        held = {pod.facts.uid for pod in self._tracked}
        uncounted: Object = {kind: [uid for uid in uids if uid in held] for kind, uids in self._listed.items()}
        for kind, uids in self._listed.items():
            put(status, kind, status.get(kind, 0) + len(uids) - len(uncounted[kind]))
        unlisted = {pod.facts.uid for pod in self._unlisted}
        all_fail = outcome is not None and outcome.condition == FAILURE
        for pod in (pod for pod in done if pod.facts.uid in unlisted):
            if pod.succeeded:
                uncounted["succeeded"] += [] if is_indexed(self.job) else [pod.facts.uid]
            elif (all_fail or has_failed(self.job, pod)) and self._counts_as_failure(pod):
                uncounted["failed"].append(pod.facts.uid)
        status["uncountedTerminatedPods"] = {kind: uids for kind, uids in uncounted.items() if uids}
        if is_indexed(self.job):
            put(status, "succeeded", self.succeeded)
            put(status, "completedIndexes", str(self.completed))
        if "backoffLimitPerIndex" in self._spec:
            status["failedIndexes"] = str(self.failed_indexes)
        put(status, "active", len(self.active))
        status["ready"], status["terminating"] = sum(pod.facts.ready for pod in self.active), len(self.terminating)
        return done

    @property
    def at_rest(self) -> bool:
        """Whether no pod runs, or is left to count."""
        return not (self.active or self.terminating or self._tracked)


def deadline_of(spec: Object, status: Object) -> Instant | None:
    if spec["suspend"] or "startTime" not in status or "activeDeadlineSeconds" not in spec:
        return None
    seconds: int = spec["activeDeadlineSeconds"]
    return parse_time(status["startTime"]) + seconds
