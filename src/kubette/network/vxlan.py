"""The rtnetlink requests of the overlay. Each function returns a request for `netlink.apply`."""

import errno
import socket
import struct
from ipaddress import IPv4Address, IPv6Address
from typing import NamedTuple

from kubette.api.ips import Address
from kubette.network.netlink import Link, Network, Request, attribute

OVERLAY = Link("overlay", 50)

_NEW_LINK, _NEW_ROUTE, _DELETE_ROUTE, _NEW_NEIGHBOUR, _DELETE_NEIGHBOUR = 16, 24, 25, 28, 29
_REPLACE, _EXCLUSIVE, _CREATE = 0x100, 0x200, 0x400
_LINK_ADDRESS, _LINK_NAME, _LINK_MTU, _LINK_INFO, _LINK_NAMESPACE, _INFO_KIND, _INFO_DATA = 1, 3, 4, 18, 28, 1, 2
_VNI, _LOCAL, _LEARNING, _PORT, _LOCAL6 = 1, 4, 7, 15, 17
_NEIGHBOUR_IP, _NEIGHBOUR_MAC, _NEIGHBOUR_PORT, _NEIGHBOUR_VNI, _PERMANENT, _SELF = 1, 2, 6, 7, 0x80, 0x2
_DESTINATION, _OUT_LINK, _GATEWAY, _MAIN_TABLE, _STATIC, _UNICAST, _ON_LINK = 1, 4, 5, 254, 4, 1, 0x4
_BRIDGE_FAMILY = 7
_FAMILIES = {4: socket.AF_INET, 6: socket.AF_INET6}


class End(NamedTuple):
    """One machine's end of the overlay. Each has a VNI of its own, so several can share a host and a port."""

    host: Address
    port: int
    vni: int

    @property
    def mac(self) -> bytes:
        return b"\x02\x6b\x00" + self.vni.to_bytes(3)

    def gateway(self, version: int) -> Address:
        """Routes name this end by an address that nothing else has, and that is never in a packet."""
        return IPv4Address("240.0.0.0") + self.vni if version == 4 else IPv6Address("fe80::1:0:0") + self.vni


def _new_link(action: str, number: int, attributes: bytes, settings: bytes, harmless: tuple[int, ...] = ()) -> Request:
    info = attribute(_LINK_INFO, attribute(_INFO_KIND, b"vxlan") + attribute(_INFO_DATA, settings))
    body = struct.pack("BxHiII", socket.AF_UNSPEC, 0, number, 0, 0) + attributes + info
    return Request(action, _NEW_LINK, _CREATE | _EXCLUSIVE, body, harmless)


def add_link(own: End, mtu: int, namespace: int) -> Request:
    """Sent from the host, where its socket stays, while the link appears in `namespace`."""
    attributes = (
        attribute(_LINK_NAME, OVERLAY.name.encode() + b"\0")
        + attribute(_LINK_ADDRESS, own.mac)
        + attribute(_LINK_MTU, struct.pack("I", mtu))
        + attribute(_LINK_NAMESPACE, struct.pack("I", namespace))
    )
    settings = (
        attribute(_VNI, struct.pack("I", own.vni))
        + attribute(_PORT, own.port.to_bytes(2))
        + attribute(_LEARNING, b"\0")
        + (attribute(_LOCAL, bytes(4)) if own.host.version == 4 else attribute(_LOCAL6, own.host.packed))
    )
    return _new_link(f"opening the overlay on UDP port {own.port}", OVERLAY.number, attributes, settings)


def try_link() -> Request:
    """Makes nothing: a kernel that would make such a link finds that this one's VNI is out of range."""
    return _new_link("making a VXLAN link", 0, b"", attribute(_VNI, struct.pack("I", 1 << 24)), (errno.ERANGE,))


def _change(present: bool, what: str, kinds: tuple[int, int], body: bytes) -> Request:
    if present:
        return Request(f"adding {what}", kinds[0], _CREATE | _REPLACE, body)
    return Request(f"removing {what}", kinds[1], 0, body, (errno.ENOENT, errno.ESRCH))


def _neighbour(present: bool, end: End, family: int, flags: int, attributes: bytes) -> Request:
    body = struct.pack("BxxxiHBB", family, OVERLAY.number, _PERMANENT, flags, 0) + attribute(_NEIGHBOUR_MAC, end.mac)
    return _change(present, f"the peer {end.host}", (_NEW_NEIGHBOUR, _DELETE_NEIGHBOUR), body + attributes)


def set_peer(end: End, *, present: bool) -> Request:
    """Where the frames for that end are sent."""
    place = attribute(_NEIGHBOUR_IP, end.host.packed) + attribute(_NEIGHBOUR_PORT, end.port.to_bytes(2))
    return _neighbour(present, end, _BRIDGE_FAMILY, _SELF, place + attribute(_NEIGHBOUR_VNI, struct.pack("I", end.vni)))


def set_gateway(end: End, version: int, *, present: bool) -> Request:
    return _neighbour(present, end, _FAMILIES[version], 0, attribute(_NEIGHBOUR_IP, end.gateway(version).packed))


def set_route(to: Network, end: End, *, present: bool) -> Request:
    flags = _ON_LINK if to.version == 4 else 0
    body = struct.pack("8BI", _FAMILIES[to.version], to.prefixlen, 0, 0, _MAIN_TABLE, _STATIC, 0, _UNICAST, flags)
    body += attribute(_DESTINATION, to.network_address.packed) + attribute(_OUT_LINK, struct.pack("I", OVERLAY.number))
    body += attribute(_GATEWAY, end.gateway(to.version).packed)
    return _change(present, f"the route to {to}", (_NEW_ROUTE, _DELETE_ROUTE), body)
