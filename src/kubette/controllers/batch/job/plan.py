"""Which pods a running Job starts and stops next."""

from collections.abc import Sequence
from itertools import islice
from typing import NamedTuple

from kubette.base.clock import Instant
from kubette.controllers.batch.job.pods import Attempt, JobPod
from kubette.controllers.batch.job.policies import Streak, ruling_on, waits_for_terminating
from kubette.controllers.batch.job.tally import Tally
from kubette.controllers.workloads.pod_control import BURST
from kubette.controllers.workloads.pod_facts import deletion_order
from kubette.rules.jobs import Indexes, is_indexed


class Plan(NamedTuple):
    start: Sequence[Attempt] = ()
    stop: Sequence[JobPod] = ()
    wake: Instant | None = None


def plan(tally: Tally, streak: Streak, now: Instant) -> Plan:
    wanted = _wanted(tally)
    if surplus := _surplus(tally, wanted, now):
        return Plan(stop=surplus)
    occupying = [*tally.active, *(tally.terminating if waits_for_terminating(tally.job) else ())]
    room = min(wanted - len(occupying), BURST)
    if room <= 0:
        return Plan()
    if "backoffLimitPerIndex" not in tally.job["spec"] and streak.next_try > now:
        return Plan(wake=streak.next_try)
    if not is_indexed(tally.job):
        return Plan(start=[Attempt()] * room)
    running = Indexes.of(pod.attempt.number for pod in occupying if pod.attempt.number is not None)
    free = (tally.completed | tally.failed_indexes | running).missing(tally.job["spec"]["completions"])
    attempts = [_next_attempt(tally, index) for index in islice(free, room)]
    return Plan(
        start=[attempt for attempt, due in attempts if due <= now],
        wake=min((due for _, due in attempts if due > now), default=None),
    )


def _wanted(tally: Tally) -> int:
    spec = tally.job["spec"]
    if spec["suspend"]:
        return 0
    parallelism: int = spec["parallelism"]
    if "completions" in spec:
        return max(min(parallelism, int(spec["completions"]) - tally.succeeded), 0)
    # A work queue is empty once one pod has succeeded: the others finish what they hold.
    return len(tally.active) if tally.succeeded else parallelism


def _surplus(tally: Tally, wanted: int, now: Instant) -> list[JobPod]:
    """Pods without an index of their own, and beyond those the ones that will be missed least."""
    by_uid = {pod.facts.uid: pod for pod in tally.active}
    ranked = [by_uid[facts.uid] for facts in deletion_order((pod.facts for pod in tally.active), {}, now)]
    surplus = []
    if is_indexed(tally.job):
        best = {pod.attempt.number: pod for pod in ranked if tally.belongs(pod)}
        surplus = [pod for pod in ranked if best.get(pod.attempt.number) is not pod]
        ranked = [pod for pod in ranked if best.get(pod.attempt.number) is pod]
    return surplus + ranked[: max(len(ranked) - wanted, 0)]


def _next_attempt(tally: Tally, index: int) -> tuple[Attempt, Instant]:
    if (last := tally.to_retry.get(index)) is None:
        return Attempt(index), 0
    ignored = ruling_on(tally.job, last).action == "Ignore"
    attempt = Attempt(index, last.attempt.failures + (not ignored), last.attempt.ignored_failures + ignored)
    return attempt, Streak(attempt.failures + attempt.ignored_failures, last.ended).next_try
