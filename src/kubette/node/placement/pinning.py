"""Keeps the running containers of one pod on the CPUs that are theirs, as the shared pool shrinks and grows."""

import logging
from collections.abc import Sequence

from kubette.api.objects import Object, key_of, uid_of
from kubette.api.timestamps import parse_duration
from kubette.base.clock import Instant
from kubette.node.lifecycle import NEVER, Slot
from kubette.node.parts import Parts
from kubette.node.resources import container_resources
from kubette.node.runtime import RuntimeFailure

log = logging.getLogger(__name__)

_SHORTEST_PERIOD = 0.1


class Pinning:
    def __init__(self, parts: Parts) -> None:
        self._parts = parts
        self._applied: dict[str, str] = {}
        """By run."""

    async def follow(self, pod: Object, slots: Sequence[Slot], sandbox_id: str, *, starting: bool) -> Instant:
        """Returns when to look again: after a failure, or while a container that is `starting` may yet appear."""
        parts, again = self._parts, starting
        if (cpus := parts.placer.cpus) is None:
            return NEVER
        runs = [run for run in await parts.host.runtime.list_containers(sandbox_id) if run.state == "running"]
        self._applied = {run.id: self._applied[run.id] for run in runs if run.id in self._applied}
        by_name = {slot.name: slot for slot in slots}
        for run in runs:
            # An update replaces all limits, and must not get ahead of a resize.
            slot = by_name[run.name]
            container = slot.spec if slot.in_force is None else slot.spec | {"resources": slot.in_force}
            resources = cpus.pinned(uid_of(pod), run.name, container_resources(pod, container))
            if self._applied.pop(run.id, None) != resources.cpuset_cpus:
                try:
                    await parts.host.runtime.update_container_resources(run.id, resources)
                except RuntimeFailure as error:
                    log.info(
                        "cannot move %s of %s to the CPUs %s: %s", run.name, key_of(pod), resources.cpuset_cpus, error
                    )
                    again = True
                    continue
            self._applied[run.id] = resources.cpuset_cpus
        period = max(parse_duration(parts.config.cpu_manager_reconcile_period), _SHORTEST_PERIOD)
        return parts.clock.now() + period if again else NEVER
