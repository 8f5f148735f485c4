"""The PodNetwork of a real node: each pod gets an address of each IP family and a routed veth pair.

There is no bridge, so every packet between pods passes the node's nftables.
"""

import errno
from collections.abc import Sequence
from ipaddress import ip_address, ip_network

from kubette.api.ips import Address
from kubette.base.netns import NetworkNamespace
from kubette.network import netlink
from kubette.network.fabric import Fabric, configure_uplink, host_settings, join_namespaces, leading_to
from kubette.network.netlink import Link, Network


class AddressPool:
    """Goes round its range, so that an address rests as long as it can before another pod gets it."""

    def __init__(self) -> None:
        self.range: Network | None = None
        self._used: set[Address] = set()
        self._last = 0

    def mark_used(self, address: Address) -> None:
        self._used.add(address)
        self._last = max(self._last, int(address))

    def release(self, address: Address) -> None:
        self._used.discard(address)

    def take(self) -> Address:
        if self.range is None:
            raise OSError(errno.ENETDOWN, "the node has no podCIDR yet")
        # As with other networks, pods start at .2, and the last address is left out.
        first, size = self.range.network_address + 2, self.range.num_addresses - 3
        start = self._last + 1 - int(first) if 0 <= self._last - int(first) < size else 0
        for step in range(size):
            if (address := first + (start + step) % size) not in self._used:
                self._used.add(address)
                self._last = int(address)
                return address
        raise OSError(errno.EADDRNOTAVAIL, f"no IP addresses available in range {self.range}")


def _link_to(addresses: Sequence[Address]) -> Link:
    """It is named after the pod's IPv4 address, or else the end of its IPv6 address."""
    number = int(min(addresses, key=lambda address: address.version)) & 0xFFFFFFFF
    return Link(f"pod{number:08x}", 1 << 24 | number & 0xFFFFFF)


class RoutedPodNetwork:
    def __init__(self, namespace: NetworkNamespace, fabric: Fabric, node: int) -> None:
        self._namespace = namespace
        self._fabric = fabric
        self._node = node
        self._pools = {4: AddressPool(), 6: AddressPool()}
        self._versions = fabric.versions[:1]

    @property
    def node_address(self) -> str:
        return self.node_addresses[0]

    @property
    def node_addresses(self) -> list[str]:
        return [str(self._fabric.address_of(self._node, version)) for version in self._fabric.cluster_versions]

    async def set_pod_cidrs(self, cidrs: Sequence[str]) -> None:
        networks = (ip_network(cidr, strict=False) for cidr in cidrs)
        ranges = [cidr for cidr in networks if cidr.version in self._fabric.versions]
        for cidr in ranges:
            if cidr != self._pools[cidr.version].range:
                # Otherwise a packet for a pod that is gone would bounce between the node and the fabric.
                await netlink.apply(self._namespace, netlink.set_unreachable(cidr))
                await self._fabric.route(cidr, self._node)
                self._pools[cidr.version].range = cidr
        self._versions = [cidr.version for cidr in ranges] or self._versions

    async def attach(self, pod: NetworkNamespace) -> list[str]:
        addresses: list[Address] = []
        try:
            addresses.extend(self._pools[version].take() for version in self._versions)
        except OSError:
            self._release(addresses)
            raise
        link, texts = _link_to(addresses), [str(address) for address in addresses]
        try:
            await pod.set_sysctls(host_settings(self._versions))
            # A crash can leave the link of a pod that was never recorded.
            await netlink.apply(self._namespace, netlink.delete_link(link))
            await join_namespaces(self._namespace, link, pod)
            await configure_uplink(pod, addresses, self._fabric.address_of(self._node))
            await netlink.apply(self._namespace, *leading_to(link, addresses))
        except OSError:
            await self.detach(texts)
            raise
        return texts

    def adopt(self, addresses: Sequence[str]) -> None:
        for address in map(ip_address, addresses):
            self._pools[address.version].mark_used(address)

    async def detach(self, addresses: Sequence[str]) -> None:
        if parsed := [ip_address(address) for address in addresses]:
            await netlink.apply(self._namespace, netlink.delete_link(_link_to(parsed)))
            self._release(parsed)

    def _release(self, addresses: Sequence[Address]) -> None:
        for address in addresses:
            self._pools[address.version].release(address)
