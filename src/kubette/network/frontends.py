"""Where a node sends what is addressed to a Service or to a pod's hostPort. No I/O."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from enum import Enum
from ipaddress import IPv4Address, collapse_addresses
from typing import Any, NamedTuple, TypeAlias

from kubette.api.ips import Address, parse_cidr, parse_ip
from kubette.api.objects import Key, Object, annotations_of, dig, labels_of, namespace_of
from kubette.network.netlink import Network
from kubette.rules.containers import main_and_sidecars

_SERVICE_NAME = "kubernetes.io/service-name"
_OTHER_PROXY = "service.kubernetes.io/service-proxy-name"
_SOURCE_RANGES = "service.beta.kubernetes.io/load-balancer-source-ranges"
_LOCALHOST = IPv4Address("127.0.0.1")
_DEFAULT_AFFINITY_SECONDS = 10800


class Protocol(Enum):
    TCP = 6
    UDP = 17
    SCTP = 132


class Frontend(NamedTuple):
    address: Address
    protocol: Protocol
    port: int


class Backend(NamedTuple):
    address: Address
    port: int


Backends: TypeAlias = tuple[Backend, ...]


class Route(NamedTuple):
    backends: Backends
    """For pods and the node itself."""
    outside: Backends | None = None
    """For all other clients, if they are treated differently."""
    served: bool = True
    """Whether some node has a backend. If so, a client that may use none hears nothing. If not, it is refused."""
    masquerade: bool = False
    affinity: int = 0
    """For how many idle seconds a client keeps its backend."""
    sources: tuple[Network, ...] | None = None
    """The only clients that are let in."""
    cluster_ip: bool = False
    """Its address refuses the ports that it does not serve."""


Routes: TypeAlias = Mapping[Frontend, Route]


class Place(NamedTuple):
    """The node that routes."""

    name: str
    zone: str = ""
    addresses: tuple[Address, ...] = ()
    routes_loopback: bool = True


class Endpoint(NamedTuple):
    backend: Backend
    node: str
    ready: bool
    """Otherwise it is terminating, and still serves."""
    hints: Object


def addresses_in(texts: Iterable[str]) -> Iterator[Address]:
    return filter(None, map(parse_ip, texts))


def _routable(texts: Iterable[str], version: int) -> list[Address]:
    found = addresses_in(texts)
    return [each for each in found if each.version == version and not (each.is_loopback or each.is_unspecified)]


def is_port(number: object) -> bool:
    return type(number) is int and 0 < number < 65536


def protocol_of(port: Object) -> Protocol:
    return Protocol[port.get("protocol", "TCP")]


def service_of(endpoint_slice: Object) -> list[Key]:
    name = labels_of(endpoint_slice).get(_SERVICE_NAME)
    return [Key(namespace_of(endpoint_slice), name)] if name else []


def cluster_ips(service: Object) -> list[Address]:
    """There are none if the Service is not ours to route."""
    if _OTHER_PROXY in labels_of(service):
        return []
    return list(addresses_in(service["spec"].get("clusterIPs") or [service["spec"].get("clusterIP", "")]))


def affinity_of(service: Object) -> int:
    if service["spec"].get("sessionAffinity") != "ClientIP":
        return 0
    return int(dig(service, "spec", "sessionAffinityConfig", "clientIP", "timeoutSeconds") or _DEFAULT_AFFINITY_SECONDS)


def source_ranges(service: Object) -> list[Network] | None:
    """Who may use a load balancer. None is everybody."""
    texts = service["spec"].get("loadBalancerSourceRanges") or annotations_of(service).get(_SOURCE_RANGES, "").split(
        ","
    )
    if not any(map(str.strip, texts)):
        return None
    return [cidr.network for text in texts if (cidr := parse_cidr(text.strip()))]


def endpoints_of(port: Object, slices: Sequence[Object], version: int) -> list[Endpoint]:
    """A slice names its ports as the Service does, and has resolved named target ports for its own endpoints."""
    found = []
    wanted = port.get("name", ""), port.get("protocol", "TCP")
    for each in slices:
        ports = {(offer.get("name", ""), offer.get("protocol", "TCP")): offer for offer in each.get("ports") or ()}
        number = ports.get(wanted, {}).get("port", 0)
        if each.get("addressType") != f"IPv{version}" or not is_port(number):
            continue
        for endpoint in each.get("endpoints") or ():
            conditions, node = endpoint.get("conditions") or {}, endpoint.get("nodeName", "")
            ready = conditions.get("ready") is not False
            if ready or (conditions.get("terminating") and conditions.get("serving") is not False):
                for address in _routable(endpoint.get("addresses", ())[:1], version):
                    found.append(Endpoint(Backend(address, number), node, ready, endpoint.get("hints") or {}))
    return found


def in_use(endpoints: Sequence[Endpoint]) -> Backends:
    """Terminating endpoints get new connections only while no other is ready."""
    return tuple(sorted({each.backend for each in endpoints if each.ready} or {each.backend for each in endpoints}))


def _nearby(endpoints: Sequence[Endpoint], place: Place) -> Sequence[Endpoint]:
    """Hints count only if every ready endpoint has them, and one names this place."""
    ready = [each for each in endpoints if each.ready]
    for kind, here in (("forNodes", place.name), ("forZones", place.zone)):
        meant = [each for each in ready if {"name": here} in (each.hints.get(kind) or ())]
        if meant and all(each.hints.get(kind) for each in ready):
            return meant
    return endpoints


def routes_of(service: Object, slices: Sequence[Object], place: Place) -> Routes:
    routes: dict[Frontend, Route] = {}
    for cluster_ip in cluster_ips(service):
        for port in service["spec"].get("ports") or ():
            if is_port(port.get("port")):
                endpoints = endpoints_of(port, slices, cluster_ip.version)
                routes.update(_routes_of_port(service, cluster_ip, port, endpoints, place))
    return routes


def _routes_of_port(
    service: Object, cluster_ip: Address, port: Object, endpoints: Sequence[Endpoint], place: Place
) -> Iterator[tuple[Frontend, Route]]:
    spec, version, protocol = service["spec"], cluster_ip.version, protocol_of(port)
    local = in_use([each for each in endpoints if each.node == place.name])
    anywhere = Route(in_use(_nearby(endpoints, place)), served=bool(endpoints), affinity=affinity_of(service))
    if spec.get("externalTrafficPolicy") == "Local":
        external = anywhere._replace(outside=local)
    else:
        external = anywhere._replace(masquerade=True)

    if is_port(port.get("nodePort")):
        for address in _own_addresses(place, version):
            yield Frontend(address, protocol, port["nodePort"]), external
    for address in _routable(spec.get("externalIPs") or (), version):
        yield Frontend(address, protocol, port["port"]), external
    points = dig(service, "status", "loadBalancer", "ingress") or () if spec.get("type") == "LoadBalancer" else ()
    for address in _routable((point.get("ip", "") for point in points if point.get("ipMode") != "Proxy"), version):
        yield Frontend(address, protocol, port["port"]), external._replace(sources=_sources(service, version))
    internal = anywhere._replace(backends=local) if spec.get("internalTrafficPolicy") == "Local" else anywhere
    yield Frontend(cluster_ip, protocol, port["port"]), internal._replace(cluster_ip=True)


def _sources(service: Object, version: int) -> tuple[Network, ...] | None:
    if (ranges := source_ranges(service)) is None:
        return None
    of_family: list[Any] = [each for each in ranges if each.version == version]
    return tuple(collapse_addresses(of_family))  # The kernel refuses ranges that overlap.


def _own_addresses(place: Place, version: int) -> list[Address]:
    """Linux cannot translate a packet for ::1."""
    return [
        address for address in (*place.addresses, *[_LOCALHOST] * place.routes_loopback) if address.version == version
    ]


def host_ports(pod: Object, place: Place) -> Routes:
    spec, routes = pod["spec"], {}
    if spec.get("hostNetwork") or dig(pod, "status", "phase") in ("Succeeded", "Failed"):
        return {}
    ports = [port for container in main_and_sidecars(spec) for port in container.get("ports") or ()]
    for target in addresses_in(each["ip"] for each in dig(pod, "status", "podIPs") or ()):
        for port in (port for port in ports if is_port(port.get("hostPort"))):
            named = next(addresses_in([port.get("hostIP", "")]), None)
            if named and named.version != target.version:
                continue
            addresses = _own_addresses(place, target.version)
            if named and not named.is_unspecified:
                addresses = [named] if named in addresses or (named.is_loopback and _LOCALHOST in addresses) else []
            for address in addresses:
                route = Route((Backend(target, port["containerPort"]),))
                routes[Frontend(address, protocol_of(port), port["hostPort"])] = route
    return routes
