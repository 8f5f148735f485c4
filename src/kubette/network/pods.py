"""The PodNetwork of a real node: each pod gets an address and a routed veth pair.

There is no bridge, so every packet between pods passes the node's nftables.
"""

import errno
from collections.abc import Sequence
from ipaddress import IPv4Address, IPv4Network

from kubette.base.netns import NetworkNamespace
from kubette.network import netlink
from kubette.network.fabric import HOST_SETTINGS, Fabric, configure_uplink, join_namespaces
from kubette.network.netlink import Link


class AddressPool:
    """Goes round its range, so that an address rests as long as it can before another pod gets it."""

    def __init__(self) -> None:
        self.range: IPv4Network | None = None
        self._used: set[IPv4Address] = set()
        self._last = IPv4Address(0)

    def mark_used(self, address: IPv4Address) -> None:
        self._used.add(address)
        self._last = max(self._last, address)

    def release(self, address: IPv4Address) -> None:
        self._used.discard(address)

    def take(self) -> IPv4Address:
        if self.range is None:
            raise OSError(errno.ENETDOWN, "the node has no IPv4 podCIDR yet")
        # As with other networks, pods start at .2, and the last address is left out.
        first, size = self.range.network_address + 2, self.range.num_addresses - 3
        start = int(self._last) + 1 - int(first) if self._last in self.range else 0
        for step in range(size):
            if (address := first + (start + step) % size) not in self._used:
                self._used.add(address)
                self._last = address
                return address
        raise OSError(errno.EADDRNOTAVAIL, f"no IP addresses available in range {self.range}")


def _link_to(address: IPv4Address) -> Link:
    return Link(f"pod{int(address):08x}", 1 << 24 | int(address) & 0xFFFFFF)


class RoutedPodNetwork:
    def __init__(self, namespace: NetworkNamespace, fabric: Fabric, node: int) -> None:
        self._namespace = namespace
        self._fabric = fabric
        self._node = node
        self._pool = AddressPool()

    @property
    def node_address(self) -> str:
        return str(self._fabric.address_of(self._node))

    async def set_pod_cidrs(self, cidrs: Sequence[str]) -> None:
        cidr = next((IPv4Network(cidr, strict=False) for cidr in cidrs if ":" not in cidr), None)
        if cidr and cidr != self._pool.range:
            # Otherwise a packet for a pod that is gone would bounce between the node and the fabric.
            await netlink.apply(self._namespace, netlink.set_unreachable(cidr))
            await self._fabric.route(cidr, self._node)
            self._pool.range = cidr

    async def attach(self, pod: NetworkNamespace) -> list[str]:
        address = self._pool.take()
        link = _link_to(address)
        try:
            await pod.set_sysctls(HOST_SETTINGS)
            # A crash can leave the link of a pod that was never recorded.
            await netlink.apply(self._namespace, netlink.delete_link(link))
            await join_namespaces(self._namespace, link, pod)
            await configure_uplink(pod, address, self._fabric.address_of(self._node))
            await netlink.apply(self._namespace, netlink.set_route(IPv4Network(address), link.number))
        except OSError:
            await self.detach([str(address)])
            raise
        return [str(address)]

    def adopt(self, addresses: Sequence[str]) -> None:
        for address in addresses:
            self._pool.mark_used(IPv4Address(address))

    async def detach(self, addresses: Sequence[str]) -> None:
        for address in map(IPv4Address, addresses):
            await netlink.apply(self._namespace, netlink.delete_link(_link_to(address)))
            self._pool.release(address)
