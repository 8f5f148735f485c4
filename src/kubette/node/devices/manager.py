"""The device manager: sets aside for each container the devices that it asks for."""

import asyncio
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING

import msgspec

from kubette.api.objects import Object, dig, put, uid_of
from kubette.base.clock import Clock
from kubette.base.tasks import Tasks
from kubette.node.devices.choice import device_hints, narrow_down
from kubette.node.devices.grants import Grant
from kubette.node.devices.inventory import Inventory
from kubette.node.kubelet_dir import KubeletDir
from kubette.node.lifecycle import container_statuses
from kubette.node.placement.checkpoint import Checkpoint
from kubette.node.placement.contract import Held, Hint, Hints, Holding, Refused
from kubette.node.placement.needs import passing_containers
from kubette.node.runtime import ContainerConfig, RuntimeFailure
from kubette.rpc.errors import RpcError
from kubette.rules.resources import limits_of, peak

if TYPE_CHECKING:
    from kubette.rpc.messages import Message

_CALL_SECONDS = 30


class _State(msgspec.Struct):
    resources: list[str] = []
    pods: dict[str, dict[str, dict[str, Grant]]] = {}
    """By uid, container and resource."""


class DeviceManager:
    def __init__(
        self, directory: KubeletDir, numa_nodes: Sequence[int], clock: Clock, tasks: Tasks, changed: Callable[[], None]
    ) -> None:
        """`changed` is called when devices have come, gone or changed their health."""
        self._directory, self._numa_nodes, self._changed = directory, numa_nodes, changed
        self._checkpoint = Checkpoint(directory.path / "device_manager_state")
        try:
            self._state = msgspec.convert(self._checkpoint.read() or {}, _State)
        except msgspec.ValidationError as error:
            raise self._checkpoint.refuse(str(error)) from None
        self._unconfirmed = {(uid, name) for uid, containers in self._state.pods.items() for name in containers}
        """Containers whose devices are known only from the checkpoint: the machine may have restarted since."""
        self._choosing = asyncio.Lock()
        self.inventory = Inventory(directory.device_plugins, clock, tasks, self._inventory_changed)
        self.inventory.expect(self._state.resources)

    def _inventory_changed(self) -> None:
        if (resources := sorted(self.inventory.pools.keys() - self.inventory.lapsed)) != self._state.resources:
            self._state.resources = resources
            self._checkpoint.try_write(msgspec.to_builtins(self._state))
        self._changed()

    def counts(self) -> dict[str, tuple[int, int]]:
        """Of each resource, all devices and the healthy ones."""
        pools = self.inventory.pools.items()
        return {name: (len(pool), sum(device.healthy for device in pool.values())) for name, pool in pools}

    def _wanted(self, pod: Object, container: Object | None) -> dict[str, int]:
        limits = limits_of(container) if container else peak(pod["spec"], limits_of)
        return {name: count.units for name, count in limits.items() if count and name in self.inventory.pools}

    def _granted(self, uid: str, container: str) -> dict[str, Grant]:
        return self._state.pods.get(uid, {}).get(container, {})

    def _ids(self, uid: str, resource: str) -> Iterator[tuple[str, str]]:
        """Each with its container."""
        for name, grants in self._state.pods.get(uid, {}).items():
            yield from ((each, name) for each in (grants[resource].devices if resource in grants else ()))

    def _free(self, resource: str) -> list[str]:
        taken = {each for uid in self._state.pods for each, _ in self._ids(uid, resource)}
        return [name for name, device in self.inventory.pools[resource].items() if device.healthy and name not in taken]

    def _inherited(self, pod: Object, resource: str) -> list[str]:
        """An init container has ended before the next container starts, which can so have its devices."""
        passing, held = passing_containers(pod), list(self._ids(uid_of(pod), resource))
        kept = {each for each, name in held if name not in passing}
        return list(dict.fromkeys(each for each, _ in held if each not in kept))

    def hints(self, pod: Object, container: Object | None) -> Hints:
        hints = {}
        for resource, count in self._wanted(pod, container).items():
            pool = self.inventory.pools[resource]
            if any(device.nodes for device in pool.values()):
                held = self._ids(uid_of(pod), resource)
                own = list({each for each, name in held if container is None or name == container["name"]})
                inherited, free = (own, []) if own else (self._inherited(pod, resource), self._free(resource))
                hints[resource] = device_hints(pool, count, inherited, free, self._numa_nodes)
        return hints

    async def allocate(self, pod: Object, container: Object, hint: Hint | None) -> None:
        # One that an earlier run admitted is not failed for want of a plugin that is about to come back.
        if not dig(pod, "status", "startTime"):
            await self._grant(pod, container, hint)

    async def _grant(self, pod: Object, container: Object, hint: Hint | None) -> None:
        uid, name = uid_of(pod), container["name"]
        for resource, count in self._wanted(pod, container).items():
            if resource in self._granted(uid, name):
                continue
            try:
                async with self._choosing:
                    ids = await self._choose(pod, resource, count, hint)
                    answer = await self._ask(resource, "Allocate", {"devices_ids": ids})
                    grant = Grant.of(ids, self.inventory.pools[resource], answer)
                    self._state.pods.setdefault(uid, {}).setdefault(name, {})[resource] = grant
                self._checkpoint.write(msgspec.to_builtins(self._state))
            except (RpcError, OSError) as error:
                raise Refused(str(error)) from None

    async def _choose(self, pod: Object, resource: str, count: int, hint: Hint | None) -> list[str]:
        pool, inherited, free = self.inventory.pools[resource], self._inherited(pod, resource), self._free(resource)
        if not any(device.healthy for device in pool.values()):
            raise Refused(f"no healthy devices present; cannot allocate unhealthy devices {resource}")
        if len(inherited) + len(free) < count:
            figures = f"Requested: {count - len(inherited)}, Available: {len(free)}"
            raise Refused(f"requested number of devices unavailable for {resource}. {figures}")
        choice = narrow_down(pool, count, inherited, free, hint)
        if len(choice.certain) == count or not self.inventory.asks_for(resource, "get_preferred_allocation_available"):
            return choice.settled(count)
        question = {
            "available_deviceIDs": [*choice.certain, *choice.optional],
            "must_include_deviceIDs": choice.certain,
            "allocation_size": count,
        }
        return choice.settled(count, (await self._ask(resource, "GetPreferredAllocation", question))["deviceIDs"])

    async def _call(self, resource: str, method: str, request: "Message") -> "Message":
        if (link := self.inventory.links.get(resource)) is None:
            raise RpcError("UNAVAILABLE", f"the device plugin of {resource} is not registered")
        return await link.channel.call(method, request, _CALL_SECONDS)

    async def _ask(self, resource: str, method: str, question: "Message") -> "Message":
        """About one container."""
        reply = await self._call(resource, method, {"container_requests": [question]})
        answers: list[Message] = reply["container_responses"]
        if not answers and method == "Allocate":
            raise Refused(f"no containers return in allocation response of {resource}")
        return answers[0] if answers else {"deviceIDs": []}

    async def configure(self, pod: Object, container: Object, config: ContainerConfig) -> ContainerConfig:
        holder = uid_of(pod), container["name"]
        try:
            await self._grant(pod, container, None)  # If the plugin came after the pod, or the checkpoint was removed.
        except Refused as refusal:
            raise RuntimeFailure(str(refusal)) from None
        for resource, grant in list(self._granted(*holder).items()):
            if holder in self._unconfirmed and {self._health(resource, each) for each in grant.devices} != {"Healthy"}:
                raise RuntimeFailure(f"waiting for the plugin of {resource} to report its devices healthy")
            if self.inventory.asks_for(resource, "pre_start_required"):
                try:
                    await self._call(resource, "PreStartContainer", {"devices_ids": list(grant.devices)})
                except RpcError as error:
                    raise RuntimeFailure(f"device plugin PreStartContainer rpc failed with err: {error}") from None
            config = grant.added_to(config, self._directory)
        self._unconfirmed.discard(holder)
        return config

    def release(self, uid: str) -> None:
        if containers := self._state.pods.pop(uid, None):
            self._unconfirmed -= {(uid, name) for name in containers}
            self._checkpoint.try_write(msgspec.to_builtins(self._state))

    def holds(self, uid: str) -> bool:
        return uid in self._state.pods

    def held(self) -> Held:
        return {
            uid: {
                name: [holding for resource, grant in grants.items() for holding in grant.holdings(resource)]
                for name, grants in containers.items()
            }
            for uid, containers in self._state.pods.items()
        }

    def allocatable(self) -> list[Holding]:
        return [
            Holding(resource, device.nodes, [name])
            for resource, pool in self.inventory.pools.items()
            for name, device in pool.items()
            if device.healthy
        ]

    def _health(self, resource: str, device: str) -> str:
        offered = self.inventory.pools.get(resource, {}).get(device)
        if offered is None or resource not in self.inventory.links:
            return "Unknown"
        return "Healthy" if offered.healthy else "Unhealthy"

    def note_health(self, uid: str, status: Object) -> None:
        """Add that of its devices to each container's entry in a pod's status."""
        for entry in container_statuses(status) if self.holds(uid) else ():
            resources = [
                {"name": name, "resources": [{"resourceID": i, "health": self._health(name, i)} for i in grant.devices]}
                for name, grant in self._granted(uid, entry["name"]).items()
            ]
            put(entry, "allocatedResourcesStatus", resources)
