"""The topology manager: admits a pod once every manager has set aside what its containers need."""

import asyncio
from collections.abc import Sequence

from kubette.api.objects import Object, uid_of
from kubette.node.lifecycle import Waiting
from kubette.node.placement.contract import Held, Hint, Holding, Manager, Refused
from kubette.node.placement.hints import best_hint
from kubette.node.runtime import ContainerConfig
from kubette.rules.containers import lasting_containers


class Placer:
    def __init__(self, numa_nodes: Sequence[int] = (0,), policy: str = "none", scope: str = "container") -> None:
        self.numa_nodes, self._policy, self._scope = numa_nodes, policy, scope
        self.managers: list[Manager] = []
        self._admitting = asyncio.Lock()

    async def admit(self, pod: Object) -> Waiting | None:
        """All or nothing. Returns why not."""
        async with self._admitting:
            try:
                hint = self._align(pod, None) if self._scope == "pod" else None
                for container in lasting_containers(pod["spec"]) if self.managers else ():
                    hint = hint if self._scope == "pod" else self._align(pod, container)
                    for manager in self.managers:
                        await manager.allocate(pod, container, hint)
            except Refused as refusal:
                self.release(uid_of(pod))
                return Waiting(refusal.reason, str(refusal))
        return None

    def _align(self, pod: Object, container: Object | None) -> Hint | None:
        if self._policy == "none":
            return None
        offers = {name: hints for manager in self.managers for name, hints in manager.hints(pod, container).items()}
        hint = best_hint(offers, self.numa_nodes, single=self._policy == "single-numa-node")
        if not hint.preferred and self._policy != "best-effort":
            raise Refused("Resources cannot be allocated with Topology locality", "TopologyAffinityError")
        return hint if offers else None

    async def configure(self, pod: Object, container: Object, config: ContainerConfig) -> ContainerConfig:
        for manager in self.managers:
            config = await manager.configure(pod, container, config)
        return config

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
