"""The life of one pod on its node."""

import asyncio
from collections.abc import Callable, Iterable, Sequence

from kubette.api.objects import Object, dig, is_terminating, namespace_of, uid_of
from kubette.api.timestamps import parse_time
from kubette.base.clock import Instant
from kubette.node.containers import Containers
from kubette.node.downward import Placement
from kubette.node.launcher import Awaited, Launcher, NotLaunched
from kubette.node.lifecycle import (
    NEVER,
    Slot,
    Waiting,
    active_deadline,
    grace_period,
    has_run_its_course,
    reported_runs,
)
from kubette.node.parts import Parts
from kubette.node.placement.pinning import Pinning
from kubette.node.pod_status import Facts, pod_status
from kubette.node.resizing import Resizer
from kubette.node.runs import Runs
from kubette.node.runtime import SandboxStatus
from kubette.node.setbacks import Setback
from kubette.node.storage_limits import has_storage_limits, storage_complaint
from kubette.rules.pods import is_finished

_DEADLINE_EXCEEDED = Waiting("DeadlineExceeded", "Pod was active on the node longer than the specified deadline")
_MEASURE_SECONDS = 10
_UNSEEN_SECONDS = 2
_QUIET_TRIES = 8


def _inputs(pod: Object) -> list[object]:
    """What may turn a container that could not be made into one that can."""
    return [pod["metadata"].get(field) for field in ("labels", "annotations", "generation")]


class PodWorker:
    def __init__(
        self, parts: Parts, pod: Object, sandboxes: Iterable[SandboxStatus], changed: Callable[[], None]
    ) -> None:
        """`sandboxes` are those that an earlier run of the agent left. `changed` asks for another `step`."""
        self._parts, self._changed = parts, changed
        now, started = parts.clock.now(), dig(pod, "status", "startTime")
        self.resizer = Resizer(parts, pod)
        self.pod = pod
        """With the resources that it has been granted."""
        self.runs = Runs(parts.host, uid_of(pod), sandboxes, reported_runs(pod, now))
        self._launcher = Launcher(parts, namespace_of(pod), self.hasten)
        self._containers = Containers(parts, self._launcher, changed)
        self._pinning = Pinning(parts)
        self._setback: Setback | None = None
        self._stop_by = self._measure_at = NEVER
        since = parse_time(started) if started else int(now)
        self.facts = Facts((), parts.host.runtime.name, parts.address, since, other_host_ips=parts.other_addresses)
        if parts.host.disk and has_storage_limits(pod):
            self._measure_at = now + _MEASURE_SECONDS

    @property
    def is_released(self) -> bool:
        """Whether no driver has anything left to undo for it."""
        return not (self._parts.drivers and self._parts.drivers.holds(uid_of(self.pod)))

    def status(self) -> Object:
        return pod_status(self.pod, self.facts, self._parts.clock.now())

    def hasten(self) -> None:
        """Try again at once what has failed for want of something."""
        self._setback = self._setback and self._setback.hastened()
        self._containers.hasten()
        self._changed()

    def evict(self, why: Waiting, grace: float) -> None:
        """End the pod for the node's sake, and fail it."""
        self._parts.events.warning(self.pod, *why)
        self._stop_by = min(self._stop_by, self._parts.clock.now() + grace)
        self.facts = self.facts._replace(failure=why, disrupted=True)
        self._changed()

    async def step(self, pod: Object | None) -> Instant:
        """Do what is due for the pod as it is now, None if it is gone. Returns when more will be due."""
        if pod and _inputs(pod) != _inputs(self.pod):
            self.hasten()
        if pod:
            self.pod = self.resizer.allocate(pod, frozen=self.facts.ending)
        if self.facts.ended:
            return NEVER
        self._containers.retire_jobs()
        slots = self._containers.assess(self._placement, await self.runs.slots(self.pod, self._containers.starting))
        slots = self.resizer.assess(slots)
        await self._check_limits(slots)
        if self._is_ending(slots) or pod is None:
            wake = await self._wind_down(slots, grace_period(self.pod) if pod else 0)
        else:
            wake = min(await self._run(slots), active_deadline(self.pod, self.facts.started), self._measure_at)
        slots = self.resizer.assess(slots)
        if sandbox := self.runs.sandbox:
            starting = bool(self._containers.starting)
            wake = min(wake, await self._pinning.follow(self.pod, slots, sandbox.id, starting=starting))
        slots, shown_at = self._as_shown(slots)
        self.facts = self.facts._replace(
            slots=slots,
            has_sandbox=self.runs.sandbox is not None,
            ips=self._placement.ips,
            resize_pending=self.resizer.pending,
            resize_in_progress=self.resizer.in_progress,
        )
        return min(wake, shown_at)

    def _as_shown(self, slots: Sequence[Slot]) -> tuple[list[Slot], Instant]:
        """A kubelet replaces a container between two reports, so a quick replacement never makes a pod unready."""
        now, wake, shown = self._parts.clock.now(), NEVER, {slot.name: slot for slot in slots}
        for old in self.facts.slots:
            new = shown[old.name]
            due = (new.current.finished_at or 0) + _UNSEEN_SECONDS if new.current and new.replaced else 0
            if now < due and old.name in self._containers.starting:
                shown[old.name], wake = old, min(wake, due)
        return list(shown.values()), wake

    @property
    def _placement(self) -> Placement:
        parts, sandbox = self._parts, self.runs.sandbox
        ips = (
            [parts.address, *parts.other_addresses]
            if self.pod["spec"].get("hostNetwork")
            else sandbox.ips
            if sandbox
            else ()
        )
        return Placement(self.pod, parts.address, ips, parts.allocatable, parts.other_addresses)

    def _is_ending(self, slots: Sequence[Slot]) -> bool:
        pod, facts = self.pod, self.facts
        return bool(
            facts.ending or facts.failure or is_terminating(pod) or is_finished(pod) or has_run_its_course(pod, slots)
        )

    async def _check_limits(self, slots: Sequence[Slot]) -> None:
        now, events, disk = self._parts.clock.now(), self._parts.events, self._parts.host.disk
        if self._is_ending(slots):
            return
        if now >= active_deadline(self.pod, self.facts.started):
            events.normal(self.pod, *_DEADLINE_EXCEEDED)
            self.facts = self.facts._replace(failure=_DEADLINE_EXCEEDED)
        elif disk and now >= self._measure_at:
            self._measure_at = now + _MEASURE_SECONDS
            scratch = await asyncio.to_thread(disk.scratch_bytes, self.pod)
            written = {slot.name: await self.runs.bytes_written(slot) for slot in slots}
            if complaint := storage_complaint(self.pod, scratch, written):
                events.warning(self.pod, "Evicted", complaint)
                self.facts = self.facts._replace(failure=Waiting("Evicted", complaint))

    async def _run(self, slots: Sequence[Slot]) -> Instant:
        now = self._parts.clock.now()
        if self._setback is None or now >= self._setback.retry_at:
            try:
                await self._prepare()
                self._setback = None
            except NotLaunched as failure:
                self._setback = Setback.after(self._setback, Waiting(*failure.args), now)
                if not isinstance(failure, Awaited) or self._setback.failures > _QUIET_TRIES:
                    self._parts.events.warning(self.pod, *failure.args)
        wake = self._setback.retry_at if self._setback else self._launcher.stale_at
        # Volumes that cannot be brought up to date keep what they hold, and the pod runs on.
        if self.runs.sandbox and self._launcher.has_volumes:
            wake = min(wake, await self.resizer.actuate(self.pod, slots, self.runs.sandbox.id))
            wake = min(wake, self._containers.run(self._placement, slots, self.runs.sandbox.id))
        return wake

    async def _prepare(self) -> None:
        await self._launcher.prepare_devices(self.pod)
        await self._launcher.mount(self._placement)
        if self.runs.sandbox is None:
            await self.runs.stop()
            attempt = self.runs.sandboxes[-1].config.attempt + 1 if self.runs.sandboxes else 0
            self.runs.sandboxes.append(await self._launcher.run_sandbox(self.pod, attempt))

    async def _wind_down(self, slots: Sequence[Slot], grace: int) -> Instant:
        now = self._parts.clock.now()
        self._stop_by = min(self._stop_by, now + grace)
        self.facts = self.facts._replace(ending=True)
        self._containers.stop(self._placement, slots, self._stop_by)
        if self._containers.busy:
            return self._stop_by if now < self._stop_by else NEVER
        await self.runs.stop()
        await self._launcher.release(uid := uid_of(self.pod))
        if drivers := self._parts.drivers:
            drivers.release(uid, self._changed, self.pod)
            # A final phase frees the pod's devices for the next one.
            if drivers.holds(uid, only_devices=True):
                return NEVER
        self.facts = self.facts._replace(ended=True)
        return NEVER
