"""Resizes one pod in place: gets the node's consent, then brings the cgroups in line."""

import json
from collections.abc import Sequence

from kubette.api.conditions import condition_of
from kubette.api.objects import Object, dig, uid_of
from kubette.base.clock import Instant
from kubette.node.allocation import as_allocated, reported_by, wanted_by
from kubette.node.lifecycle import NEVER, RESOURCES_ANNOTATION, Slot, Waiting, container_statuses, restarts_to_resize
from kubette.node.parts import Parts
from kubette.node.resources import container_resources, pod_resources
from kubette.node.runtime import Resources, RuntimeFailure

_RETRY_SECONDS = 10


class Resizer:
    def __init__(self, parts: Parts, pod: Object) -> None:
        self._parts = parts
        self._allocation = reported_by(pod)
        self._in_force: dict[str, tuple[str, Object]] = {
            entry["name"]: (entry["containerID"].rpartition("/")[2], entry["resources"])
            for entry in container_statuses(pod.get("status") or {})
            if "resources" in entry and dig(entry, "state", "running")
        }
        """By container, a run and the resources that it has."""
        self._of_sandbox: Resources | None = None
        """What the pod's cgroup has, while that may not be what it should have."""
        if condition_of(pod, "PodResizeInProgress"):
            self._of_sandbox = pod_resources(as_allocated(pod, self._allocation))
        self._is_granted = False
        self.pending: Waiting | None = None
        """Why the node has not granted what the spec asks for."""
        self.in_progress: Waiting | None = None
        """Without a reason, unless the last attempt failed."""

    @property
    def is_done(self) -> bool:
        """Whether the pod has what its spec asked for at the last look."""
        return self._is_granted and not (self.in_progress or self._of_sandbox)

    def allocate(self, pod: Object, *, frozen: bool) -> Object:
        """The pod with the resources that it has been granted. One that is `frozen` gets no others."""
        before, self.pending = self.pending, None
        if (wanted := wanted_by(pod)) != self._allocation and not frozen:
            granted = as_allocated(pod, self._allocation)
            if refused := self._parts.placer.resize_refusal(granted, pod) or self._parts.reallocate(pod):
                self.pending = refused
                if before is None or before.reason != refused.reason:
                    message = f"Pod resize {refused.reason}: {refused.message}"
                    self._parts.events.warning(pod, f"Resize{refused.reason}", message)
            else:
                self._of_sandbox = self._of_sandbox or pod_resources(granted)
                self._allocation = wanted
        self._is_granted = wanted == self._allocation
        return pod if self._is_granted else as_allocated(pod, self._allocation)

    def assess(self, slots: Sequence[Slot]) -> list[Slot]:
        return [slot._replace(in_force=self._resources_of(slot)) if slot.running else slot for slot in slots]

    def _resources_of(self, slot: Slot) -> Object:
        assert slot.current is not None
        if self._in_force.get(slot.name, ("",))[0] != slot.current.id:
            written = slot.current.annotations.get(RESOURCES_ANNOTATION)
            self._in_force[slot.name] = slot.current.id, json.loads(written) if written else slot.resources
        return self._in_force[slot.name][1]

    async def actuate(self, pod: Object, slots: Sequence[Slot], sandbox_id: str) -> Instant:
        """Returns when to try again. Containers that must restart for it are left to whoever runs them."""
        behind = [slot for slot in slots if slot.in_force not in (None, slot.resources)]
        if not (behind or self._of_sandbox):
            return NEVER
        runtime, goal = self._parts.host.runtime, self._parts.placer.unthrottled(uid_of(pod), None, pod_resources(pod))
        try:
            # The pod's limits must cover its containers' at every moment.
            self._of_sandbox = _covering(self._of_sandbox or goal, goal)
            await runtime.update_sandbox_resources(sandbox_id, self._of_sandbox)
            for slot in behind:
                if not restarts_to_resize(slot):
                    await self._update(pod, slot)
            if any(map(restarts_to_resize, behind)):
                self.in_progress = Waiting("")
                return NEVER
            await runtime.update_sandbox_resources(sandbox_id, goal)
        except RuntimeFailure as error:
            if self.in_progress != (failed := Waiting("Error", str(error))):
                self._parts.events.warning(pod, "ResizeError", f"Pod resize error: {error}")
            self.in_progress = failed
            return self._parts.clock.now() + _RETRY_SECONDS
        self._of_sandbox = self.in_progress = None
        sizes = [{"name": name, "resources": resources} for name, resources in self._allocation.items()]
        summary = json.dumps({"containers": sizes}, separators=(",", ":"))
        self._parts.events.normal(pod, "ResizeCompleted", f"Pod resize completed: {summary}")
        return NEVER

    async def _update(self, pod: Object, slot: Slot) -> None:
        assert slot.current is not None
        runtime, resources = self._parts.host.runtime, container_resources(pod, slot.spec)
        had = container_resources(pod, {**slot.spec, "resources": slot.in_force}).memory_limit_bytes
        if 0 < (limit := resources.memory_limit_bytes) < (had or NEVER):
            used = (await runtime.container_stats(slot.current.id)).memory_working_set_bytes
            if used >= limit:
                attempt = f'attempting to set container "{slot.name}" memory limit ({limit})'
                raise RuntimeFailure(f"cannot decrease memory limits: {attempt} below current usage ({used})")
        resources = self._parts.placer.unthrottled(uid_of(pod), slot.name, resources)
        await runtime.update_container_resources(slot.current.id, resources)
        self._in_force[slot.name] = slot.current.id, slot.resources


def _covering(first: Resources, second: Resources) -> Resources:
    """The higher of each limit, where none at all is the highest."""

    def higher(*limits: int) -> int:
        return max(limits) if all(limits) else 0

    return second._replace(
        cpu_limit_millis=higher(first.cpu_limit_millis, second.cpu_limit_millis),
        memory_limit_bytes=higher(first.memory_limit_bytes, second.memory_limit_bytes),
    )
