"""EndpointSlice."""

from collections.abc import Iterator

from kubette.api.checks import (
    Rule,
    always,
    at_most,
    each,
    fields,
    immutable,
    label_set,
    max_items,
    named,
    one_of,
    required,
    unique,
    unless_empty,
)
from kubette.api.fields import Field
from kubette.api.ids import ENDPOINT_SLICES
from kubette.api.ips import canonical_ip, family_of, ip_warnings, parse_ip, reachable_ip
from kubette.api.names import dns_label, dns_subdomain, label_value, qualified_name
from kubette.api.objects import Object, labels_of
from kubette.kinds.shared.endpoint_ports import first_few, protocol
from kubette.registry.columns import AGE, NAME, column, field_column
from kubette.registry.resource import Resource, Strategy, Write

_OWN_CONTROLLERS = ("endpointslice-controller.k8s.io", "endpointslicemirroring-controller.k8s.io")


def _default(endpoint_slice: Object) -> None:
    for port in endpoint_slice.get("ports") or ():
        port.setdefault("name", "")
        port.setdefault("protocol", "TCP")


def _prepare(write: Write) -> None:
    for endpoint in write.obj.get("endpoints") or ():
        # Upstream counts the field as a change before it drops it.
        if endpoint.pop("deprecatedTopology", None) and write.old:
            write.obj["metadata"]["generation"] = write.old["metadata"]["generation"] + 1


def _content(endpoint_slice: Object) -> object:
    return endpoint_slice | {"metadata": labels_of(endpoint_slice)}


def _ips_of_family(family: str) -> Rule:
    def check(addresses: Field) -> None:
        for address in addresses:
            parsed = parse_ip(address.value)
            if parsed and family == "IPv6" and canonical_ip(address.value):
                named(canonical_ip)(address)
            elif parsed and family_of(parsed) != family:
                addresses.holding(address.value).invalid(f"must be an {family} address")
            reachable_ip(address)

    return check


def _domain(address: Field) -> None:
    name = address.value.removesuffix(".")
    if not address:
        address.missing()
    elif problems := dns_subdomain(name) or [problem for label in name.split(".") for problem in dns_label(label)]:
        address.invalid(",".join(problems))
    elif "." not in name:
        address.invalid("should be a domain with at least two segments separated by dots")


_RULE_OF_TYPE = {"FQDN": each(_domain), "IPv4": _ips_of_family("IPv4"), "IPv6": _ips_of_family("IPv6")}


_distinct_names = unique("name", even_empty=True)


def _hints(name_rule: Rule) -> Rule:
    return at_most(8, _distinct_names, each(fields(name=always(name_rule))))


_ENDPOINT = fields(
    addresses=required(max_items(100), detail="must contain at least 1 address"),
    nodeName=named(dns_subdomain),
    deprecatedTopology=label_set,
    hostname=named(dns_label),
    hints=fields(forZones=_hints(named(label_value)), forNodes=_hints(named(dns_subdomain))),
)
_PORT = fields(name=unless_empty(named(dns_label)), protocol=protocol, appProtocol=named(qualified_name))


def _addresses_fit_type(endpoint_slice: Field) -> None:
    if rule := _RULE_OF_TYPE.get(endpoint_slice["addressType"].value):
        for endpoint in endpoint_slice["endpoints"]:
            rule(endpoint["addresses"])


_VALID = fields(
    _addresses_fit_type,
    addressType=(required(one_of(*_RULE_OF_TYPE)), immutable),
    endpoints=at_most(1000, each(_ENDPOINT)),
    ports=at_most(20_000, _distinct_names, each(_PORT)),
)


def _warn(write: Write) -> Iterator[str]:
    if write.obj["addressType"] == "FQDN":
        if write.old is None:
            yield "spec.addressType: FQDN endpoints are deprecated"
    elif labels_of(write.obj).get("endpointslice.kubernetes.io/managed-by") not in _OWN_CONTROLLERS:
        for endpoint in Field.root(write.obj)["endpoints"]:
            for address in endpoint["addresses"]:
                yield from ip_warnings(address)


def _ports(endpoint_slice: Object) -> str:
    return first_few([str(port.get("port", port["name"])) for port in endpoint_slice.get("ports") or ()], "<unset>")


def _addresses(endpoint_slice: Object) -> str:
    return first_few([ip for each in endpoint_slice.get("endpoints") or () for ip in each["addresses"]], "<unset>")


ENDPOINT_SLICE = Resource(
    ENDPOINT_SLICES,
    "EndpointSlice",
    Strategy(default=_default, prepare=_prepare, generation=_content, validate=_VALID, warn=_warn),
    columns=(
        NAME,
        field_column("AddressType", "addressType"),
        column("Ports", _ports),
        column("Endpoints", _addresses),
        AGE,
    ),
)
