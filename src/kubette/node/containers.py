"""Starts, probes and stops the containers of one pod. All that takes time runs in the background."""

import asyncio
from collections.abc import Callable, Coroutine, Sequence
from itertools import takewhile
from typing import Any, NamedTuple

from kubette.api.objects import Object, dig, key_of
from kubette.base.clock import Instant
from kubette.node.configs import next_attempt
from kubette.node.downward import Placement
from kubette.node.host import Purpose
from kubette.node.launcher import Launcher, NotLaunched
from kubette.node.lifecycle import (
    NEVER,
    Slot,
    Waiting,
    grace_period,
    is_outdated,
    restart_at,
    restarts_to_resize,
    to_start,
    to_stop,
)
from kubette.node.parts import Parts
from kubette.node.pod_status import described
from kubette.node.probes import Probes, aimed
from kubette.node.runtime import RuntimeFailure
from kubette.node.setbacks import Setback

# However long its hook took, a container gets this long between the stop signal and the kill.
LEAST_GRACE = 2
_STOP_RETRY_SECONDS = 1


class _Job(NamedTuple):
    task: asyncio.Task[None]
    deadline: Instant | None
    """Of a stop. A start has none."""


def _pid_target(slot: Slot, slots: Sequence[Slot]) -> str:
    """The run whose processes an ephemeral container asks to see."""
    if not (name := slot.spec.get("targetContainerName")):
        return ""
    if run := next((each.current for each in slots if each.name == name and each.running), None):
        return run.id
    raise NotLaunched("CreateContainerConfigError", f"unable to find target container {name}: it is not running")


class Containers:
    def __init__(self, parts: Parts, launcher: Launcher, changed: Callable[[], None]) -> None:
        self._parts, self._launcher, self._changed = parts, launcher, changed
        self.starting: dict[str, int] = {}
        """The attempt that is under way, by container."""
        self._jobs: dict[str, _Job] = {}
        self._probes: dict[str, Probes] = {}
        self._setbacks: dict[str, Setback] = {}
        # Each holds, by container, the id of the last run to which this was done.
        self._replaced: dict[str, str] = {}
        self._told_to_stop: dict[str, str] = {}
        self._backed_off: dict[str, str] = {}

    @property
    def busy(self) -> bool:
        return bool(self._jobs)

    @property
    def has_news(self) -> bool:
        return any(task.done() and not (task.cancelled() or task.exception()) for task, _ in self._jobs.values())

    @property
    def is_idle(self) -> bool:
        """Whether a new one of these would know as much."""
        past = self._replaced or self._backed_off
        return not (self._jobs or self._setbacks or past or any(each.has_probes for each in self._probes.values()))

    def retire_jobs(self) -> None:
        """Only before the runtime is asked, so that what a finished job did is never missed."""
        for name in [name for name, job in self._jobs.items() if job.task.done()]:
            del self._jobs[name]
            self.starting.pop(name, None)

    def hasten(self) -> None:
        self._setbacks = {name: setback.hastened() for name, setback in self._setbacks.items()}
        for probes in self._probes.values():
            probes.resume()

    def assess(self, placement: Placement, slots: Sequence[Slot]) -> list[Slot]:
        """Add what the agent knows to what the runtime has told, probing each container while it runs."""
        running = {slot.current.id for slot in slots if slot.current and slot.running}
        for gone in self._probes.keys() - running:
            self._probes.pop(gone).stop()
        return [self._assessed(placement, slot) for slot in slots]

    def run(self, placement: Placement, slots: Sequence[Slot], sandbox_id: str) -> Instant:
        """Start what is due and replace what is unfit. Returns when more will be due."""
        now, wake = self._parts.clock.now(), NEVER
        for slot in slots:
            if slot.current and slot.running:
                probes = self._probes[slot.current.id]
                self._replace_if_unfit(placement, slot, probes.failed)
                if slot.serves and not slot.ready and (ready := probes.ready_from()):
                    wake = min(wake, ready)
        for slot in to_start(placement.pod, slots):
            if slot.name in self._jobs or self._held_back(slot, slots):
                continue
            setback = self._setbacks.get(slot.name)
            if now < (due := restart_at(slot)):
                self._note_crash_loop(placement.pod, slot)
            elif setback and now < setback.retry_at:
                due = min(setback.retry_at, setback.backs_off_at)
            else:
                self.starting[slot.name], due = next_attempt(slot), NEVER
                self._begin(placement.pod, slot, self._start(placement, slot, sandbox_id, slots), None)
            wake = min(wake, due)
        return wake

    def stop(self, placement: Placement, slots: Sequence[Slot], deadline: Instant) -> None:
        """Take the next step in ending them all by the deadline."""
        for probes in self._probes.values():
            probes.stop("startup", "liveness")
        for job in self._jobs.values():
            if job.deadline is None or job.deadline > deadline:
                job.task.cancel()
        for slot in to_stop(slots, overdue=self._parts.clock.now() >= deadline):
            if slot.name not in self._jobs:
                self._begin_stop(placement, slot, deadline, f"Stopping container {slot.name}")

    def _held_back(self, slot: Slot, slots: Sequence[Slot]) -> bool:
        """By the postStart hook of an earlier container, which is how proxies make an application wait for them."""
        earlier = takewhile(lambda each: each is not slot, slots if slot.role != "ephemeral" else ())
        return any(each.name in self.starting and dig(each.spec, "lifecycle", "postStart") for each in earlier)

    def _assessed(self, placement: Placement, slot: Slot) -> Slot:
        pod, run, now = placement.pod, slot.current, self._parts.clock.now()
        if (setback := self._setbacks.get(slot.name)) and not setback.holds_for(slot):
            del self._setbacks[slot.name]
        elif setback:
            if now >= setback.backs_off_at:
                setback = self._setbacks[slot.name] = setback.backing_off()
                self._parts.events.normal(pod, "BackOff", f'Back-off pulling image "{setback.image}"', slot.field_path)
                self._parts.events.warning(pod, "Failed", "Error: ImagePullBackOff", slot.field_path)
            slot = slot._replace(waiting=setback.waiting)
        if run is None or not slot.running:
            # The preStop hook of a container that has exited has nothing to wait for.
            if run and (job := self._jobs.get(slot.name)) and job.deadline is not None:
                job.task.cancel()
            return slot._replace(replaced=run is not None and self._replaced.get(slot.name) == run.id)
        if (probes := self._probes.get(run.id)) is None:
            probes = self._probes[run.id] = Probes(self._parts, placement, slot, self._changed)
        ready = probes.ready_from() if slot.serves else None
        return slot._replace(started=probes.started, ready=ready is not None and ready <= now)

    def _replace_if_unfit(self, placement: Placement, slot: Slot, failed: Purpose | None) -> None:
        outdated = "definition changed" if is_outdated(slot) else "resize requires restart" * restarts_to_resize(slot)
        if slot.name in self._jobs or not (failed or outdated):
            return
        assert slot.current is not None
        why = f"Container {slot.name} " + (outdated or f"failed {failed} probe")
        if outdated or slot.role == "sidecar" or placement.pod["spec"].get("restartPolicy") != "Never":
            self._replaced[slot.name] = slot.current.id
            why += ", will be restarted"
        grace = dig(slot.spec, f"{failed}Probe", "terminationGracePeriodSeconds", default=grace_period(placement.pod))
        self._begin_stop(placement, slot, self._parts.clock.now() + grace, why)

    def _note_crash_loop(self, pod: Object, slot: Slot) -> None:
        if slot.current and self._backed_off.get(slot.name) != slot.current.id:
            self._backed_off[slot.name] = slot.current.id
            message = f"Back-off restarting failed container {slot.name} in pod {described(pod)}"
            self._parts.events.warning(pod, "BackOff", message, slot.field_path)

    def _begin(self, pod: Object, slot: Slot, job: Coroutine[Any, Any, None], deadline: Instant | None) -> None:
        label = f"container {slot.name} of {key_of(pod)}"

        def finished(task: asyncio.Task[None]) -> None:
            if not task.cancelled() and (error := task.exception()):
                self._set_back(slot, Waiting("RunContainerError", repr(error)))
            elif task not in (each.task for each in self._jobs.values()):
                return  # A step has retired it, and so has seen what it did.
            self._changed()

        task = self._parts.tasks.spawn(job, label)
        # Before the count's own callback, so that the work never seems to be over in between.
        task.add_done_callback(finished)
        self._parts.clock.count(task, label)
        self._jobs[slot.name] = _Job(task, deadline)

    def _set_back(self, slot: Slot, waiting: Waiting) -> None:
        earlier = self._setbacks.get(slot.name)
        self._setbacks[slot.name] = Setback.after(earlier, waiting, self._parts.clock.now(), slot.spec["image"])

    async def _start(self, placement: Placement, slot: Slot, sandbox_id: str, slots: Sequence[Slot]) -> None:
        failures = setback.failures if (setback := self._setbacks.get(slot.name)) else 0
        try:
            container_id = await self._launcher.start(placement, slot, sandbox_id, failures, _pid_target(slot, slots))
        except NotLaunched as failure:
            waiting = Waiting(*failure.args)
            shown = waiting.reason if "Image" in waiting.reason else waiting.message
            self._parts.events.warning(placement.pod, "Failed", f"Error: {shown}", slot.field_path)
            self._set_back(slot, waiting)
            return
        self._setbacks.pop(slot.name, None)
        if container_id and not await self._hook(placement, slot, container_id, "postStart", None):
            deadline = self._parts.clock.now() + grace_period(placement.pod)
            await self._stop(placement, slot, container_id, deadline, "FailedPostStartHook")

    def _begin_stop(self, placement: Placement, slot: Slot, deadline: Instant, why: str) -> None:
        assert slot.current is not None
        self._begin(placement.pod, slot, self._stop(placement, slot, slot.current.id, deadline, why), deadline)

    async def _stop(self, placement: Placement, slot: Slot, container_id: str, deadline: Instant, why: str) -> None:
        clock, events = self._parts.clock, self._parts.events
        if self._told_to_stop.get(slot.name) != container_id:
            self._told_to_stop[slot.name] = container_id
            events.normal(placement.pod, "Killing", why, slot.field_path)
            if (left := deadline - clock.now()) > 0:
                await self._hook(placement, slot, container_id, "preStop", left)
        try:
            await self._parts.host.runtime.stop_container(container_id, max(deadline - clock.now(), LEAST_GRACE))
        except RuntimeFailure as error:
            events.warning(placement.pod, "FailedKillPod", f"error killing pod: {error}")
            await clock.sleep(_STOP_RETRY_SECONDS)

    async def _hook(self, placement: Placement, slot: Slot, run: str, purpose: Purpose, timeout: float | None) -> bool:
        """Returns whether all went well."""
        if not (handler := dig(slot.spec, "lifecycle", purpose)):
            return True
        if "sleep" in handler:
            await self._parts.clock.sleep(min(handler["sleep"].get("seconds", 0), timeout or NEVER))
            return True
        problem = await self._parts.host.perform(run, purpose, aimed(handler, slot.spec, placement.address), timeout)
        if problem is not None:
            name = f"P{purpose[1:]}Hook"
            self._parts.events.warning(placement.pod, f"Failed{name}", f"{name} failed: {problem}", slot.field_path)
        return problem is None
