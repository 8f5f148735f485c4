"""Pods and policies, cut down to what decides about a connection."""

from collections.abc import Iterable, Mapping
from ipaddress import IPv4Network, IPv6Network, ip_network
from typing import NamedTuple

from kubette.api.ips import Address, parse_cidr
from kubette.api.objects import Object, labels_of, namespace_of
from kubette.api.selectors import Selector
from kubette.network.frontends import Protocol
from kubette.rules.containers import main_and_sidecars

_LAST_PORT = 65535


class Member(NamedTuple):
    """A pod, or whatever stands in for one."""

    namespace: str
    labels: Mapping[str, str]
    addresses: tuple[Address, ...]
    ports: frozenset[tuple[str, int, int]]
    """Name, protocol and number."""
    here: bool
    """Whether it runs on this node."""


class Peer(NamedTuple):
    namespaces: Selector | None
    """None is the policy's own."""
    pods: Selector


class Block(NamedTuple):
    network: IPv4Network | IPv6Network
    exceptions: tuple[IPv4Network | IPv6Network, ...]


class Rule(NamedTuple):
    any_peer: bool
    peers: tuple[Peer, ...]
    blocks: tuple[Block, ...]
    any_port: bool
    ranges: tuple[tuple[int, int, int], ...]
    """Protocol, first port and last."""
    names: frozenset[tuple[str, int]]
    """Port name and protocol."""


class Policy(NamedTuple):
    namespace: str
    subjects: Selector
    rules: Mapping[str, tuple[Rule, ...]]
    """By the directions in which it isolates: `ingress`, `egress` or both."""


def named_ports(ports: Iterable[Object], number: str) -> frozenset[tuple[str, int, int]]:
    return frozenset((port["name"], _protocol(port), port[number]) for port in ports if port.get("name"))


def member_of(pod: Object, addresses: Iterable[Address], node: str) -> Member:
    spec = pod["spec"]
    ports = (port for container in main_and_sidecars(spec) for port in container.get("ports") or ())
    here = spec.get("nodeName") == node
    return Member(namespace_of(pod), labels_of(pod), tuple(addresses), named_ports(ports, "containerPort"), here)


def policy_of(policy: Object) -> Policy:
    spec = policy["spec"]
    rules = {
        direction: tuple(_rule(rule.get(peers) or [], rule.get("ports") or []) for rule in spec.get(direction) or ())
        for direction, peers in (("ingress", "from"), ("egress", "to"))
        if direction.title() in spec["policyTypes"]
    }
    return Policy(namespace_of(policy), Selector.of(spec.get("podSelector") or {}), rules)


def _protocol(port: Object) -> int:
    return Protocol[port.get("protocol") or "TCP"].value


def _networks(texts: Iterable[str]) -> list[IPv4Network | IPv6Network]:
    return [ip_network(parsed, strict=False) for parsed in map(parse_cidr, texts) if parsed]


def _rule(peers: list[Object], ports: list[Object]) -> Rule:
    selecting, blocks, ranges, names = [], [], [], set()
    for peer in peers:
        if block := peer.get("ipBlock"):
            exceptions = _networks(block.get("except") or ())
            for network in _networks([block["cidr"]]):
                blocks.append(Block(network, tuple(each for each in exceptions if each.version == network.version)))
        else:
            namespaces = Selector.of(peer["namespaceSelector"]) if peer.get("namespaceSelector") is not None else None
            selecting.append(Peer(namespaces, Selector.of(peer.get("podSelector") or {})))
    for port in ports:
        if isinstance(first := port.get("port"), str):
            names.add((first, _protocol(port)))
        else:
            ranges.append((_protocol(port), first or 0, port.get("endPort") or first or _LAST_PORT))
    return Rule(not peers, tuple(selecting), tuple(blocks), not ports, tuple(ranges), frozenset(names))
