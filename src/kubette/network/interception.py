"""Whole nftables tables, and the rules that lead the packets for another's address to a socket of the node's."""

import socket
from collections.abc import Sequence
from typing import NamedTuple

from kubette.api.ips import Address
from kubette.base.netns import NetworkNamespace, connected_socket

DNS_TABLE, METADATA_TABLE, POLICY_TABLE = "kubette_dns", "kubette_metadata", "kubette_policy"
NFT_FAMILIES = {4: "ip", 6: "ip6"}
_FAR_AWAY = {4: "192.0.2.1", 6: "2001:db8::1"}


class Diversion(NamedTuple):
    address: Address
    port: int
    own_address: str
    own_port: int


def replacing_table(name: str, body: str = "") -> str:
    """A script that puts this table in the place of an earlier run's, in one step. Without a body it only removes."""
    return f"add table inet {name}\ndelete table inet {name}\n" + (body and f"table inet {name} {{\n{body}\n}}\n")


async def run_script(namespace: NetworkNamespace, script: str) -> None:
    """It is one transaction."""
    await namespace.run(["nft", "-f", "-"], script.encode())


async def replace_table(namespace: NetworkNamespace, name: str, body: str) -> None:
    await run_script(namespace, replacing_table(name, body))


async def remove_table(namespace: NetworkNamespace, name: str) -> None:
    await replace_table(namespace, name, "")


async def own_address(namespace: NetworkNamespace, version: int) -> str | None:
    """The node's address in an IP family. Connecting a datagram socket chooses it, and sends nothing."""
    try:
        with await connected_socket(namespace, _FAR_AWAY[version], 9, socket.SOCK_DGRAM) as probe:
            return str(probe.getsockname()[0])
    except OSError:
        return None


def interception(diversions: Sequence[Diversion]) -> str:
    """The chains that make the diversions. The node's own ports answer in no other way."""
    translations, guards = [], []
    for address, port, own, own_port in diversions:
        ip, target = NFT_FAMILIES[address.version], f"[{own}]" if address.version == 6 else own
        ported = "meta l4proto { tcp, udp } th dport"
        translations.append(f"{ip} daddr {address} {ported} {port:d} dnat {ip} to {target}:{own_port:d};")
        guards.append(f"{ip} daddr {own} {ported} {own_port:d} drop;")
    chains = [
        f"chain at_{hook} {{ type nat hook {hook} priority -150; {' '.join(translations)} }}"
        for hook in ("prerouting", "output")
    ]
    guard = f"chain guard {{ type filter hook input priority 0; ct status dnat accept; {' '.join(guards)} }}"
    return "\n".join([*chains, guard])
