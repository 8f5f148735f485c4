"""The records of the Kubernetes DNS specification, read from the caches at each question. It does no I/O."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from kubette.api.ips import Address, parse_ip
from kubette.api.objects import Key, Object, dig, key_of
from kubette.control.cache import Cache
from kubette.network.frontends import service_of
from kubette.rules.cluster_network import cluster_addresses

SPECIFICATION = "1.1.0"
TTL = 5

_REVERSE_ZONES = ("in-addr.arpa", "ip6.arpa")


class Record(NamedTuple):
    type: str
    data: str
    """As in a zone file."""


class _Endpoint(NamedTuple):
    hostname: str
    address: Address
    ports: Sequence[Object]


def address_record(address: Address) -> Record:
    return Record("A" if address.version == 4 else "AAAA", str(address))


def _ready_endpoints(endpoint_slice: Object) -> Iterator[_Endpoint]:
    for endpoint in endpoint_slice.get("endpoints") or ():
        if dig(endpoint, "conditions", "ready") is not False:
            for address in filter(None, map(parse_ip, endpoint.get("addresses") or ())):
                dashed = str(address).replace(".", "-").replace(":", "-")
                yield _Endpoint(endpoint.get("hostname") or dashed, address, endpoint_slice.get("ports") or ())


def _service_pointers(service: Object) -> list[str]:
    return [address.reverse_pointer for address in cluster_addresses(service)]


def _endpoint_pointers(endpoint_slice: Object) -> list[str]:
    return [endpoint.address.reverse_pointer for endpoint in _ready_endpoints(endpoint_slice)]


def _undashed(label: str) -> Address | None:
    return parse_ip(label.replace("-", ".")) or parse_ip(label.replace("-", ":"))


class Zone:
    """Names are in lower case, without the last dot."""

    def __init__(self, domain: str, dns_service: Key, services: Cache, slices: Cache, namespaces: Cache) -> None:
        self.domain, self._dns_service = domain, dns_service
        self._services, self._slices, self._namespaces = services, slices, namespaces
        self.soa = Record("SOA", f"ns.dns.{domain}. hostmaster.{domain}. 1 7200 1800 86400 {TTL}")

    def holds(self, name: str) -> bool:
        return name == self.domain or name.endswith(f".{self.domain}")

    def records(self, name: str) -> list[Record] | None:
        """Of every type. None if there is no such name, and empty if it only leads to longer ones."""
        if name.endswith(_REVERSE_ZONES):
            return list(self._pointers(name)) or None
        if not self.holds(name):
            return None
        match name.removesuffix(self.domain).split(".")[:-1]:
            case []:
                return [self.soa, Record("NS", f"ns.dns.{self.domain}.")]
            case ["dns-version"]:
                return [Record("TXT", f'"{SPECIFICATION}"')]
            case ["svc" | "pod" | "dns"]:
                return []
            case ["ns", "dns"]:
                return list(map(address_record, cluster_addresses(self._services.get(self._dns_service) or {})))
            case [namespace, "svc" | "pod"] if Key("", namespace) in self._namespaces:
                return []
            case [label, namespace, "pod"] if Key("", namespace) in self._namespaces and (address := _undashed(label)):
                return [address_record(address)]
            case [*below, service, namespace, "svc"] if (key := Key(namespace, service)) in self._services:
                return self._of_service(key, below)
        return None

    def _name_of(self, service: Key) -> str:
        return f"{service.name}.{service.namespace}.svc.{self.domain}."

    def _endpoints(self, service: Key) -> list[_Endpoint]:
        return [found for each in self._slices.index(service_of).objects(service) for found in _ready_endpoints(each)]

    def _of_service(self, key: Key, below: list[str]) -> list[Record] | None:
        service = self._services[key]
        spec, name = service["spec"], self._name_of(key)
        if spec.get("type") == "ExternalName":
            return None if below else [Record("CNAME", spec["externalName"].removesuffix(".") + ".")]
        if len(below) == 1 and not below[0].startswith("_"):
            return [address_record(each.address) for each in self._endpoints(key) if each.hostname == below[0]] or None
        if addresses := cluster_addresses(service):
            offers = [(name, port) for port in spec.get("ports") or ()]
        else:
            endpoints = self._endpoints(key)
            addresses = [each.address for each in endpoints]
            offers = [(f"{each.hostname}.{name}", port) for each in endpoints for port in each.ports]

        def labels(port: Object) -> list[str]:
            return [f"_{port.get('name', '')}", f"_{port.get('protocol', 'TCP').lower()}"]

        matching = {
            (target, port["port"]): None
            for target, port in offers
            if 0 < port.get("port", 0) < 65536 and below in ([], labels(port), labels(port)[1:])
        }
        servers = [Record("SRV", f"0 {max(1, 100 // len(matching))} {port} {target}") for target, port in matching]
        if not below:
            return [*map(address_record, addresses), *servers] or None
        return (servers if len(below) == 2 else []) if servers else None

    def _pointers(self, name: str) -> Iterator[Record]:
        for service in self._services.index(_service_pointers).objects(name):
            yield Record("PTR", self._name_of(key_of(service)))
        for each in self._slices.index(_endpoint_pointers).objects(name):
            for key in service_of(each):
                if dig(self._services.get(key), "spec", "clusterIP") == "None":
                    for endpoint in _ready_endpoints(each):
                        if endpoint.address.reverse_pointer == name:
                            yield Record("PTR", f"{endpoint.hostname}.{self._name_of(key)}")
