"""What a Job's failure policy, success policy and back-off say."""

from collections.abc import Sequence
from typing import NamedTuple

from kubette.api.objects import Object, dig
from kubette.base.clock import Instant
from kubette.controllers.batch.job.pods import JobPod
from kubette.rules.jobs import Indexes

_FIRST_DELAY, _LONGEST_DELAY = 10, 600


def waits_for_terminating(job: Object) -> bool:
    return job["spec"].get("podReplacementPolicy") == "Failed" or "podFailurePolicy" in job["spec"]


def has_failed(job: Object, pod: JobPod) -> bool:
    return pod.facts.phase == "Failed" or (pod.terminating and not waits_for_terminating(job))


class Ruling(NamedTuple):
    action: str = "Count"
    why: str = ""


def ruling_on(job: Object, pod: JobPod) -> Ruling:
    """By the first rule of the failure policy that the pod matches."""
    for position, rule in enumerate(dig(job, "spec", "podFailurePolicy", "rules", default=())):
        if cause := _cause(rule, pod):
            return Ruling(rule["action"], f"{cause} matching {rule['action']} rule at index {position}")
    return Ruling()


def _cause(rule: Object, pod: JobPod) -> str:
    if codes := rule.get("onExitCodes"):
        for name, code in pod.exit_codes:
            if codes.get("containerName", name) == name and (code in codes["values"]) == (codes["operator"] == "In"):
                return f"Container {name} for pod {pod.facts.key} failed with exit code {code}"
    for pattern in rule.get("onPodConditions", ()):
        if (pattern["type"], pattern["status"]) in pod.conditions:
            return f"Pod {pod.facts.key} has condition {pattern['type']}"
    return ""


def met_success_rule(job: Object, completed: Indexes) -> int | None:
    """The position of the first rule of the success policy that holds."""
    for position, rule in enumerate(dig(job, "spec", "successPolicy", "rules", default=()) if completed else ()):
        listed = completed
        if "succeededIndexes" in rule:
            listed = Indexes.read(rule["succeededIndexes"], job["spec"]["completions"])
        if listed and completed.shared_with(listed) >= rule.get("succeededCount", len(listed)):
            return position
    return None


class Streak(NamedTuple):
    """The failures since the last success."""

    failures: int = 0
    last: Instant = 0

    def after(self, ended: Sequence[JobPod]) -> "Streak":
        streak = self
        for pod in sorted(ended, key=lambda pod: (pod.ended, pod.succeeded)):
            streak = Streak() if pod.succeeded else Streak(streak.failures + 1, max(streak.last, pod.ended))
        return streak

    @property
    def next_try(self) -> Instant:
        return self.last + min(_FIRST_DELAY << min(self.failures - 1, 16), _LONGEST_DELAY) if self.failures else 0
