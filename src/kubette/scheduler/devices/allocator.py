"""Allocates a pod's ResourceClaims, and remembers what it has given until the cache shows it."""

from collections.abc import Callable, Collection, Iterator

from kubette.api.ids import DEVICE_CLASSES, RESOURCE_CLAIMS, RESOURCE_SLICES
from kubette.api.objects import Key, Object, dig, finalizers_of, is_terminating, key_of, uid_of
from kubette.api.status import ApiError
from kubette.base.tasks import Turns
from kubette.client.client import Client
from kubette.control.informers import Informers
from kubette.rules.affinity import node_selector_test
from kubette.rules.device_claims import (
    FINALIZER,
    MOST_CONSUMERS,
    NoClaim,
    allocation_of,
    claim_key,
    consumers_of,
    device_claims_of,
    is_reserved_for,
    may_use,
    status_with_consumer,
    with_finalizer,
)
from kubette.scheduler.devices.inventory import DeviceId, Inventory
from kubette.scheduler.devices.search import GaveUp, Search, allocation_for, requests_of
from kubette.scheduler.framework import NodeFilter, Rejection, Unschedulable, rejection
from kubette.scheduler.nodes import NodeInfo

# How many choices a search may take back. They are counted and not timed, so that results repeat.
_PATIENCE_PER_NODE, _PATIENCE_PER_POD, _LEAST_PATIENCE = 10_000, 50_000, 100

_ELSEWHERE = rejection("resourceclaim not available on the node", final=True)
_NO_DEVICES = rejection("cannot allocate all claims", final=True)
_GAVE_UP = rejection("timed out trying to allocate devices", final=True)


class _Hold:
    """An allocation that the cache does not show yet."""

    def __init__(self, claim: Object, allocation: Object) -> None:
        self.uid, self.allocation = uid_of(claim), allocation
        self.pods: set[Key] = set()
        self.sent_over = 0
        """The version of the claim that a write may yet replace. Until the cache is past it, the devices stay taken."""


def _exclusive(allocation: Object | None) -> list[DeviceId]:
    results = dig(allocation, "devices", "results", default=())
    return [(each["driver"], each["pool"], each["device"]) for each in results if not each.get("adminAccess")]


def _by_device(claim: Object) -> list[DeviceId]:
    return _exclusive(allocation_of(claim))


def _version(claim: Object) -> int:
    return int(claim["metadata"]["resourceVersion"])


class Allocator:
    """All profiles share one."""

    def __init__(self, client: Client, informers: Informers, freed: Callable[[], None]) -> None:
        self._client, self._freed = client, freed
        self._claims, self._classes = informers[RESOURCE_CLAIMS], informers[DEVICE_CLASSES]
        self._slices, self._allocated = informers[RESOURCE_SLICES], self._claims.index(_by_device)
        self._holds: dict[Key, _Hold] = {}
        self._held: set[DeviceId] = set()
        self._turns = Turns()
        self._claims.observe(self._claim_changed)

    def _claim_changed(self, old: Object | None, new: Object | None) -> None:
        hold = self._holds.get(key := key_of(new or old or {}))
        if hold and (not new or uid_of(new) != hold.uid or allocation_of(new) or _version(new) > hold.sent_over > 0):
            self._drop(key)
        if allocation_of(old) and allocation_of(old) != allocation_of(new):
            self._freed()

    def _drop(self, key: Key) -> None:
        devices = _exclusive(self._holds.pop(key).allocation)
        self._held.difference_update(devices)
        if not all(map(self._in_use, devices)):
            self._freed()

    def _in_use(self, device: DeviceId) -> bool:
        return device in self._held or self._allocated.count(device) > 0

    def _allocation(self, claim: Object) -> Object | None:
        return hold.allocation if (hold := self._holds.get(key_of(claim))) else allocation_of(claim)

    def claims_of(self, pod: Object) -> list[Object]:
        """Raises Unschedulable."""
        try:
            return list({key_of(claim): claim for claim in self._usable_claims(pod)}.values())
        except NoClaim as error:
            raise Unschedulable(str(error)) from None

    def _usable_claims(self, pod: Object) -> Iterator[Object]:
        for entry in pod["spec"]["resourceClaims"]:
            if key := claim_key(pod, entry):
                if (claim := self._claims.get(key)) is None:
                    raise NoClaim(f'could not find ResourceClaim "{key}"')
                if is_terminating(claim):
                    raise NoClaim(f'resourceclaim "{key.name}" is being deleted')
                if not may_use(pod, entry, claim):
                    raise NoClaim(f"ResourceClaim {key} was not created for pod {key_of(pod)} (pod is not owner)")
                yield claim

    def filter(self, pod: Object) -> NodeFilter:
        claims = self.claims_of(pod)
        if any(len(consumers_of(claim)) >= MOST_CONSUMERS and not is_reserved_for(claim, pod) for claim in claims):
            raise Unschedulable("resourceclaim in use")
        reaches = [node_selector_test(dig(self._allocation(claim), "nodeSelector")) for claim in claims]
        search_on = self._searcher(claims)

        def test(node: NodeInfo) -> Rejection | None:
            if not all(reach(node.name, node.labels) for reach in reaches):
                return _ELSEWHERE
            return outcome if isinstance(outcome := search_on(node), Rejection) else None

        return test

    def _searcher(self, claims: list[Object]) -> Callable[[NodeInfo], Search | Rejection]:
        pending = [claim for claim in claims if self._allocation(claim) is None]
        requests = [ways for claim in pending for ways in requests_of(claim, self._classes)]
        inventory, left = Inventory(self._slices), _PATIENCE_PER_POD

        def search_on(node: NodeInfo) -> Search | Rejection:
            nonlocal left
            patience = max(_LEAST_PATIENCE, min(_PATIENCE_PER_NODE, left))
            search = Search(inventory.pools(node.name, node.labels) if requests else (), self._in_use, patience)
            try:
                return search if search.solve(requests) else _NO_DEVICES
            except GaveUp:
                return _GAVE_UP
            finally:
                left -= patience - search.patience

        return search_on

    def reserve(self, pod: Object, node: NodeInfo) -> None:
        search = self._searcher(claims := self.claims_of(pod))(node)
        assert isinstance(search, Search)
        for claim in claims:
            key = key_of(claim)
            if self._allocation(claim) is None:
                self._holds[key] = _Hold(claim, allocation_for(claim, search.chosen.get(key, ())))
                self._held.update(_exclusive(self._holds[key].allocation))
            if hold := self._holds.get(key):
                hold.pods.add(key_of(pod))

    def release(self, pod: Key) -> None:
        for key in [key for key, hold in self._holds.items() if pod in hold.pods]:
            self._holds[key].pods.remove(pod)
            self._drop_if_idle(key)

    def _drop_if_idle(self, key: Key) -> None:
        if (hold := self._holds.get(key)) and not hold.pods and not hold.sent_over:
            self._drop(key)

    async def commit(self, pod: Object, node: NodeInfo) -> None:
        """Write the allocations, and the pod as their consumer. Raises Unschedulable."""
        for key in device_claims_of(pod):
            # Pods that share a claim take turns, or most of their writes would conflict.
            async with self._turns[key]:
                await self._commit(pod, await self._client.get(RESOURCE_CLAIMS, key), node)

    async def _commit(self, pod: Object, claim: Object, node: NodeInfo) -> None:
        key = key_of(claim)
        if is_terminating(claim) or (len(consumers_of(claim)) >= MOST_CONSUMERS and not is_reserved_for(claim, pod)):
            raise Unschedulable(f"claim {key} takes no more consumers")
        if allocation := allocation_of(claim):
            if not node_selector_test(allocation.get("nodeSelector"))(node.name, node.labels):
                raise Unschedulable(f"claim {key} got allocated elsewhere in the meantime")
            if not is_reserved_for(claim, pod):
                await self._client.update_status(RESOURCE_CLAIMS, claim, status_with_consumer(claim, pod))
            return
        if FINALIZER not in finalizers_of(claim):
            claim = await self._client.update(RESOURCE_CLAIMS, with_finalizer(claim, True))
        hold = self._holds.get(key)
        if not hold or hold.uid != uid_of(claim) or key_of(pod) not in hold.pods:
            raise Unschedulable(f"claim {key} got deallocated in the meantime")
        earlier, hold.sent_over = hold.sent_over, _version(claim)
        status = status_with_consumer(claim, pod) | {"allocation": hold.allocation}
        try:
            await self._client.update_status(RESOURCE_CLAIMS, claim, status)
        except ApiError as error:
            # Only a refusal shows that nothing was written.
            if error.code < 500:
                hold.sent_over = earlier
                self._drop_if_idle(key)
            raise

    async def give_back(self, pod: Object, rejections: Collection[Rejection]) -> None:
        """Free a claim that ties the pod to nodes that will not do, unless someone else uses it."""
        if _ELSEWHERE not in rejections:
            return
        for claim in filter(None, map(self._claims.get, device_claims_of(pod))):
            hold = self._holds.get(key_of(claim))
            is_shared = (hold and hold.pods) or any(each["uid"] != uid_of(pod) for each in consumers_of(claim))
            if dig(self._allocation(claim), "nodeSelector") and not is_shared:
                claim = await self._client.update_status(RESOURCE_CLAIMS, claim, {})
                await self._client.update(RESOURCE_CLAIMS, with_finalizer(claim, False))
                return
