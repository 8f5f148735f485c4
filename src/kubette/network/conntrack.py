"""Forgets UDP flows that lead to the wrong place. UDP has no end, so a busy client would keep its flow for ever."""

import asyncio
import errno
import os
import socket
import struct
from collections.abc import Collection, Iterator, Mapping
from ipaddress import ip_address

from kubette.base.netns import NetworkNamespace
from kubette.network import netlink
from kubette.network.frontends import Backend, Frontend, Protocol
from kubette.network.netlink import HEADER, attribute

_NETFILTER = 12
_GET, _DELETE = 0x101, 0x102
_DUMP, _ERROR, _DONE = 0x300, 2, 3
_NESTED = 0x8000
_ORIGINAL, _REPLY, _FILTER = 1, 2, 25
_ADDRESSES, _TRANSPORT = 1, 2
_SOURCE, _DESTINATION = {4: 1, 6: 3}, {4: 2, 6: 4}
_PROTOCOL, _SOURCE_PORT, _DESTINATION_PORT = 1, 2, 3
_FILTER_ORIGINAL, _BY_PROTOCOL = 1, 0x8


async def forget_stale_flows(namespace: NetworkNamespace, serving: Mapping[Frontend, Collection[Backend]]) -> None:
    """End each flow to one of these frontends, unless one of its backends answers it."""
    channel = await namespace.new_socket(socket.AF_NETLINK, socket.SOCK_RAW, _NETFILTER)
    await asyncio.to_thread(_forget, channel, serving)


def _forget(channel: socket.socket, serving: Mapping[Frontend, Collection[Backend]]) -> None:
    with channel:
        for version in {frontend.address.version for frontend in serving}:
            family = struct.pack("B3x", netlink.FAMILIES[version])
            for flow in list(_udp_flows(channel, family)):
                address, port = _end(flow[_ORIGINAL], _DESTINATION[version], _DESTINATION_PORT)
                backends = serving.get(Frontend(address, Protocol.UDP, port))
                if backends is not None and _end(flow[_REPLY], _SOURCE[version], _SOURCE_PORT) not in backends:
                    body = family + attribute(_ORIGINAL | _NESTED, flow[_ORIGINAL])
                    netlink.carry_out(channel, netlink.Request("ending a UDP flow", _DELETE, 0, body, [errno.ENOENT]))


def _udp_flows(channel: socket.socket, family: bytes) -> Iterator[dict[int, bytes]]:
    udp = bytes([Protocol.UDP.value])
    only_udp = attribute(_ORIGINAL | _NESTED, attribute(_TRANSPORT | _NESTED, attribute(_PROTOCOL, udp)))
    only_udp += attribute(_FILTER | _NESTED, attribute(_FILTER_ORIGINAL, struct.pack("I", _BY_PROTOCOL)))
    netlink.send(channel, _GET, _DUMP, family + only_udp)
    while packet := channel.recv(65536):
        offset = 0
        while offset < len(packet):
            size, kind, *_ = HEADER.unpack_from(packet, offset)
            body, offset = packet[offset + HEADER.size : offset + size], offset + size + -size % 4
            if kind in (_DONE, _ERROR):
                if code := -struct.unpack_from("i", body)[0]:
                    raise OSError(code, f"listing UDP flows: {os.strerror(code)}")
                return
            flow = _attributes(body[len(family) :])
            if _attributes(_attributes(flow[_ORIGINAL])[_TRANSPORT])[_PROTOCOL] == udp:  # Linux filters from 5.8 on.
                yield flow


def _end(direction: bytes, address: int, port: int) -> Backend:
    parts = _attributes(direction)
    return Backend(
        ip_address(_attributes(parts[_ADDRESSES])[address]), int.from_bytes(_attributes(parts[_TRANSPORT])[port])
    )


def _attributes(data: bytes) -> dict[int, bytes]:
    found, offset = {}, 0
    while offset < len(data):
        size, kind = struct.unpack_from("HH", data, offset)
        found[kind & 0xFF] = data[offset + 4 : offset + size]
        offset += size + -size % 4
    return found
