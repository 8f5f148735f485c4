"""The few rtnetlink requests that pod networks need. Each function returns a request for `apply`."""

import asyncio
import errno
import os
import socket
import struct
from collections.abc import Collection
from ipaddress import IPv4Network, IPv6Network
from typing import NamedTuple, TypeAlias

from kubette.api.ips import Address
from kubette.base.netns import NetworkNamespace

Network: TypeAlias = IPv4Network | IPv6Network

LOOPBACK = 1
FAMILIES = {4: socket.AF_INET, 6: socket.AF_INET6}

_NEW_LINK, _DELETE_LINK, _NEW_ADDRESS, _NEW_ROUTE = 16, 17, 20, 24
_REQUEST, _ACK, REPLACE, _EXCLUSIVE, CREATE = 0x1, 0x4, 0x100, 0x200, 0x400
_LINK_NAME, _LINK_INFO, _LINK_NAMESPACE = 3, 18, 28
_INFO_KIND, _INFO_DATA, _VETH_PEER = 1, 2, 1
_ADDRESS, _LOCAL_ADDRESS = 1, 2
_DESTINATION, _OUT_LINK, _GATEWAY, _METRIC = 1, 4, 5, 6
_WORST_METRIC = 1 << 30
_MAIN_TABLE, _STATIC = 254, 4
_SCOPE_UNIVERSE, _SCOPE_LINK = 0, 253
_UNICAST, _UNREACHABLE = 1, 7
_UP, _ON_LINK = 0x1, 0x4
_USABLE_AT_ONCE = 0x2
HEADER = struct.Struct("IHHII")


class Request(NamedTuple):
    action: str
    kind: int
    flags: int
    body: bytes
    harmless: Collection[int] = ()
    """Errors which say that the work is done already."""


class Link(NamedTuple):
    """The caller chooses the index, which spares looking it up.

    The ends of a pair must differ in it, or the kernel takes up to a second to notice that they are connected.
    """

    name: str
    number: int


def attribute(kind: int, value: bytes) -> bytes:
    return struct.pack("HH", 4 + len(value), kind) + value + bytes(-len(value) % 4)


def _link(number: int, flags: int = 0) -> bytes:
    return struct.pack("BxHiII", socket.AF_UNSPEC, 0, number, flags, flags)


def named(link: Link, namespace: int | None = None) -> bytes:
    """The head of a link's description. `namespace` is a descriptor of the one that gets the link."""
    place = b"" if namespace is None else attribute(_LINK_NAMESPACE, struct.pack("I", namespace))
    return _link(link.number) + attribute(_LINK_NAME, link.name.encode() + b"\0") + place


def new_link(action: str, head: bytes, kind: bytes, settings: bytes) -> Request:
    info = attribute(_LINK_INFO, attribute(_INFO_KIND, kind) + attribute(_INFO_DATA, settings))
    return Request(action, _NEW_LINK, CREATE | _EXCLUSIVE, head + info)


def add_veth_pair(here: Link, there: Link, namespace: int) -> Request:
    """`namespace` is a descriptor of the one that gets the far end."""
    peer = attribute(_VETH_PEER, named(there, namespace))
    return new_link(f"adding the link {here.name}", named(here), b"veth", peer)


def set_up(number: int) -> Request:
    return Request(f"bringing link {number} up", _NEW_LINK, 0, _link(number, _UP))


def delete_link(link: Link) -> Request:
    return Request(f"deleting the link {link.name}", _DELETE_LINK, 0, _link(link.number), [errno.ENODEV])


def set_address(number: int, address: Address) -> Request:
    family = FAMILIES[address.version]
    body = struct.pack("BBBBI", family, address.max_prefixlen, _USABLE_AT_ONCE, _SCOPE_UNIVERSE, number)
    body += attribute(_LOCAL_ADDRESS, address.packed) + attribute(_ADDRESS, address.packed)
    return Request(f"adding the address {address}", _NEW_ADDRESS, CREATE | REPLACE, body)


def _route(to: Network, scope: int, kind: int, flags: int = 0, attributes: bytes = b"") -> Request:
    body = struct.pack("8BI", FAMILIES[to.version], to.prefixlen, 0, 0, _MAIN_TABLE, _STATIC, scope, kind, flags)
    body += attribute(_DESTINATION, to.network_address.packed) + attributes
    return Request(f"adding a route to {to}", _NEW_ROUTE, CREATE | REPLACE, body)


def set_route(to: Network, number: int, via: Address | None = None) -> Request:
    out = attribute(_OUT_LINK, struct.pack("I", number))
    if via is None:
        return _route(to, _SCOPE_LINK, _UNICAST, 0, out)
    return _route(to, _SCOPE_UNIVERSE, _UNICAST, _ON_LINK, out + attribute(_GATEWAY, via.packed))


def set_unreachable(to: Network, *, last_resort: bool = False) -> Request:
    """A `last_resort` gives way to any other route to the same range."""
    metric = attribute(_METRIC, struct.pack("I", _WORST_METRIC)) if last_resort else b""
    return _route(to, _SCOPE_UNIVERSE, _UNREACHABLE, 0, metric)


async def apply(namespace: NetworkNamespace | None, *requests: Request) -> None:
    """Carry out requests in order, up to the first that fails. Without a namespace they are for the host's."""
    kind = socket.AF_NETLINK, socket.SOCK_RAW, socket.NETLINK_ROUTE
    channel = await namespace.new_socket(*kind) if namespace else socket.socket(*kind)
    # The kernel does the work inside `send`, and takes tens of milliseconds to delete a link.
    await asyncio.to_thread(_exchange, channel, requests)


def _exchange(channel: socket.socket, requests: tuple[Request, ...]) -> None:
    with channel:
        for request in requests:
            carry_out(channel, request)


def send(channel: socket.socket, kind: int, flags: int, body: bytes) -> None:
    # With an address, the kernel checks only the sender's rights, which the owner of a user namespace has.
    channel.sendto(HEADER.pack(HEADER.size + len(body), kind, _REQUEST | flags, 0, 0) + body, (0, 0))


def carry_out(channel: socket.socket, request: Request) -> None:
    send(channel, request.kind, _ACK | request.flags, request.body)
    code = -struct.unpack_from("i", channel.recv(4096), HEADER.size)[0]
    if code and code not in request.harmless:
        raise OSError(code, f"{request.action}: {os.strerror(code)}")
