"""Starts a CronJob's Jobs on schedule, and prunes its history."""

from collections.abc import Iterable, Sequence
from datetime import UTC, datetime, tzinfo
from typing import NamedTuple

from kubette.api.conditions import is_true
from kubette.api.ids import CRON_JOBS, JOBS
from kubette.api.objects import (
    Key,
    Object,
    controller_reference,
    is_terminating,
    key_of,
    name_of,
    namespace_of,
    put,
    reference_to,
    uid_of,
)
from kubette.api.status import AlreadyExists, ApiError
from kubette.api.timestamps import format_time, parse_time, time_zone
from kubette.base.clock import Instant
from kubette.control.reconciler import Context, Reconciler
from kubette.control.triggers import Trigger, by_controller, own, owned
from kubette.controllers.workloads.pod_control import namespace_is_ending
from kubette.rules.cron import parse_schedule
from kubette.rules.jobs import PREFIX, final_condition

_MANY_MISSED = 100
_HISTORY_LIMITS = {"Complete": "successfulJobsHistoryLimit", "Failed": "failedJobsHistoryLimit"}


class Timing(NamedTuple):
    due: Instant | None
    """The latest start that is owed. Earlier ones are not made up for."""
    next: Instant | None
    missed_many: bool = False


def _zone(cron_job: Object) -> tzinfo:
    return time_zone(name) if (name := cron_job["spec"].get("timeZone")) else UTC


def timing(cron_job: Object, now: Instant) -> Timing:
    """Raises ValueError for a time zone that is no longer known."""
    spec = cron_job["spec"]
    schedule = parse_schedule(spec["schedule"], _zone(cron_job))
    since = parse_time(cron_job["status"].get("lastScheduleTime") or cron_job["metadata"]["creationTimestamp"])
    first = schedule.next(since)
    if first is None or first > now:
        return Timing(None, first)
    due = schedule.latest(since, now) or first
    deadline = spec.get("startingDeadlineSeconds", now)
    if due + deadline < int(now):
        return Timing(None, schedule.next(due))
    period = (schedule.next(first) or due + 1) - first
    return Timing(due, schedule.next(due), min(now - first, deadline) / period >= _MANY_MISSED)


def job_for(cron_job: Object, due: Instant) -> Object:
    """Its name follows from its time, so that no start happens twice."""
    template = cron_job["spec"]["jobTemplate"]
    scheduled = datetime.fromtimestamp(due, _zone(cron_job)).isoformat().replace("+00:00", "Z")
    meta = {
        "name": f"{name_of(cron_job)}-{int(due) // 60}",
        "namespace": namespace_of(cron_job),
        "labels": template["metadata"].get("labels"),
        "annotations": template["metadata"].get("annotations", {})
        | {f"{PREFIX}cronjob-scheduled-timestamp": scheduled},
        "ownerReferences": [controller_reference(cron_job)],
    }
    return {"metadata": meta, "spec": template["spec"]}


def beyond_history(cron_job: Object, jobs: Sequence[Object]) -> list[Object]:
    newest_first = sorted(jobs, key=lambda job: (job["status"].get("startTime", ""), name_of(job)), reverse=True)
    return [
        job
        for kind, limit in _HISTORY_LIMITS.items()
        for job in [job for job in newest_first if is_true(job, kind)][cron_job["spec"][limit] :]
        if not is_terminating(job)
    ]


class CronJobs(Reconciler):
    name = "cronjob-controller"

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._cron_jobs = self.informers[CRON_JOBS]
        self._jobs = self.informers[JOBS].index(by_controller)

    def triggers(self) -> Iterable[Trigger]:
        return own(CRON_JOBS), owned(JOBS, "CronJob", lambda old, new: final_condition(old) != final_condition(new))

    async def reconcile(self, key: Key) -> Instant | None:
        if (cron_job := self._cron_jobs.get(key)) is None:
            return None
        jobs = [job for job in self._jobs.objects(uid_of(cron_job)) if namespace_of(job) == key.namespace]
        cron_job = await self.client.update_status(CRON_JOBS, cron_job, self._observed(cron_job, jobs))
        for job in beyond_history(cron_job, jobs):
            await self._delete(cron_job, key_of(job))
        if is_terminating(cron_job) or cron_job["spec"]["suspend"]:
            return None
        try:
            times = timing(cron_job, self.clock.now())
        except ValueError as error:
            self.events.warning(cron_job, "UnknownTimeZone", f"invalid timeZone: {error}")
            return None
        if times.missed_many:
            advice = "Set or decrease .spec.startingDeadlineSeconds or check clock skew"
            self.events.warning(cron_job, "TooManyMissedTimes", f"too many missed start times. {advice}")
        if times.due is not None:
            await self._start(cron_job, times.due)
        return times.next

    def _observed(self, cron_job: Object, jobs: Sequence[Object]) -> Object:
        status: Object = dict(cron_job["status"])
        unlisted, active = {uid_of(job): job for job in jobs}, []
        for reference in status.get("active", ()):
            if (job := unlisted.pop(reference.get("uid"), None)) is None:
                self.events.normal(cron_job, "MissingJob", f"Active job went missing: {reference.get('name')}")
            elif final := final_condition(job):
                seen = f"Saw completed job: {name_of(job)}, condition: {final['type']}"
                self.events.normal(cron_job, "SawCompletedJob", seen)
            else:
                active.append(reference)
        for job in unlisted.values():
            if not (final_condition(job) or is_terminating(job)):
                seen = f"Saw a job that the controller did not create or forgot: {name_of(job)}"
                self.events.warning(cron_job, "UnexpectedJob", seen)
        put(status, "active", active)
        successes = (job["status"].get("completionTime", "") for job in jobs)
        put(status, "lastSuccessfulTime", max([status.get("lastSuccessfulTime", ""), *successes]))
        return status

    async def _start(self, cron_job: Object, due: Instant) -> None:
        active, policy = cron_job["status"].get("active", []), cron_job["spec"]["concurrencyPolicy"]
        if active and policy == "Forbid":
            why = "Not starting job because prior execution is running and concurrency policy is Forbid"
            self.events.normal(cron_job, "JobAlreadyActive", why)
            return
        if policy == "Replace":
            for reference in active:
                await self._delete(cron_job, Key(namespace_of(cron_job), reference["name"]))
            active = []
        if (job := await self._create(cron_job, job_for(cron_job, due))) is None:
            return
        status = cron_job["status"] | {"lastScheduleTime": format_time(due)}
        ours = by_controller(job) == (uid_of(cron_job),)
        if ours and all(reference["uid"] != uid_of(job) for reference in active):
            active = [*active, reference_to(job)]
        put(status, "active", active)
        await self.client.update_status(CRON_JOBS, cron_job, status)

    async def _create(self, cron_job: Object, job: Object) -> Object | None:
        try:
            job = await self.client.create(JOBS, job)
        except AlreadyExists:
            return await self.client.get(JOBS, key_of(job))
        except ApiError as error:
            if namespace_is_ending(error):
                return None
            self.events.warning(cron_job, "FailedCreate", f"Error creating job: {error}")
            raise
        self.events.normal(cron_job, "SuccessfulCreate", f"Created job {name_of(job)}")
        return job

    async def _delete(self, cron_job: Object, job: Key) -> None:
        if await self.client.delete(JOBS, job, propagation="Background"):
            self.events.normal(cron_job, "SuccessfulDelete", f"Deleted job {job.name}")
