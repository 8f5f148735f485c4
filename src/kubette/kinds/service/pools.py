"""Cluster IPs and node ports. Each one that is in use has a record, so the store decides who gets it."""

import asyncio
import math
import random
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import suppress
from ipaddress import IPv4Network, IPv6Network, ip_network
from typing import TypeAlias

from kubette.api.ids import IP_ADDRESSES, SERVICE_CIDRS
from kubette.api.ips import Address, family_of, parse_ip
from kubette.api.objects import Key, Object, dig, is_terminating, labels_of
from kubette.api.status import AlreadyExists
from kubette.api.timestamps import format_time
from kubette.kinds.dependencies import Dependencies
from kubette.kinds.service.shape import node_ports_of
from kubette.registry.storage import write_failure
from kubette.store.contract import Overtaken, Record, Stale, Unavailable
from kubette.store.guards import Guard

Network: TypeAlias = IPv4Network | IPv6Network
Claim: TypeAlias = Address | int
"""A cluster IP or a node port."""

NODE_PORTS = range(30000, 32768)
# The API does not serve this table. Its name carries the version of its records.
PORT_RECORDS = "nodeports.v1.kubette"
IP_RECORDS = str(IP_ADDRESSES)

_MANAGED_BY, _ALLOCATOR = "ipaddress.kubernetes.io/managed-by", "ipallocator.k8s.io"
_PROBES_PER_TURN = 1000


def claims_of(service: Object | None) -> set[Claim]:
    spec = dig(service, "spec", default={})
    ports = {*node_ports_of(spec), spec.get("healthCheckNodePort")}
    return {claim for claim in (*map(parse_ip, spec.get("clusterIPs", ())), *ports) if claim}


def holder_of(record: Object) -> Key | None:
    """The Service that a record was made for. Users may make IPAddresses for other ends."""
    parent = record["spec"]["parentRef"]
    if labels_of(record).get(_MANAGED_BY) != _ALLOCATOR or (parent.get("group"), parent["resource"]) != (
        None,
        "services",
    ):
        return None
    return Key(parent.get("namespace", ""), parent["name"])


def usable(network: Network) -> range:
    """As numbers: all but the network's own address and, in IPv4, that for broadcasts."""
    return range(int(network.network_address) + 1, int(network.broadcast_address) + (network.version == 6))


def _shuffled(numbers: range, chance: random.Random) -> Iterator[int]:
    """Each number once, at no cost before it is asked for."""
    size = numbers.stop - numbers.start
    if size <= 0:
        return
    first, stride = chance.randrange(size), chance.randrange(size)
    while math.gcd(stride, size) != 1:
        stride += 1
    for step in range(size):
        yield numbers.start + (first + step * stride) % size


def _upper_band_first(numbers: range, low: int, chance: random.Random) -> Iterator[int]:
    """The lowest are left to users who pick their own, until the rest have run out."""
    yield from _shuffled(numbers[low:], chance)
    yield from _shuffled(numbers[:low], chance)


def _address_of(claim: Claim) -> tuple[str, Key]:
    return PORT_RECORDS if isinstance(claim, int) else IP_RECORDS, Key("", str(claim))


class Pools:
    def __init__(self, dependencies: Dependencies) -> None:
        self._storage, self._client = dependencies.storage, dependencies.context.client
        self._store = dependencies.storage.store
        # A range that was found full is searched last, so that no allocation pays for it while another has room.
        self._last_full: dict[Network, int] = {}

    async def networks(self, family: str) -> list[Network]:
        """The ranges that new cluster IPs may come from."""
        cidrs = [record.decode() for record in (await self._store.scan(str(SERVICE_CIDRS))).records]
        networks = [ip_network(text) for cidr in cidrs if not is_terminating(cidr) for text in cidr["spec"]["cidrs"]]
        return [network for network in networks if family_of(network.network_address) == family]

    async def record(self, claim: Claim) -> Record | None:
        return await self._store.get(*_address_of(claim))

    async def take(self, claim: Claim, service: Key) -> int | None:
        """The revision of the new record, or None if somebody holds the claim."""
        labels = {_MANAGED_BY: _ALLOCATOR}
        parent = {"resource": "services", "namespace": service.namespace, "name": service.name}
        record: Object = {"metadata": {"name": str(claim), "labels": labels}, "spec": {"parentRef": parent}}
        try:
            if isinstance(claim, int):
                record["metadata"]["creationTimestamp"] = format_time(self._storage.clock.now())
                return (await self._store.swap(*_address_of(claim), 0, record)).revision
            labels["ipaddress.kubernetes.io/ip-family"] = family_of(claim)
            return int((await self._client.create(IP_ADDRESSES, record))["metadata"]["resourceVersion"])
        except (Stale, AlreadyExists):
            return None
        except Unavailable as error:
            raise write_failure(error) from None

    def still_held(self, claim: Claim, revision: int) -> Guard:
        """For a server that stalls between taking a claim and storing its Service, until the repair frees it."""

        def check(record: Record | None) -> None:
            if record is None or record.revision != revision:
                raise Overtaken

        return Guard(*_address_of(claim), check)

    async def give_back(self, claim: Claim, revision: int) -> None:
        """A record that has changed since is somebody else's. One that cannot be removed is left to the repair."""
        with suppress(Stale, Unavailable):
            await self._store.swap(*_address_of(claim), revision, None)

    def free_ips(self, networks: Sequence[Network]) -> AsyncIterator[Claim]:
        def candidates() -> Iterator[Claim]:
            for network in sorted(networks, key=lambda each: self._last_full.get(each, -1)):
                size, kind = network.num_addresses, type(network.network_address)
                low = min(max(16, size // 16), 256) if size > 16 else 0
                yield from map(kind, _upper_band_first(usable(network), low, self._storage.random))
                self._last_full[network] = self._store.revision

        return self._free(candidates())

    def free_ports(self) -> AsyncIterator[Claim]:
        return self._free(_upper_band_first(NODE_PORTS, len(NODE_PORTS) // 32, self._storage.random))

    async def _free(self, candidates: Iterator[Claim]) -> AsyncIterator[Claim]:
        for probes, claim in enumerate(candidates, 1):
            if not await self.record(claim):
                yield claim
            elif probes % _PROBES_PER_TURN == 0:
                await asyncio.sleep(0)
