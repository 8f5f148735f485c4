"""A Job's pods: how they are made, and the little that the controller needs to know of them."""

import re
from typing import NamedTuple

import msgspec

from kubette.api.conditions import condition_of
from kubette.api.objects import Key, Object, annotations_of, clone, controller_of, dig, finalizers_of, name_of
from kubette.api.timestamps import parse_time
from kubette.base.clock import Instant
from kubette.controllers.workloads.pod_control import pod_from_template
from kubette.controllers.workloads.pod_facts import PodFacts, pod_facts
from kubette.rules.containers import lasting_containers
from kubette.rules.jobs import PREFIX

TRACKING = f"{PREFIX}job-tracking"
"""The finalizer that keeps a pod until its Job has counted it."""

_INDEX = f"{PREFIX}job-completion-index"
_FAILURES = f"{PREFIX}job-index-failure-count"
_IGNORED_FAILURES = f"{PREFIX}job-index-ignored-failure-count"
_INDEX_VARIABLE = "JOB_COMPLETION_INDEX"
_LONGEST_PREFIX = 58


class Attempt(NamedTuple):
    """A pod's index, and how often that has failed before."""

    number: int | None = None
    failures: int = 0
    ignored_failures: int = 0


class JobPod(msgspec.Struct, frozen=True, gc=False):
    facts: PodFacts
    job_uid: str
    tracked: bool
    attempt: Attempt
    restarts: int
    ended: Instant
    """Meaningful once it is no longer active."""
    exit_codes: tuple[tuple[str, int], ...]
    conditions: frozenset[tuple[str, str]]

    @property
    def succeeded(self) -> bool:
        return self.facts.phase == "Succeeded"

    @property
    def terminating(self) -> bool:
        return self.facts.terminating and not self.facts.finished


def job_pod(key: Key, pod: Object) -> JobPod | None:
    """For `Cache.select`. None for a pod that no Job controls, or that has finished and been counted."""
    if (owner := controller_of(pod)) is None or owner["kind"] != "Job":
        return None
    status, facts = pod["status"], pod_facts(key, pod)
    if facts.finished and TRACKING not in finalizers_of(pod):
        return None
    containers = [*status.get("containerStatuses", ()), *status.get("initContainerStatuses", ())]
    ends = {each["name"]: dig(each, "state", "terminated") for each in containers}
    index, failures, ignored = (_number(pod, key) for key in (_INDEX, _FAILURES, _IGNORED_FAILURES))
    conditions = status.get("conditions", ()) if facts.phase == "Failed" else ()
    return JobPod(
        facts,
        owner["uid"],
        TRACKING in finalizers_of(pod),
        Attempt(index, failures or 0, ignored or 0),
        sum(each["restartCount"] for each in containers),
        facts.created if facts.active else _end_time(pod, [dig(end, "finishedAt") for end in ends.values()]),
        tuple((name, end["exitCode"]) for name, end in ends.items() if end and end["exitCode"]),
        frozenset((each["type"], each["status"]) for each in conditions),
    )


def _number(pod: Object, annotation: str) -> int | None:
    text = annotations_of(pod).get(annotation, "")
    return int(text) if re.fullmatch("[0-9]{1,10}", text) else None


def _end_time(pod: Object, container_ends: list[str]) -> Instant:
    meta, ready = pod["metadata"], condition_of(pod, "Ready") or {}
    if container_ends and all(container_ends):
        return parse_time(max(container_ends))
    if ready.get("status") == "False" and ready.get("lastTransitionTime"):
        return parse_time(ready["lastTransitionTime"])
    grace: int = meta.get("deletionGracePeriodSeconds", 0)
    return parse_time(meta.get("deletionTimestamp") or meta["creationTimestamp"]) - grace


def new_pod(job: Object, attempt: Attempt) -> Object:
    pod = clone(pod_from_template(job, job["spec"]["template"]))
    meta = pod["metadata"]
    if TRACKING not in meta["finalizers"]:
        meta["finalizers"].append(TRACKING)
    if attempt.number is None:
        return pod
    index = meta["labels"][_INDEX] = meta["annotations"][_INDEX] = str(attempt.number)
    meta["generateName"] = f"{name_of(job)[: _LONGEST_PREFIX - len(index) - 2]}-{index}-"
    pod["spec"]["hostname"] = f"{name_of(job)}-{index}"
    source = {"fieldRef": {"fieldPath": f"metadata.labels['{_INDEX}']"}}
    for container in lasting_containers(pod["spec"]):
        if all(variable["name"] != _INDEX_VARIABLE for variable in container.setdefault("env", [])):
            container["env"].append({"name": _INDEX_VARIABLE, "valueFrom": source})
    if "backoffLimitPerIndex" in job["spec"]:
        meta["annotations"][_FAILURES] = str(attempt.failures)
        if attempt.ignored_failures:
            meta["annotations"][_IGNORED_FAILURES] = str(attempt.ignored_failures)
    return pod
