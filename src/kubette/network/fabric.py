"""The router between the nodes of one machine, in a namespace of the cluster's own."""

import errno
import os
from collections.abc import Sequence
from ipaddress import IPv4Address, IPv4Network, ip_network

from kubette.base.errors import UserError
from kubette.base.netns import NetworkNamespace
from kubette.network import netlink
from kubette.network.netlink import Link

EVERYWHERE = IPv4Network("0.0.0.0/0")
UPLINK = Link("eth0", 2)
"""How a node or a pod reaches everything else."""

# A new namespace copies the host's IPv4 settings, so each that matters is stated.
HOST_SETTINGS = {
    f"net.ipv4.conf.{links}.{name}": "0" for links in ("all", "default") for name in ("arp_ignore", "arp_filter")
}
_ROUTER_SETTINGS = {
    **HOST_SETTINGS,
    "net.ipv4.ip_forward": "1",
    "net.ipv4.conf.all.send_redirects": "0",
    "net.ipv4.conf.default.send_redirects": "0",
    "net.ipv4.conf.all.rp_filter": "0",
    "net.ipv4.conf.default.rp_filter": "1",  # A pod can send only from its own address.
    "net.ipv4.icmp_ratelimit": "0",
}
_NODE_RANGES = ("172.30.0.0/16", "198.18.0.0/16", "100.64.0.0/16")
_FIRST_LINK = 100


async def join_namespaces(here: NetworkNamespace, link: Link, there: NetworkNamespace) -> None:
    """Make a veth pair whose far end is the uplink of `there`."""
    descriptor = await there.open()
    try:
        await netlink.apply(here, netlink.add_veth_pair(link, UPLINK, descriptor), netlink.set_up(link.number))
    finally:
        os.close(descriptor)


async def configure_uplink(namespace: NetworkNamespace, address: IPv4Address, gateway: IPv4Address) -> None:
    await netlink.apply(
        namespace,
        netlink.set_up(netlink.LOOPBACK),
        netlink.set_up(UPLINK.number),
        netlink.set_address(UPLINK.number, address),
        netlink.set_route(EVERYWHERE, UPLINK.number, via=gateway),
    )


class Fabric:
    """Nodes are numbered from 0. Their addresses come from a range that overlaps none of the `taken` ones."""

    def __init__(self, namespace: NetworkNamespace, taken: Sequence[str]) -> None:
        self._namespace = namespace
        others = [ip_network(cidr, strict=False) for cidr in taken]
        free = [each for each in map(IPv4Network, _NODE_RANGES) if not any(map(each.overlaps, others))]
        if not free:
            raise UserError(f"the pod and Service ranges must leave one of {', '.join(_NODE_RANGES)} for the nodes")
        self._range = free[0]

    def address_of(self, node: int) -> IPv4Address:
        return self._range[node + 2]

    async def connect(self, node: int, namespace: NetworkNamespace) -> None:
        """Plug a node in. One that is still plugged in from an earlier run is not disturbed."""
        link, address, router = _link_to(node), self.address_of(node), self._range[1]
        for each in (self._namespace, namespace):
            await each.set_sysctls(_ROUTER_SETTINGS)
        try:
            await netlink.apply(self._namespace, netlink.set_up(link.number))
            await netlink.apply(namespace, netlink.set_up(UPLINK.number))
        except OSError as error:
            if error.errno != errno.ENODEV:
                raise
            # The kernel may not have finished removing a namespace that held the other end.
            await netlink.apply(self._namespace, netlink.delete_link(link))
            await netlink.apply(namespace, netlink.delete_link(UPLINK))
            await join_namespaces(self._namespace, link, namespace)
        await netlink.apply(
            self._namespace,
            netlink.set_up(netlink.LOOPBACK),
            netlink.set_address(netlink.LOOPBACK, router),
            netlink.set_route(IPv4Network(address), link.number),
        )
        await configure_uplink(namespace, address, router)

    async def route(self, cidr: IPv4Network, node: int) -> None:
        await netlink.apply(self._namespace, netlink.set_route(cidr, _link_to(node).number, via=self.address_of(node)))


def _link_to(node: int) -> Link:
    return Link(f"node{node}", _FIRST_LINK + node)
