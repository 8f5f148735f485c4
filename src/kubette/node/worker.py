"""The life of one pod on its node."""

import asyncio
from collections.abc import Callable, Collection, Iterable, Sequence

from kubette.api.objects import Object, dig, is_terminating, namespace_of, uid_of
from kubette.api.replies import Document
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
    containers_of,
    grace_period,
    has_run_its_course,
    reported_runs,
)
from kubette.node.parts import Parts
from kubette.node.placement.pinning import Pinning
from kubette.node.pod_status import Facts, pod_status
from kubette.node.resizing import Resizer
from kubette.node.runs import Runs
from kubette.node.runtime import ContainerStatus, SandboxStatus
from kubette.node.setbacks import Setback
from kubette.node.storage_limits import has_storage_limits, storage_complaint
from kubette.rules.pods import is_finished

_DEADLINE_EXCEEDED = Waiting("DeadlineExceeded", "Pod was active on the node longer than the specified deadline")
_MEASURE_SECONDS = 10
# About as long as a readiness probe with the defaults takes to notice that its container has gone.
_UNSEEN_SECONDS = 30
_QUIET_TRIES = 8
_NO_SPEC: Object = {}


def _inputs(pod: Object) -> list[object]:
    """What may turn a container that could not be made into one that can."""
    return [pod["metadata"].get(field) for field in ("labels", "annotations", "generation")]


class PodWorker:
    """Between changes it may `rest`, and then holds only what the pod in the API does not tell."""

    def __init__(
        self, parts: Parts, pod: Object, sandboxes: Iterable[SandboxStatus], changed: Callable[[], None]
    ) -> None:
        """`sandboxes` are those that an earlier run of the agent left. `changed` asks for another `step`."""
        self._parts, self._changed = parts, changed
        now, started = parts.clock.now(), dig(pod, "status", "startTime")
        self._pod: Object | Document = pod
        self._resizer: Resizer | None = Resizer(parts, pod)
        self.runs = Runs(parts.host, uid_of(pod), sandboxes, reported_runs(pod, now))
        self._launcher = Launcher(parts, namespace_of(pod), changed)
        self._containers: Containers | None = None
        self._pinning = Pinning(parts) if parts.placer.cpus else None
        self._setback: Setback | None = None
        self._stop_by = self._measure_at = NEVER
        since = parse_time(started) if started else int(now)
        self._facts = Facts((), parts.host.runtime.name, parts.address, since, other_host_ips=parts.other_addresses)
        if parts.host.disk and has_storage_limits(pod):
            self._measure_at = now + _MEASURE_SECONDS

    @property
    def pod(self) -> Object:
        """With the resources that it has been granted."""
        return self._pod.decode() if isinstance(self._pod, Document) else self._pod

    @property
    def facts(self) -> Facts:
        return self._with_specs(self.pod) if isinstance(self._pod, Document) else self._facts

    @property
    def has_ended(self) -> bool:
        return self._facts.ended

    @property
    def running(self) -> list[ContainerStatus]:
        return [slot.current for slot in self._facts.slots if slot.current and slot.running]

    @property
    def awaits_room(self) -> bool:
        """For a resize."""
        return bool(self._resizer and self._resizer.pending)

    @property
    def is_released(self) -> bool:
        """Whether no driver has anything left to undo for it."""
        return not (self._parts.drivers and self._parts.drivers.holds(uid_of(self.pod)))

    def status(self) -> Object:
        return pod_status(self.pod, self.facts, self._parts.clock.now())

    def hasten(self) -> None:
        """Try again at once what has failed for want of something."""
        self._end_pauses()
        self._changed()

    def evict(self, why: Waiting, grace: float) -> None:
        """End the pod for the node's sake, and fail it."""
        self._parts.events.warning(self.pod, *why)
        self._stop_by = min(self._stop_by, self._parts.clock.now() + grace)
        self._facts = self._facts._replace(failure=why, disrupted=True)
        self._changed()

    def rest(self, document: Document) -> None:
        """For when the API shows all that there is to tell, as `document`. A decoded pod takes ten times its room."""
        if self._resizer is None or not self._resizer.is_done or (self._containers and self._containers.busy):
            return
        if self._containers and self._containers.is_idle:
            self._containers = None
        slots = tuple(slot._replace(spec=_NO_SPEC, in_force=None) for slot in self._facts.slots)
        self._pod, self._resizer, self._facts = document, None, self._facts._replace(slots=slots)

    def _with_specs(self, pod: Object) -> Facts:
        specs = (spec for spec, _ in containers_of(pod))
        slots = [slot._replace(spec=spec) for slot, spec in zip(self._facts.slots, specs, strict=False)]
        return self._facts._replace(slots=slots)

    async def starts_at_once(self) -> bool:
        """Whether a start that the last step began took no time."""
        if not (self._containers and self._containers.starting):
            return False
        await asyncio.sleep(0)
        return self._containers.has_news

    async def step(self, pod: Object | None) -> Instant:
        """Do what is due for the pod as it is now, None if it is gone. Returns when more will be due."""
        if self._resizer is None:
            self._pod = self.pod
            self._resizer, self._facts = Resizer(self._parts, self._pod), self._with_specs(self._pod)
        resizer = self._resizer
        if self._launcher.take_news() or (pod and _inputs(pod) != _inputs(self.pod)):
            self._end_pauses()
        if pod:
            self._pod = resizer.allocate(pod, frozen=self._facts.ending)
        if self._facts.ended:
            return NEVER
        containers = self._containers = self._containers or Containers(self._parts, self._launcher, self._changed)
        containers.retire_jobs()
        slots = resizer.assess(containers.assess(self._placement, await self.runs.slots(self.pod, containers.starting)))
        if not self._is_ending(slots):
            await self._check_limits(slots)
        if self._is_ending(slots) or pod is None:
            wake = await self._wind_down(containers, slots, grace_period(self.pod) if pod else 0)
        else:
            wake = min(await self._prepare(), active_deadline(self.pod, self._facts.started), self._measure_at)
            # Volumes that cannot be brought up to date keep what they hold, and the pod runs on.
            if (sandbox := self.runs.sandbox) and self._launcher.has_volumes:
                wake = min(wake, await resizer.actuate(self.pod, slots, sandbox.id))
                wake = min(wake, containers.run(self._placement, slots, sandbox.id))
        slots = resizer.assess(slots)
        if self._pinning and (sandbox := self.runs.sandbox):
            starting = bool(containers.starting)
            wake = min(wake, await self._pinning.follow(self.pod, slots, sandbox.id, starting=starting))
        slots, shown_at = self._as_shown(slots, containers.starting)
        self._facts = self._facts._replace(
            slots=slots,
            has_sandbox=self.runs.sandbox is not None,
            ips=self._placement.ips,
            resize_pending=resizer.pending,
            resize_in_progress=resizer.in_progress,
        )
        return min(wake, shown_at)

    def _end_pauses(self) -> None:
        self._setback = self._setback and self._setback.hastened()
        if self._containers:
            self._containers.hasten()

    def _as_shown(self, slots: Sequence[Slot], starting: Collection[str]) -> tuple[list[Slot], Instant]:
        """A kubelet replaces a container between two reports, so a quick replacement never makes a pod unready."""
        now, wake, shown = self._parts.clock.now(), NEVER, {slot.name: slot for slot in slots}
        for old in self._facts.slots:
            new = shown[old.name]
            due = (new.current.finished_at or 0) + _UNSEEN_SECONDS if new.current and new.replaced else 0
            if now < due and old.name in starting:
                shown[old.name], wake = old, min(wake, due)
        return list(shown.values()), wake

    @property
    def _placement(self) -> Placement:
        parts, sandbox = self._parts, self.runs.sandbox
        ips = sandbox.ips if sandbox else ()
        if self.pod["spec"].get("hostNetwork"):
            ips = [parts.address, *parts.other_addresses]
        return Placement(self.pod, parts.address, ips, parts.allocatable, parts.other_addresses)

    def _is_ending(self, slots: Sequence[Slot]) -> bool:
        pod, facts = self.pod, self._facts
        return bool(
            facts.ending or facts.failure or is_terminating(pod) or is_finished(pod) or has_run_its_course(pod, slots)
        )

    async def _check_limits(self, slots: Sequence[Slot]) -> None:
        now, events, disk = self._parts.clock.now(), self._parts.events, self._parts.host.disk
        if now >= active_deadline(self.pod, self._facts.started):
            events.normal(self.pod, *_DEADLINE_EXCEEDED)
            self._facts = self._facts._replace(failure=_DEADLINE_EXCEEDED)
        elif disk and now >= self._measure_at:
            self._measure_at = now + _MEASURE_SECONDS
            scratch = await asyncio.to_thread(disk.scratch_bytes, self.pod)
            written = {slot.name: await self.runs.bytes_written(slot) for slot in slots}
            if complaint := storage_complaint(self.pod, scratch, written):
                events.warning(self.pod, "Evicted", complaint)
                self._facts = self._facts._replace(failure=Waiting("Evicted", complaint))

    async def _prepare(self) -> Instant:
        """Get the pod its devices, its volumes and a sandbox."""
        now, launcher, runs = self._parts.clock.now(), self._launcher, self.runs
        if self._setback and now < self._setback.retry_at:
            return self._setback.retry_at
        try:
            await launcher.prepare_devices(self.pod)
            await launcher.mount(self._placement)
            if runs.sandbox is None:
                await runs.stop()
                attempt = runs.sandboxes[-1].config.attempt + 1 if runs.sandboxes else 0
                runs.sandboxes.append(await launcher.run_sandbox(self.pod, attempt))
        except NotLaunched as failure:
            self._setback = Setback.after(self._setback, Waiting(*failure.args), now)
            if not isinstance(failure, Awaited) or self._setback.failures > _QUIET_TRIES:
                self._parts.events.warning(self.pod, *failure.args)
            return self._setback.retry_at
        self._setback = None
        return launcher.stale_at

    async def _wind_down(self, containers: Containers, slots: Sequence[Slot], grace: int) -> Instant:
        now = self._parts.clock.now()
        self._stop_by = min(self._stop_by, now + grace)
        self._facts = self._facts._replace(ending=True)
        containers.stop(self._placement, slots, self._stop_by)
        if containers.busy:
            return self._stop_by if now < self._stop_by else NEVER
        await self.runs.stop()
        await self._launcher.release(uid := uid_of(self.pod))
        if drivers := self._parts.drivers:
            drivers.release(uid, self._changed, self.pod)
            # A final phase frees the pod's devices for the next one.
            if drivers.holds(uid, only_devices=True):
                return NEVER
        self._facts = self._facts._replace(ended=True)
        return NEVER
