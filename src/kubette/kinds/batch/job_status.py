"""What a Job's status may say. Other controllers than the built-in one write it too, and are held to its ways."""

from collections.abc import Iterator

from kubette.api.conditions import is_true
from kubette.api.fields import Field
from kubette.api.objects import Object
from kubette.kinds.apps.workload import counts
from kubette.rules.jobs import Indexes, final_condition, is_indexed

_COUNTS = counts("active", "succeeded", "failed", "ready", "terminating")
_EXCLUSIVE = (
    ("Complete", "Failed"),
    ("Complete", "FailureTarget"),
    ("SuccessCriteriaMet", "Failed"),
    ("SuccessCriteriaMet", "FailureTarget"),
)
_PRECURSORS = {"Failed": "FailureTarget", "Complete": "SuccessCriteriaMet"}


def valid_job_status(job: Field) -> None:
    status = job["status"]
    _COUNTS(status)
    _uncounted(status["uncountedTerminatedPods"])
    if "JobManagedBy" not in job.findings.gates:
        return
    _no_way_back(job)
    # What was wrong before may stay so.
    tolerated = set(_contradictions(job.old))
    for name, detail in _contradictions(job.value):
        if (name, detail) in tolerated:
            continue
        if name.endswith("Time") and not status[name].is_set:
            status[name].missing(detail)
        else:
            status[name].invalid(detail)


def _uncounted(pods: Field) -> None:
    seen = set()
    for uid in (*pods["succeeded"], *pods["failed"]):
        if not uid:
            uid.invalid("must not be empty")
        elif uid.value in seen:
            uid.duplicate()
        seen.add(uid.value)


def _no_way_back(job: Field) -> None:
    status = job["status"]
    for kind in ("Complete", "Failed", "FailureTarget", "SuccessCriteriaMet"):
        if is_true(job.old, kind) and not is_true(job.value, kind):
            status["conditions"].invalid(f"cannot disable the terminal {kind}=True condition")
    # An indexed Job that is scaled down forgets the successes beyond its new end.
    elastic = is_indexed(job.value) and job["spec"]["completions"].value == job["spec"]["parallelism"].value
    for name in ("failed",) if elastic else ("failed", "succeeded"):
        if (status[name].value or 0) < (status[name].old or 0):
            status[name].invalid(f"cannot decrease the {name} counter")
    if status["completionTime"].old and status["completionTime"] and status["completionTime"].changed:
        status["completionTime"].invalid("field is immutable")
    suspended = job["spec"]["suspend"] or is_true(job.old, "Suspended")
    if status["startTime"].old and status["startTime"].changed and not suspended:
        status["startTime"].missing("startTime cannot be removed for unsuspended job")


def _contradictions(job: Object) -> Iterator[tuple[str, str]]:
    """Each as a field of the status, and what is wrong with it."""
    spec, status = job["spec"], job["status"]
    for first, second in _EXCLUSIVE:
        if is_true(job, first) and is_true(job, second):
            yield "conditions", f"cannot set {first}=True and {second}=True conditions"
    for final, precursor in _PRECURSORS.items():
        if is_true(job, final) and not is_true(job, precursor):
            yield "conditions", f"cannot set {final}=True condition without the {precursor}=true condition"
    start, end = status.get("startTime"), status.get("completionTime")
    if is_true(job, "Complete") != bool(end):
        yield "completionTime", "completionTime is set if, and only if, there is a Complete=True condition"
    if start and end and end < start:
        yield "completionTime", "must be equal to or after `startTime`"
    if "ready" in status and status["ready"] > status.get("active", 0):
        yield "ready", "cannot set more ready pods than active"
    if final_condition(job):
        for name in ("active", "terminating", "uncountedTerminatedPods"):
            if status.get(name):
                yield name, "must be empty for a finished job"
        if not start and not (spec["suspend"] and spec.get("completions") == 0):
            yield "startTime", "startTime is required for finished job"
    yield from _index_contradictions(job)


def _index_contradictions(job: Object) -> Iterator[tuple[str, str]]:
    spec, status = job["spec"], job["status"]
    if "completedIndexes" in status and not is_indexed(job):
        yield "completedIndexes", "cannot set non-empty completedIndexes when non-indexed completion mode"
    if "failedIndexes" in status and "backoffLimitPerIndex" not in spec:
        yield "failedIndexes", "cannot set non-null failedIndexes when backoffLimitPerIndex is null"
    parsed = []
    for name in ("completedIndexes", "failedIndexes") if "completions" in spec else ():
        try:
            parsed.append(Indexes.parse(status.get(name, ""), spec["completions"]))
        except ValueError as error:
            yield name, f"error parsing {name}: {error}"
    if len(parsed) == 2 and parsed[0].shared_with(parsed[1]):
        yield "failedIndexes", "failedIndexes and completedIndexes overlap"
