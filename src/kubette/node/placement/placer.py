"""The topology manager: admits a pod once every manager has set aside what its containers need."""

import asyncio
from collections.abc import Sequence
from typing import TYPE_CHECKING

from kubette.api.objects import Object, uid_of
from kubette.node.lifecycle import Waiting
from kubette.node.placement.contract import Held, Hint, Holding, Manager, Refused
from kubette.node.placement.hints import best_hint
from kubette.node.placement.needs import is_eligible
from kubette.node.runtime import ContainerConfig, Resources
from kubette.rules.containers import lasting_containers
from kubette.rules.resources import requests_of

if TYPE_CHECKING:
    from kubette.node.placement.cpus import CpuManager
    from kubette.node.placement.memory import MemoryManager


class Placer:
    def __init__(
        self,
        numa_nodes: Sequence[int] = (0,),
        policy: str = "none",
        scope: str = "container",
        cpus: "CpuManager | None" = None,
        memory: "MemoryManager | None" = None,
    ) -> None:
        self.numa_nodes, self._policy, self._scope = numa_nodes, policy, scope
        self.cpus, self._memory = cpus, memory
        self.managers: list[Manager] = [manager for manager in (cpus, memory) if manager]
        self._admitting = asyncio.Lock()

    async def admit(self, pod: Object) -> Waiting | None:
        """All or nothing. Returns why not."""
        async with self._admitting:
            # What a pod was given before a restart is not judged again.
            strict = self._policy in ("restricted", "single-numa-node") and uid_of(pod) not in self.held()
            try:
                hint = self._align(pod, None, strict=strict) if self._scope == "pod" else None
                for container in lasting_containers(pod["spec"]) if self.managers else ():
                    hint = hint if self._scope == "pod" else self._align(pod, container, strict=strict)
                    for manager in self.managers:
                        await manager.allocate(pod, container, hint)
            except Refused as refusal:
                self.release(uid_of(pod))
                return Waiting(refusal.reason, str(refusal))
        return None

    def _align(self, pod: Object, container: Object | None, *, strict: bool) -> Hint | None:
        if self._policy == "none":
            return None
        offers = {name: hints for manager in self.managers for name, hints in manager.hints(pod, container).items()}
        hint = best_hint(offers, self.numa_nodes, single=self._policy == "single-numa-node")
        if strict and not hint.preferred:
            raise Refused("Resources cannot be allocated with Topology locality", "TopologyAffinityError")
        return hint if offers else None

    async def configure(self, pod: Object, container: Object, config: ContainerConfig) -> ContainerConfig:
        for manager in self.managers:
            config = await manager.configure(pod, container, config)
        return config

    def unthrottled(self, uid: str, container: str | None, resources: Resources) -> Resources:
        """Without the CPU quota, if the container has CPUs of its own. None stands for the pod, and any container."""
        return self.cpus.unthrottled(uid, container, resources) if self.cpus else resources

    def resize_refusal(self, granted: Object, wanted: Object) -> Waiting | None:
        """What has been set aside is never changed."""
        policies = (
            (self.cpus, "cpu", 'CPU Manager policy "static"'),
            (self._memory, "memory", 'Memory Manager policy "Static"'),
        )
        for manager, resource, policy in policies:
            if manager and is_eligible(wanted) and _requests(granted, resource) != _requests(wanted, resource):
                return Waiting("Infeasible", f"Resize is infeasible for Guaranteed Pods alongside {policy}")
        return None

    def release(self, uid: str) -> None:
        for manager in self.managers:
            manager.release(uid)

    def held(self) -> Held:
        merged: dict[str, dict[str, list[Holding]]] = {}
        for manager in self.managers:
            for uid, containers in manager.held().items():
                for name, holdings in containers.items():
                    merged.setdefault(uid, {}).setdefault(name, []).extend(holdings)
        return merged

    def allocatable(self) -> list[Holding]:
        return [holding for manager in self.managers for holding in manager.allocatable()]


def _requests(pod: Object, resource: str) -> list[object]:
    return [requests_of(container).get(resource) for container in lasting_containers(pod["spec"])]
