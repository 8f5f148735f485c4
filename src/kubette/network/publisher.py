"""Makes NodePorts and load balancers answer on the host, by relays into the fabric."""

import errno
import itertools
import socket
import zlib
from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import partial
from ipaddress import IPv4Address, IPv6Address, ip_address
from typing import NamedTuple
from typing import Protocol as Interface

from kubette.api.ids import ENDPOINT_SLICES, SERVICES
from kubette.api.ips import Address
from kubette.api.objects import Key, Object, dig, key_of, uid_of
from kubette.base.clock import Instant
from kubette.base.netns import NetworkNamespace, listening_socket
from kubette.control.reconciler import Context, Reconciler
from kubette.control.triggers import Trigger
from kubette.network import frontends
from kubette.network.frontends import Backend, Protocol, addresses_in, in_use, protocol_of
from kubette.network.netlink import Network
from kubette.network.relays import Relay
from kubette.network.settings import NetworkSettings

_KINDS = {Protocol.TCP: socket.SOCK_STREAM, Protocol.UDP: socket.SOCK_DGRAM}
_LOCALHOST = IPv4Address("127.0.0.1")
_MOST_LOOPBACK_ADDRESSES = 250
_RETRY_SECONDS = 5


class Nodes(Interface):
    """Those of one machine, and the namespace from which they are reached: the Fabric, or the host's."""

    @property
    def namespace(self) -> NetworkNamespace: ...

    @property
    def nodes(self) -> Mapping[str, int]: ...

    @property
    def versions(self) -> Sequence[int]: ...

    @property
    def cut_off(self) -> Collection[str]: ...

    def address_of(self, node: int, version: int) -> Address: ...


class _Port(NamedTuple):
    balancer: bool
    """Otherwise it is a NodePort."""
    protocol: Protocol
    number: int


class _Plan(NamedTuple):
    """Where a port of the host leads: to the nodes' own port, or without one to the endpoints."""

    targets: Sequence[tuple[str, Backend]]
    """Each with the name of its node."""
    sticky: bool
    sources: list[Network] | None


class _Published:
    def __init__(self, uid: str) -> None:
        self.uid = uid
        self.plans: dict[_Port, _Plan] = {}
        self.relays: dict[_Port, Relay] = {}
        self.errors: dict[_Port, OSError] = {}
        self.address: Address | None = None
        """Of its load balancer."""
        self.reported: Object | None = None

    def keep_only(self, ports: Iterable[_Port]) -> None:
        for port in self.relays.keys() - ports:
            self.relays.pop(port).close()


def _is_our_balancer(service: Object) -> bool:
    return service["spec"].get("type") == "LoadBalancer" and not service["spec"].get("loadBalancerClass")


def _on_the_host(service: Object) -> list[Key]:
    return [key_of(service)] if service["spec"].get("type") in ("NodePort", "LoadBalancer") else []


class Publisher(Reconciler):
    name = "service-publisher"
    source = "service-controller"
    width = 1

    def __init__(self, context: Context, fabric: Nodes, settings: NetworkSettings) -> None:
        super().__init__(context)
        self._fabric, self._address = fabric, ip_address(settings.publish_address)
        self._reports = settings.reports_balancers
        self._services = self.informers[SERVICES]
        self._slices = self.informers[ENDPOINT_SLICES].index(frontends.service_of)
        self._published: dict[Key, _Published] = {}
        self._failing: set[Key] = set()
        self._turns = itertools.count()
        self.tasks.on_close(self._close)

    def triggers(self) -> Iterable[Trigger]:
        yield Trigger(SERVICES, _on_the_host)
        yield Trigger(ENDPOINT_SLICES, lambda each: self._published.keys() & frontends.service_of(each))

    def _close(self) -> None:
        for published in self._published.values():
            published.keep_only(())

    async def reconcile(self, key: Key) -> Instant | None:
        service = self._services.get(key)
        if service and not (_on_the_host(service) and frontends.cluster_ips(service)):
            service = None
        if key in self._published and (not service or self._published[key].uid != uid_of(service)):
            self._published.pop(key).keep_only(())
            self._failing.discard(key)
            for other in self._failing:  # One of them may be waiting for a port that is free now.
                self.queue.add(other)
        if not service:
            return None
        published = self._published.setdefault(key, _Published(uid_of(service)))
        published.plans = self._plans(service)
        published.keep_only(published.plans)
        if not _is_our_balancer(service):
            published.address = published.reported = None
        elif not published.address:
            published.address = await self._choose_address(service, published.plans)
        await self._open_ports(service, published)
        if published.address and self._reports:
            await self._report(service, published)
        if not published.errors:
            self._failing.discard(key)
            return None
        self._failing.add(key)
        passing = any(error.errno in (errno.EADDRINUSE, errno.EMFILE) for error in published.errors.values())
        return self.clock.now() + _RETRY_SECONDS if passing else None

    def _plans(self, service: Object) -> dict[_Port, _Plan]:
        spec, slices, fabric = service["spec"], self._slices.objects(key_of(service)), self._fabric
        version, sticky = frontends.cluster_ips(service)[0].version, bool(frontends.affinity_of(service))
        plans = {}
        for port in spec.get("ports") or ():
            endpoints = frontends.endpoints_of(port, slices, version)
            if not port.get("nodePort"):
                backends = set(in_use(endpoints))
                targets = [(each.node, each.backend) for each in endpoints if each.backend in backends]
            else:
                nodes = list(fabric.nodes) if version in fabric.versions else []
                if spec.get("externalTrafficPolicy") == "Local":
                    backends = set(in_use(here := [each for each in endpoints if each.node in nodes]))
                    nodes = sorted({each.node for each in here if each.backend in backends})
                targets = [(n, Backend(fabric.address_of(fabric.nodes[n], version), port["nodePort"])) for n in nodes]
                plans[_Port(False, protocol_of(port), port["nodePort"])] = _Plan(targets, sticky, None)
            if _is_our_balancer(service):
                plans[_Port(True, protocol_of(port), port["port"])] = _Plan(
                    targets, sticky, frontends.source_ranges(service)
                )
        return plans

    def _targets(self, published: _Published, port: _Port, peer: str) -> list[Backend]:
        if not (plan := published.plans.get(port)):
            return []
        if plan.sources is not None:
            client = ip_address(peer)
            client = (client.ipv4_mapped if isinstance(client, IPv6Address) else None) or client
            if not any(client in source for source in plan.sources):
                return []
        targets = [target for node, target in plan.targets if node not in self._fabric.cut_off]
        if plan.sticky:
            return sorted(targets, key=lambda target: zlib.crc32(f"{peer} {target}".encode()))
        first = next(self._turns) % len(targets) if targets else 0
        return targets[first:] + targets[:first]

    async def _choose_address(self, service: Object, ports: Iterable[_Port]) -> Address:
        """All of 127.0.0.0/8 is the host's, so balancers that want the same port can each have it."""
        if self._address != _LOCALHOST:
            return self._address
        points = dig(service, "status", "loadBalancer", "ingress") or ()
        named = addresses_in([service["spec"].get("loadBalancerIP", ""), *(point.get("ip", "") for point in points)])
        if earlier := next((each for each in named if each.version == 4 and each.is_loopback), None):
            return earlier
        for address in (_LOCALHOST + step for step in range(_MOST_LOOPBACK_ADDRESSES)):
            if not await _taken(address, [port for port in ports if port.balancer]):
                if address != _LOCALHOST:
                    self.events.warning(service, "PortTaken", f"a port is taken on {_LOCALHOST}: using {address}")
                return address
        return _LOCALHOST

    async def _open_ports(self, service: Object, published: _Published) -> None:
        errors = {}
        for port in published.plans:
            if port in published.relays:
                continue
            address = published.address if port.balancer else self._address
            try:
                listener = await _listen(str(address), port)
            except OSError as error:
                errors[port] = error
                if port not in published.errors:
                    reason = "PortTaken" if error.errno == errno.EADDRINUSE else "PortUnavailable"
                    where = f"{port.protocol.name} port {port.number} of the host's {address}"
                    self.events.warning(service, reason, f"cannot listen on {where}: {error.strerror}")
            else:
                targets = partial(self._targets, published, port)
                published.relays[port] = Relay(listener, self._fabric.namespace, targets, self.tasks)
        published.errors = errors

    async def _report(self, service: Object, published: _Published) -> None:
        assert published.address
        shown = _LOCALHOST if published.address.is_unspecified else published.address
        ports = [
            {"port": port.number, "protocol": port.protocol.name}
            | ({"error": "kubette.dev/PortUnavailable"} if port in published.errors else {})
            for port in published.plans
            if port.balancer
        ]
        wanted = {"ingress": [{"ip": str(shown), "ipMode": "Proxy", "ports": ports}]}
        current = dig(service, "status", "loadBalancer", default={})
        # What somebody else has written since stays, so that two writers never take turns for ever.
        if current != wanted and (published.reported != wanted or not current.get("ingress")):
            await self.client.update_status(SERVICES, service, service.get("status", {}) | {"loadBalancer": wanted})
        published.reported = wanted


async def _listen(address: str, port: _Port) -> socket.socket:
    if port.protocol not in _KINDS:
        raise OSError(errno.EPROTONOSUPPORT, "only TCP and UDP are relayed")
    return await listening_socket(None, address, port.number, _KINDS[port.protocol])


async def _taken(address: Address, ports: Iterable[_Port]) -> bool:
    for port in ports:
        try:
            (await _listen(str(address), port)).close()
        except OSError as error:
            if error.errno == errno.EADDRINUSE:
                return True
    return False
