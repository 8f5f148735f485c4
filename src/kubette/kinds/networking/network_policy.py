"""NetworkPolicy."""

from collections.abc import Iterator

from kubette.api.checks import each, fields, label_selector, named, one_of, port_number
from kubette.api.fields import Field
from kubette.api.ids import NETWORK_POLICIES
from kubette.api.ips import cidr_warnings, legacy_cidr, parse_cidr
from kubette.api.names import port_name
from kubette.api.objects import Object
from kubette.api.selectors import Selector
from kubette.kinds.shared.endpoint_ports import protocol
from kubette.registry.columns import AGE, NAME, column
from kubette.registry.resource import Resource, Strategy, Write, spec_of

_PEERS_OF = {"ingress": "from", "egress": "to"}


def _default(policy: Object) -> None:
    spec = policy["spec"]
    spec.setdefault("policyTypes", ["Ingress", "Egress"] if "egress" in spec else ["Ingress"])
    for direction in _PEERS_OF:
        for rule in spec.get(direction, ()):
            for port in rule.get("ports", ()):
                port.setdefault("protocol", "TCP")


def _port_range(entry: Field) -> None:
    port, end = entry["port"], entry["endPort"]
    if isinstance(port.value, int):
        port_number(port)
        if end.is_set:
            if end.value < port.value:
                end.invalid("must be greater than or equal to `port`")
            port_number(end)
        return
    if end.is_set:
        end.invalid(f"may not be specified when `port` is {'non-numeric' if port.is_set else 'not specified'}")
    if port.is_set:
        named(port_name)(port)


def _ip_block(block: Field) -> None:
    if not block["cidr"]:
        block["cidr"].missing()
        return
    legacy_cidr(block["cidr"])
    if (whole := parse_cidr(block["cidr"].value)) is None:
        return
    for exception in block["except"]:
        legacy_cidr(exception)
        part = parse_cidr(exception.value)
        if part and (part.ip not in whole.network or part.network.prefixlen <= whole.network.prefixlen):
            exception.invalid("must be a strict subset of `cidr`")


def _one_kind_of_peer(peer: Field) -> None:
    if not peer:
        peer.missing("must specify a peer")
    elif peer["ipBlock"].is_set and len(peer.value) > 1:
        peer.forbidden("may not specify both ipBlock and another peer")


def _policy_types(types: Field) -> None:
    if len(types.value) > 2:
        types.invalid("may not specify more than two policyTypes")
    else:
        each(one_of("Ingress", "Egress"))(types)


_PORTS = each(fields(_port_range, protocol=protocol))
_PEERS = each(
    fields(_one_kind_of_peer, podSelector=label_selector, namespaceSelector=label_selector, ipBlock=_ip_block)
)
_SPEC = fields(
    podSelector=label_selector,
    policyTypes=_policy_types,
    **{direction: each(fields(ports=_PORTS, **{peers: _PEERS})) for direction, peers in _PEERS_OF.items()},
)


def _warn(write: Write) -> Iterator[str]:
    spec = Field.root(write.obj)["spec"]
    blocks = [peer["ipBlock"] for way, peers in _PEERS_OF.items() for rule in spec[way] for peer in rule[peers]]
    for block in blocks:
        for cidr in (block["cidr"], *block["except"]):
            yield from cidr_warnings(cidr)


RESOURCE = Resource(
    NETWORK_POLICIES,
    "NetworkPolicy",
    Strategy(default=_default, generation=spec_of, validate=fields(spec=_SPEC), warn=_warn),
    short_names=("netpol",),
    columns=(NAME, column("Pod-Selector", lambda obj: str(Selector.of(obj["spec"]["podSelector"])) or "<none>"), AGE),
)
