"""The router between the nodes of one machine, in a namespace of the cluster's own."""

import asyncio
import errno
import os
from collections.abc import Iterable, Sequence
from ipaddress import IPv4Network, IPv6Address, IPv6Network, ip_network

from kubette.api.ips import Address
from kubette.base.errors import UserError
from kubette.base.netns import NetworkNamespace
from kubette.network import netlink
from kubette.network.interception import replace_table
from kubette.network.netlink import Link, Network

EVERYWHERE: dict[int, Network] = {4: IPv4Network("0.0.0.0/0"), 6: IPv6Network("::/0")}
UPLINK = Link("eth0", 2)
"""How a node or a pod reaches everything else."""
NEXT_HOP = IPv6Address("fe80::1")
"""The far end of every uplink. IPv6 answers only for an address on the link itself."""

# A new namespace copies the host's settings, so each that matters is stated.
_HOST_SETTINGS = {
    4: {f"net.ipv4.conf.{links}.{name}": "0" for links in ("all", "default") for name in ("arp_ignore", "arp_filter")},
    6: {
        f"net.ipv6.conf.{links}.{name}": "0"
        for links in ("all", "default")
        for name in ("disable_ipv6", "accept_dad", "accept_ra")
    },
}
_ROUTER_SETTINGS = {
    4: {
        "net.ipv4.ip_forward": "1",
        "net.ipv4.conf.all.send_redirects": "0",
        "net.ipv4.conf.default.send_redirects": "0",
        "net.ipv4.conf.all.rp_filter": "0",
        "net.ipv4.conf.default.rp_filter": "1",  # A pod can send only from its own address.
        "net.ipv4.icmp_ratelimit": "0",
    },
    6: {"net.ipv6.conf.all.forwarding": "1", "net.ipv6.icmp.ratelimit": "0"},
}
# So that NodePorts and hostPorts answer on 127.0.0.1. The node's table lets no other host in that way.
_NODE_SETTINGS = {"net.ipv4.conf.all.route_localnet": "1"}
_NODE_RANGES = {
    4: ("172.30.0.0/16", "198.18.0.0/16", "100.64.0.0/16"),
    6: ("fd6b:7562:6574::/64", "fc6b:7562:6574::/64"),
}
_FIRST_LINK = 100


def host_settings(versions: Iterable[int]) -> dict[str, str]:
    return {name: value for version in versions for name, value in _HOST_SETTINGS[version].items()}


async def join_namespaces(here: NetworkNamespace, link: Link, there: NetworkNamespace) -> None:
    """Make a veth pair whose far end is the uplink of `there`."""
    descriptor = await there.open()
    try:
        await netlink.apply(here, netlink.add_veth_pair(link, UPLINK, descriptor), netlink.set_up(link.number))
    finally:
        os.close(descriptor)


def leading_to(link: Link, addresses: Sequence[Address]) -> list[netlink.Request]:
    """For the router's end of an uplink."""
    next_hop = [netlink.set_address(link.number, NEXT_HOP) for address in addresses if address.version == 6]
    return [*next_hop, *(netlink.set_route(ip_network(address), link.number) for address in addresses)]


async def configure_uplink(namespace: NetworkNamespace, addresses: Sequence[Address], gateway: Address) -> None:
    """`gateway` is that of IPv4."""
    requests = [netlink.set_up(netlink.LOOPBACK), netlink.set_up(UPLINK.number)]
    for address in addresses:
        via = gateway if address.version == 4 else NEXT_HOP
        requests.append(netlink.set_address(UPLINK.number, address))
        requests.append(netlink.set_route(EVERYWHERE[address.version], UPLINK.number, via))
    await netlink.apply(namespace, *requests)


def _free_range(version: int, taken: Sequence[Network]) -> Network:
    for each in map(ip_network, _NODE_RANGES[version]):
        if not any(other.version == version and each.overlaps(other) for other in taken):
            return each
    raise UserError(f"the pod and Service ranges must leave one of {', '.join(_NODE_RANGES[version])} for the nodes")


class Fabric:
    """Nodes are numbered from 0. Their addresses come from ranges that overlap none of the `taken` ones.

    They always have IPv4, and IPv6 if one of those does.
    """

    def __init__(self, namespace: NetworkNamespace, taken: Sequence[str]) -> None:
        self.namespace = namespace
        self._taken = [ip_network(cidr, strict=False) for cidr in taken]
        self.cluster_versions: list[int] = list(dict.fromkeys(cidr.version for cidr in self._taken))
        """The cluster's primary IP family comes first."""
        self.versions = list(dict.fromkeys([*self.cluster_versions, 4]))
        self.ranges = {version: _free_range(version, self._taken) for version in self.versions}
        self.nodes: dict[str, int] = {}
        self.cut_off: set[str] = set()
        self._one_change = asyncio.Lock()

    def address_of(self, node: int, version: int = 4) -> Address:
        return self.ranges[version][node + 2]

    def router(self, version: int = 4) -> Address:
        return self.ranges[version][1]

    async def connect(self, node: int, namespace: NetworkNamespace, name: str) -> None:
        """Plug a node in. One that is still plugged in from an earlier run is not disturbed."""
        link, addresses = link_to(node), [self.address_of(node, version) for version in self.versions]
        settings = host_settings(self.versions)
        for version in self.versions:
            settings |= _ROUTER_SETTINGS[version]
        if not self.nodes:
            await self._set_up(settings)
        await namespace.set_sysctls(settings | _NODE_SETTINGS)
        try:
            await netlink.apply(self.namespace, netlink.set_up(link.number))
            await netlink.apply(namespace, netlink.set_up(UPLINK.number))
        except OSError as error:
            if error.errno != errno.ENODEV:
                raise
            # The kernel may not have finished removing a namespace that held the other end.
            await netlink.apply(self.namespace, netlink.delete_link(link))
            await netlink.apply(namespace, netlink.delete_link(UPLINK))
            await join_namespaces(self.namespace, link, namespace)
        await netlink.apply(self.namespace, *leading_to(link, addresses))
        await configure_uplink(namespace, addresses, self.router())
        self.nodes[name] = node

    async def _set_up(self, settings: dict[str, str]) -> None:
        await self.namespace.set_sysctls(settings)
        await netlink.apply(
            self.namespace,
            netlink.set_up(netlink.LOOPBACK),
            *(netlink.set_address(netlink.LOOPBACK, self.router(version)) for version in self.versions),
            # What is meant for the cluster never leaves it.
            *(netlink.set_unreachable(cidr, last_resort=True) for cidr in (*self._taken, *self.ranges.values())),
        )

    async def route(self, cidr: Network, node: int) -> None:
        via = self.address_of(node, cidr.version)
        await netlink.apply(self.namespace, netlink.set_route(cidr, link_to(node).number, via))

    async def partition(self, node: str, cut: bool) -> None:
        (self.cut_off.add if cut else self.cut_off.discard)(node)
        async with self._one_change:
            await self.enforce_partitions()

    async def enforce_partitions(self) -> None:
        """Drop every packet from and to the nodes that are `cut_off`, and no others."""
        links = ", ".join(f'"{link_to(self.nodes[name]).name}"' for name in self.cut_off)
        chains = f"""
            chain from_nodes {{ type filter hook prerouting priority -300; iifname {{ {links} }} drop; }}
            chain to_nodes {{ type filter hook postrouting priority -300; oifname {{ {links} }} drop; }}
        """
        await replace_table(self.namespace, "partition", chains if links else "")


def link_to(node: int) -> Link:
    return Link(f"node{node}", _FIRST_LINK + node)
