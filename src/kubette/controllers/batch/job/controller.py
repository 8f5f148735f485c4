"""Runs a Job's pods until it has succeeded or failed."""

from collections.abc import Iterable, Sequence
from contextlib import suppress

from kubette.api.conditions import is_true, set_condition
from kubette.api.ids import JOBS, PODS
from kubette.api.objects import Key, Object, controller_of, finalizers_of, is_terminating, namespace_of, uid_of
from kubette.api.request import STRATEGIC_PATCH
from kubette.api.status import NotFound
from kubette.api.timestamps import format_time
from kubette.base.clock import Instant
from kubette.control.reconciler import Context, Reconciler
from kubette.control.triggers import Trigger, own
from kubette.controllers.batch.job.plan import Plan, plan
from kubette.controllers.batch.job.pods import TRACKING, JobPod, job_pod, new_pod
from kubette.controllers.batch.job.policies import Streak
from kubette.controllers.batch.job.tally import SUCCESS, Outcome, Tally, deadline_of
from kubette.controllers.workloads.ownership import Dependents
from kubette.controllers.workloads.pod_control import BURST, REST_PER_POD, PodControl, all_at_once
from kubette.rules.jobs import final_condition

_OURS = "kubernetes.io/job-controller"
_RELEASE: Object = {"metadata": {"$deleteFromPrimitiveList/finalizers": [TRACKING]}}


def _tracked_for(pod: Object) -> tuple[Key, ...]:
    """The Job that a pod's finalizer waits for. An orphan's has no name."""
    if TRACKING not in finalizers_of(pod):
        return ()
    owner = controller_of(pod) or {"kind": "Job", "name": ""}
    return (Key(namespace_of(pod), owner["name"]),) if owner["kind"] == "Job" else ()


def _mark(status: Object, kind: str, state: bool, now: Instant, reason: str, message: str) -> None:
    set_condition(status, kind, state, now, reason, message, lastProbeTime=format_time(now))


def started(job: Object, now: Instant) -> Object:
    """A copy of the status that shows whether, and since when, the Job may run."""
    status: Object = dict(job["status"])
    if not job["spec"]["suspend"]:
        status.setdefault("startTime", format_time(now))
        if is_true(job, "Suspended"):
            _mark(status, "Suspended", False, now, "JobResumed", "Job resumed")
            status["startTime"] = format_time(now)
    return status


def conclude(status: Object, tally: Tally, outcome: Outcome | None, now: Instant) -> None:
    job = tally.job
    if outcome is None:
        if job["spec"]["suspend"] and not is_true(job, "Suspended"):
            _mark(status, "Suspended", True, now, "JobSuspended", "Job suspended")
        return
    if not is_true(job, outcome.condition):
        _mark(status, outcome.condition, True, now, outcome.reason, outcome.message)
    if tally.at_rest:
        succeeded = outcome.condition == SUCCESS
        _mark(status, "Complete" if succeeded else "Failed", True, now, outcome.reason, outcome.message)
        status.setdefault("startTime", format_time(now))
        if succeeded:
            status["completionTime"] = format_time(now)


class Jobs(Reconciler):
    name = "job-controller"
    width = 32

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._jobs = self.informers[JOBS]
        self._pods = Dependents(self, JOBS, "Job", PODS)
        self._facts = self._pods.cache.select(job_pod)
        self._of_job = self._facts.index(lambda pod: (pod.job_uid,))
        self._tracked = self._pods.cache.index(_tracked_for)
        self._control = PodControl(self.client, self.events)
        # By the Job's UID. Failed pods may be deleted, so this cannot be worked out again: a restart forgives.
        self._streaks: dict[Key, dict[str, Streak]] = {}

    def triggers(self) -> Iterable[Trigger]:
        return own(JOBS), self._pods.trigger(), Trigger(PODS, _tracked_for)

    async def reconcile(self, key: Key) -> Instant | None:
        job = self._jobs.get(key)
        await self._release_strays(key, job)
        if job is None or final_condition(job) or job["spec"].get("managedBy", _OURS) != _OURS:
            self._streaks.pop(key, None)
            return None
        known = dict.fromkeys(self._of_job.keys(uid_of(job)))
        self.queue.rest(key, REST_PER_POD * len(known))
        claimed = await self._pods.claim(job, among=known)
        if adopted := [pod for pod in claimed if pod not in known]:
            await self._patch(adopted, {"metadata": {"finalizers": [TRACKING]}})
            return None
        return await self._run(key, Tally(job, [pod for each in claimed if (pod := self._facts.get(each))]))

    async def _run(self, key: Key, tally: Tally) -> Instant | None:
        job, now = tally.job, self.clock.now()
        status = started(job, now)
        outcome = tally.outcome(status, now)
        counted = tally.record(status, outcome)
        conclude(status, tally, outcome, now)
        self._announce(job, await self.client.update_status(JOBS, job, status))

        streak = self._streaks.get(key, {}).get(uid_of(job), Streak())
        uids = {pod.facts.uid for pod in counted}
        streak = streak.after([pod for pod in tally.ended if pod.facts.uid in uids])
        self._streaks[key] = {uid_of(job): streak}
        if outcome:
            steps = Plan(stop=[pod for pod in tally.active if pod.facts.uid in uids or not pod.tracked])
        else:
            steps = Plan() if is_terminating(job) else plan(tally, streak, now)
        # A pod that is stopped on purpose loses its finalizer first, so that it does not count as a failure.
        stopping = steps.stop[:BURST]
        await self._release([*counted, *stopping])
        await self._control.delete(job, [pod.facts.key for pod in stopping])
        await self._control.create(job, [new_pod(job, attempt) for attempt in steps.start])
        deadline = None if outcome else deadline_of(job["spec"], status)
        return min(filter(None, (steps.wake, deadline)), default=None)

    def _announce(self, before: Object, job: Object) -> None:
        if is_true(job, "Suspended") != is_true(before, "Suspended"):
            change = "Suspended" if is_true(job, "Suspended") else "Resumed"
            self.events.normal(job, change, f"Job {change.lower()}")
        if is_true(job, "Complete"):
            self.events.normal(job, "Completed", "Job completed")
        elif failed := final_condition(job):
            self.events.warning(job, failed.get("reason", ""), failed.get("message", ""))

    async def _release_strays(self, key: Key, job: Object | None) -> None:
        """Frees the pods that no Job is going to count."""

        def strays(owner: Object | None) -> list[Key]:
            counts = owner and (not final_condition(owner) or owner["spec"].get("managedBy", _OURS) != _OURS)
            uid = uid_of(owner) if owner and counts else None
            return [each for each in self._tracked.keys(key) if not (uid and self._of_job.has(uid, each))]

        if strays(job):
            # The cache of Jobs may be behind that of pods.
            await self._patch(strays(await self.client.find(JOBS, key) if key.name else None), _RELEASE)

    async def _release(self, pods: Sequence[JobPod]) -> None:
        await self._patch(dict.fromkeys(pod.facts.key for pod in pods if pod.tracked), _RELEASE)

    async def _patch(self, pods: Iterable[Key], patch: Object) -> None:
        async def send(pod: Key) -> None:
            with suppress(NotFound):
                await self.client.patch(PODS, pod, patch, patch_type=STRATEGIC_PATCH)

        await all_at_once(map(send, pods))
