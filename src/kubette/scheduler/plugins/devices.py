"""Places a pod where its ResourceClaims can have devices."""

from collections.abc import Collection, Iterator
from typing import TYPE_CHECKING

from kubette.api.ids import DEVICE_CLASSES, RESOURCE_CLAIMS, RESOURCE_SLICES
from kubette.rules.device_claims import device_claims_of
from kubette.scheduler.framework import Candidate, ClaimPlugin, Happening, NodeFilter, Rejection, Unschedulable
from kubette.scheduler.nodes import NodeInfo
from kubette.scheduler.pods import PodInfo

if TYPE_CHECKING:
    from kubette.scheduler.devices.allocator import Allocator

_FREED = "a device was freed"


class DynamicResources(ClaimPlugin):
    name = "DynamicResources"
    retry_on = (RESOURCE_CLAIMS, DEVICE_CLASSES, RESOURCE_SLICES)

    def _allocator(self) -> "Allocator":
        if self.cluster.allocator is None:
            from kubette.scheduler.devices.allocator import Allocator

            self.cluster.allocator = Allocator(self.client, self.informers, lambda: self.cluster.announce(_FREED))
        return self.cluster.allocator

    def awaits(self, pod: Candidate) -> Iterator[Happening]:
        if "resourceClaims" in pod.spec:
            yield from (_FREED, DEVICE_CLASSES, RESOURCE_SLICES)
            yield from ((RESOURCE_CLAIMS, key) for key in device_claims_of(pod.obj))

    def holds_back(self, pod: Candidate) -> bool:
        try:
            if "resourceClaims" in pod.spec:
                self._allocator().claims_of(pod.obj)
        except Unschedulable:
            return True
        return False

    def filter(self, pod: Candidate) -> NodeFilter | None:
        return self._allocator().filter(pod.obj) if "resourceClaims" in pod.spec else None

    async def give_way(self, pod: Candidate, rejections: Collection[Rejection]) -> None:
        if "resourceClaims" in pod.spec:
            await self._allocator().give_back(pod.obj, rejections)

    def reserve(self, pod: Candidate, node: NodeInfo) -> None:
        if "resourceClaims" in pod.spec:
            self._allocator().reserve(pod.obj, node)

    async def prepare_binding(self, pod: Candidate, node_name: str) -> bool:
        if "resourceClaims" in pod.spec:
            await self._allocator().commit(pod.obj, self.cluster.nodes.get(node_name) or NodeInfo(node_name))
        return True

    def release(self, pod: PodInfo) -> None:
        if self.cluster.allocator:
            self.cluster.allocator.release(pod.key)
