"""The pod resources API, by which monitoring agents learn which container has which devices, CPUs and memory."""

from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING

from kubette.api.objects import Key, Object, key_of, name_of, namespace_of, uid_of
from kubette.node.placement.contract import Held, Holding
from kubette.node.placement.placer import Placer
from kubette.rpc.errors import RpcError
from kubette.rules.containers import main_and_sidecars
from kubette.rules.resources import is_huge_pages

if TYPE_CHECKING:
    from kubette.rpc.messages import Message
    from kubette.rpc.server import Handler


class PodResources:
    def __init__(self, placer: Placer, pods: Callable[[], Iterable[Object]], gates: frozenset[str]) -> None:
        """`pods` gives those that the node has admitted and that have not ended."""
        self._placer, self._pods, self._gates = placer, pods, gates
        self.claims: Callable[[Object, Object], list[Message]] = lambda pod, container: []
        """The DynamicResource messages of a container."""

    @property
    def handlers(self) -> dict[str, "Handler"]:
        return {"List": self._list, "Get": self._get, "GetAllocatableResources": self._allocatable}

    async def _list(self, _: "Message") -> "Message":
        held = self._placer.held()
        return {"pod_resources": [self._describe(pod, held) for pod in self._pods()]}

    async def _get(self, request: "Message") -> "Message":
        if "KubeletPodResourcesGet" not in self._gates:
            raise RpcError("UNKNOWN", "PodResources API Get method disabled")
        key = Key(request["pod_namespace"], request["pod_name"])
        for pod in self._pods():
            if key_of(pod) == key:
                return {"pod_resources": self._describe(pod, self._placer.held())}
        raise RpcError("UNKNOWN", f"pod {key.name} in namespace {key.namespace} not found")

    async def _allocatable(self, _: "Message") -> "Message":
        return _by_kind(self._placer.allocatable())

    def _describe(self, pod: Object, held: Held) -> "Message":
        spec, shows_claims = pod["spec"], "KubeletPodResourcesDynamicResources" in self._gates
        containers = [
            {
                "name": container["name"],
                "dynamic_resources": self.claims(pod, container) if shows_claims else [],
                **_by_kind(held.get(uid_of(pod), {}).get(container["name"], ())),
            }
            for container in main_and_sidecars(spec)
        ]
        return {"name": name_of(pod), "namespace": namespace_of(pod), "containers": containers}


def _by_kind(holdings: Sequence[Holding]) -> "Message":
    message: Message = {"devices": [], "cpu_ids": [], "memory": []}
    for resource, nodes, ids, size in holdings:
        topology = {"nodes": [{"ID": node} for node in sorted(nodes)]} if nodes else None
        if resource == "cpu":
            message["cpu_ids"] += map(int, ids)
        elif resource == "memory" or is_huge_pages(resource):
            message["memory"].append({"memory_type": resource, "size": size, "topology": topology})
        else:
            message["devices"].append({"resource_name": resource, "device_ids": ids, "topology": topology})
    return message
