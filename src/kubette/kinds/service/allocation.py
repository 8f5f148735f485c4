"""Gives a Service its cluster IPs and node ports before it is written, and gives back what it ends up without."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from itertools import islice

from kubette.api.fields import Field
from kubette.api.ids import ENDPOINTS, SERVICES
from kubette.api.ips import family_of, parse_ip
from kubette.api.names import dns_1035_label
from kubette.api.objects import Key, key_of, name_of
from kubette.api.status import ApiError, InternalError, Invalid, Timeout
from kubette.kinds.dependencies import Dependencies
from kubette.kinds.service import shape
from kubette.kinds.service.families import choose_families
from kubette.kinds.service.pools import NODE_PORTS, Claim, Pools, claims_of, holder_of, usable
from kubette.registry.resource import Write

# What upstream shows in a dry run: just past the range, so that nobody takes it for a reservation.
_FIRST_PRETENDED_PORT = 32769
# etcd limits the conditions of a transaction. The oldest claims are the first to be taken for abandoned.
_MOST_GUARDS = 32


class Allocator:
    def __init__(self, dependencies: Dependencies) -> None:
        self._pools, self._store = Pools(dependencies), dependencies.storage.store
        self._client = dependencies.context.client
        self._families = [family_of(cidr.network_address) for cidr in dependencies.service_cidrs]

    @asynccontextmanager
    async def around(self, write: Write) -> AsyncIterator[None]:
        if write.request.subresource and write.operation != "DELETE":
            yield
            return
        key, allocation = key_of(write.obj), _Allocation(self._pools, write)
        held = await self._records(claims_of(write.old), key)
        try:
            if write.operation != "DELETE":
                await allocation.fill_in(self._families)
                oldest = islice(allocation.taken.items(), _MOST_GUARDS)
                write.guards += tuple(self._pools.still_held(claim, revision) for claim, revision in oldest)
            yield
        except Timeout:
            raise  # The write may yet happen. If it does not, the repair frees what it took.
        except Exception:
            await self._give_back_unused(allocation.taken, key)
            raise
        if not write.request.dry_run:
            await self._give_back_unused(held | allocation.taken, key)
        if write.operation == "DELETE":
            with suppress(ApiError):
                await self._client.delete(ENDPOINTS, key)

    async def _records(self, claims: set[Claim], service: Key) -> dict[Claim, int]:
        found = {claim: await self._pools.record(claim) for claim in claims}
        return {claim: each.revision for claim, each in found.items() if each and holder_of(each.decode()) == service}

    async def _give_back_unused(self, records: dict[Claim, int], service: Key) -> None:
        """The store says what is in use, since a write may end as a deletion, or fail after it has happened."""
        stored = await self._store.get(str(SERVICES), service)
        in_use = claims_of(stored.decode() if stored else None)
        for claim, revision in records.items():
            if claim not in in_use:
                await self._pools.give_back(claim, revision)


class _Allocation:
    """The part of one create or update."""

    def __init__(self, pools: Pools, write: Write) -> None:
        self.taken: dict[Claim, int] = {}
        self._pools, self._write, self._key = pools, write, key_of(write.obj)
        self._spec = Field.root(write.obj, write.old)["spec"]
        # A record needs its Service's name, and validation is about to refuse a bad one.
        self._pretend = write.request.dry_run or bool(dns_1035_label(self._key.name))
        self._pretended: set[int] = set()

    async def fill_in(self, families: list[str]) -> None:
        spec = self._spec
        if spec.old:
            shape.keep_allocated(spec.value, spec.old)
        shape.align_cluster_ips(spec.value, spec.old)
        choose_families(spec, families)
        self._stop_on_errors()
        if shape.needs_cluster_ip(spec.value) and "None" not in (spec["clusterIP"].value, spec["clusterIP"].old):
            await self._cluster_ips()
        if shape.may_have_node_ports(spec.value):
            await (self._changed_node_ports() if spec.updating else self._first_node_ports())
        if shape.needs_health_check(spec.value) and not (spec.old and shape.needs_health_check(spec.old)):
            await self._health_check_port()

    def _stop_on_errors(self) -> None:
        if errors := self._spec.findings.errors:
            raise Invalid.of("", "Service", name_of(self._write.obj), errors)

    async def _take(self, claim: Claim) -> bool:
        if revision := await self._pools.take(claim, self._key):
            self.taken[claim] = revision
        return bool(revision)

    async def _take_any(self, free: AsyncIterator[Claim], what: str) -> Claim:
        async for claim in free:
            if await self._take(claim):
                return claim
        raise InternalError.of(f"failed to allocate a {what}: range is full")

    async def _cluster_ips(self) -> None:
        spec, had = self._spec.value, len(self._spec["clusterIPs"].old or ())
        ips = list(spec.get("clusterIPs", ()))
        for position, family in list(enumerate(spec["ipFamilies"]))[had:]:
            if position < len(ips):
                if problem := await self._chosen_ip(ips[position], family):
                    self._spec["clusterIPs"].invalid(f"failed to allocate IP {ips[position]}: {problem}")
                    self._stop_on_errors()
            else:
                ips.append(await self._any_ip(family))
        spec["clusterIP"], spec["clusterIPs"] = ips[0], ips

    async def _chosen_ip(self, text: str, family: str) -> str | None:
        address, networks = parse_ip(text), await self._pools.networks(family)
        if not address or not any(int(address) in usable(network) for network in networks):
            return "the provided network does not match the current range"
        return None if self._pretend or await self._take(address) else "provided IP is already allocated"

    async def _any_ip(self, family: str) -> str:
        networks = await self._pools.networks(family)
        if self._pretend and networks:
            return str(networks[0].network_address)
        return str(await self._take_any(self._pools.free_ips(networks), "serviceIP"))

    async def _first_node_ports(self) -> None:
        """The protocols of one port share a node port."""
        ports = list(self._spec["ports"])
        shared = {port["port"].value: port["nodePort"].value for port in reversed(ports) if port["nodePort"]}
        claimed: set[tuple[int, int]] = set()
        for port in ports:
            if port["nodePort"] or shape.gets_node_ports(self._spec.value):
                number = port["port"].value
                wanted = port["nodePort"].value or shared.get(number)
                if not wanted or (number, wanted) not in claimed:
                    wanted = await self._node_port(port["nodePort"].holding(wanted))
                port.value["nodePort"] = wanted
                shared.setdefault(number, wanted)
                claimed.add((number, wanted))

    async def _changed_node_ports(self) -> None:
        held, seen = shape.node_ports_of(self._spec.old), set()
        for port in self._spec["ports"]:
            if port["nodePort"] or shape.gets_node_ports(self._spec.value):
                if (number := port["nodePort"].value) not in held:
                    held.add(number := await self._node_port(port["nodePort"]))
                port.value["nodePort"] = number
                if (use := f"{port['protocol'].value} {number}") in seen:
                    raise ApiError(f"duplicate nodePort: {{{use}}}")
                seen.add(use)

    async def _node_port(self, wanted: Field) -> int:
        if not wanted:
            return await self._any_port()
        if problem := await self._chosen_port(wanted.value):
            wanted.invalid(problem)
            self._stop_on_errors()
        return int(wanted.value)

    async def _health_check_port(self) -> None:
        if not (wanted := self._spec["healthCheckNodePort"].value):
            self._spec.value["healthCheckNodePort"] = await self._any_port()
        elif problem := await self._chosen_port(wanted):
            raise InternalError.of(f"failed to allocate requested HealthCheck NodePort {wanted}: {problem}")

    async def _chosen_port(self, port: int) -> str | None:
        if self._pretend:
            got = port not in self._pretended and not await self._pools.record(port)
            self._pretended.add(port)
        elif port not in NODE_PORTS:
            valid = f"{NODE_PORTS[0]}-{NODE_PORTS[-1]}"
            return f"provided port is not in the valid range. The range of valid ports is {valid}"
        else:
            got = await self._take(port)
        return None if got else "provided port is already allocated"

    async def _any_port(self) -> int:
        if not self._pretend:
            return int(await self._take_any(self._pools.free_ports(), "nodePort"))
        self._pretended.add(port := max(self._pretended, default=_FIRST_PRETENDED_PORT - 1) + 1)
        return port
