"""The rtnetlink requests of the overlay. Each function returns a request for `netlink.apply`."""

import errno
import struct
from ipaddress import IPv4Address, IPv6Address
from typing import NamedTuple

from kubette.api.ips import Address
from kubette.network import netlink
from kubette.network.netlink import CREATE, FAMILIES, REPLACE, Link, Network, Request, attribute, named, new_link

OVERLAY = Link("overlay", 50)

_DELETE_ROUTE, _NEW_NEIGHBOUR, _DELETE_NEIGHBOUR = 25, 28, 29
_LINK_ADDRESS, _LINK_MTU = 1, 4
_VNI, _LOCAL, _LEARNING, _PORT, _LOCAL6 = 1, 4, 7, 15, 17
_NEIGHBOUR_IP, _NEIGHBOUR_MAC, _NEIGHBOUR_PORT, _NEIGHBOUR_VNI, _PERMANENT, _SELF = 1, 2, 6, 7, 0x80, 0x2
_BRIDGE_FAMILY, _LINK_HEAD_BYTES = 7, 16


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


def add_link(own: End, mtu: int, namespace: int) -> Request:
    """Sent from the host, where its socket stays, while the link appears in `namespace`."""
    head = named(OVERLAY, namespace) + attribute(_LINK_ADDRESS, own.mac) + attribute(_LINK_MTU, struct.pack("I", mtu))
    settings = (
        attribute(_VNI, struct.pack("I", own.vni))
        + attribute(_PORT, own.port.to_bytes(2))
        + attribute(_LEARNING, b"\0")
        + (attribute(_LOCAL, bytes(4)) if own.host.version == 4 else attribute(_LOCAL6, own.host.packed))
    )
    return new_link(f"opening the overlay on UDP port {own.port}", head, b"vxlan", settings)


def try_link() -> Request:
    """Makes nothing: a kernel that would make such a link finds that this one's VNI is out of range."""
    head, settings = bytes(_LINK_HEAD_BYTES), attribute(_VNI, struct.pack("I", 1 << 24))
    return new_link("making a VXLAN link", head, b"vxlan", settings)._replace(harmless=[errno.ERANGE])


def _removal(what: str, kind: int, addition: Request) -> Request:
    return Request(f"removing {what}", kind, 0, addition.body, (errno.ENOENT, errno.ESRCH))


def _neighbour(present: bool, end: End, family: int, flags: int, attributes: bytes) -> Request:
    body = struct.pack("BxxxiHBB", family, OVERLAY.number, _PERMANENT, flags, 0) + attribute(_NEIGHBOUR_MAC, end.mac)
    addition = Request(f"adding the peer {end.host}", _NEW_NEIGHBOUR, CREATE | REPLACE, body + attributes)
    return addition if present else _removal(f"the peer {end.host}", _DELETE_NEIGHBOUR, addition)


def set_peer(end: End, *, present: bool) -> Request:
    """Where the frames for that end are sent."""
    place = attribute(_NEIGHBOUR_IP, end.host.packed) + attribute(_NEIGHBOUR_PORT, end.port.to_bytes(2))
    return _neighbour(present, end, _BRIDGE_FAMILY, _SELF, place + attribute(_NEIGHBOUR_VNI, struct.pack("I", end.vni)))


def set_gateway(end: End, version: int, *, present: bool) -> Request:
    return _neighbour(present, end, FAMILIES[version], 0, attribute(_NEIGHBOUR_IP, end.gateway(version).packed))


def set_route(to: Network, end: End, *, present: bool) -> Request:
    addition = netlink.set_route(to, OVERLAY.number, end.gateway(to.version))
    return addition if present else _removal(f"the route to {to}", _DELETE_ROUTE, addition)
