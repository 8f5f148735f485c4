"""Endpoints."""

from collections.abc import Iterator

from kubette.api.checks import always, each, fields, named, port_number, required
from kubette.api.fields import Field
from kubette.api.ids import ENDPOINTS
from kubette.api.ips import ip_warnings, reachable_ip
from kubette.api.names import dns_label, dns_subdomain, qualified_name
from kubette.api.objects import Object, labels_of
from kubette.kinds.shared.endpoint_ports import first_few, named_if_several, protocol
from kubette.registry.columns import AGE, NAME, column
from kubette.registry.resource import Resource, Strategy, Write


def _default(endpoints: Object) -> None:
    for subset in endpoints.get("subsets", ()):
        for port in subset.get("ports", ()):
            port.setdefault("protocol", "TCP")


def _has_addresses(subset: Field) -> None:
    if not subset["addresses"] and not subset["notReadyAddresses"]:
        subset.missing("must specify `addresses` or `notReadyAddresses`")


_ADDRESSES = each(fields(ip=always(reachable_ip), hostname=named(dns_label), nodeName=named(dns_subdomain)))
_PORT = fields(name=named(dns_label), port=port_number, protocol=required(protocol), appProtocol=named(qualified_name))
_SUBSET = fields(
    _has_addresses, addresses=_ADDRESSES, notReadyAddresses=_ADDRESSES, ports=(named_if_several, each(_PORT))
)


def _warn(write: Write) -> Iterator[str]:
    if labels_of(write.obj).get("endpoints.kubernetes.io/managed-by") != "endpoint-controller":
        for subset in Field.root(write.obj)["subsets"]:
            for address in (*subset["addresses"], *subset["notReadyAddresses"]):
                yield from ip_warnings(address["ip"])


def _targets(endpoints: Object) -> str:
    def target(ip: str, port: Object | None) -> str:
        return ip if port is None else f"[{ip}]:{port['port']}" if ":" in ip else f"{ip}:{port['port']}"

    subsets = endpoints.get("subsets", ())
    targets = [
        target(address["ip"], port)
        for subset in subsets
        for port in subset.get("ports", (None,))
        for address in subset.get("addresses", ())
    ]
    return first_few(targets, "" if subsets else "<none>")


RESOURCE = Resource(
    ENDPOINTS,
    "Endpoints",
    Strategy(default=_default, validate=fields(subsets=each(_SUBSET)), warn=_warn, create_on_update=True),
    short_names=("ep",),
    columns=(NAME, column("Endpoints", _targets), AGE),
    deprecation="v1 Endpoints is deprecated in v1.33+; use discovery.k8s.io/v1 EndpointSlice",
)
