"""`ip('10.0.0.1')` and `cidr('10.0.0.0/8')`."""

import ipaddress
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from kubette.cel.overloads import Overload, function, method, scan, succeeds
from kubette.cel.types import BOOL, INT, STRING, opaque
from kubette.cel.values import Opaque

IP, CIDR = opaque("net.IP"), opaque("net.CIDR")
_LONGEST = 49


@dataclass(frozen=True, slots=True)
class Address(Opaque):
    cel_type = IP
    ip: ipaddress.IPv4Address | ipaddress.IPv6Address


@dataclass(frozen=True, slots=True)
class Prefix(Opaque):
    cel_type = CIDR
    ip: ipaddress.IPv4Address | ipaddress.IPv6Address
    length: int

    def masked(self) -> "Prefix":
        spare = self.ip.max_prefixlen - self.length
        return Prefix(type(self.ip)(int(self.ip) >> spare << spare), self.length)

    def has_address(self, address: Address) -> bool:
        return self.covers(Prefix(address.ip, address.ip.max_prefixlen))

    def covers(self, other: "Prefix") -> bool:
        if other.ip.version != self.ip.version or other.length < self.length:
            return False
        return Prefix(other.ip, self.length).masked() == self.masked()


def parse_address(text: str) -> Address:
    try:
        ip = ipaddress.ip_address(text[: _LONGEST + 1])
    except ValueError:
        raise ValueError(f'IP Address "{text}" parse error during conversion from string: unable to parse IP') from None
    if "%" in text:
        raise ValueError(f'IP address "{text}" with zone value is not allowed')
    if isinstance(ip, ipaddress.IPv6Address) and ip.ipv4_mapped is not None:
        raise ValueError(f'IPv4-mapped IPv6 address "{text}" is not allowed')
    return Address(ip)


def parse_prefix(text: str) -> Prefix:
    address, _, length = text.rpartition("/")
    try:
        if not re.fullmatch("0|[1-9][0-9]{0,2}", length):
            raise ValueError(f'"{text}" does not end in a slash and a prefix length')
        ip = parse_address(address).ip
        if int(length) > ip.max_prefixlen:
            raise ValueError("prefix length out of range")
    except ValueError as error:
        raise ValueError(f"network address parse error during conversion from string: {error}") from None
    return Prefix(ip, int(length))


def _is_link_local_multicast(address: Address) -> bool:
    octets = address.ip.packed
    return octets[:3] == b"\xe0\0\0" if address.ip.version == 4 else octets[0] == 0xFF and octets[1] & 0xF == 2


def _is_global_unicast(address: Address) -> bool:
    ip = address.ip
    return not (ip.is_unspecified or ip.is_loopback or ip.is_multicast or ip.is_link_local or ip.packed == b"\xff" * 4)


_TESTS: dict[str, Callable[[Address], bool]] = {
    "isUnspecified": lambda address: address.ip.is_unspecified,
    "isLoopback": lambda address: address.ip.is_loopback,
    "isLinkLocalUnicast": lambda address: address.ip.is_link_local,
    "isLinkLocalMulticast": _is_link_local_multicast,
    "isGlobalUnicast": _is_global_unicast,
}


def _scan_second(_: int, size: int) -> int:
    return scan(size)


def overloads() -> Iterator[Overload]:
    yield function("ip", [STRING], IP, parse_address, cost=scan)
    yield function("isIP", [STRING], BOOL, succeeds(parse_address), cost=scan)
    yield function("ip.isCanonical", [STRING], BOOL, lambda text: str(parse_address(text).ip) == text, cost=scan)
    yield function("string", [IP], STRING.sized(_LONGEST), lambda address: str(address.ip))
    yield method("family", [IP], INT, lambda address: address.ip.version)
    for name, test in _TESTS.items():
        yield method(name, [IP], BOOL, test)
    yield function("cidr", [STRING], CIDR, parse_prefix, cost=scan)
    yield function("isCIDR", [STRING], BOOL, succeeds(parse_prefix), cost=scan)
    yield function("string", [CIDR], STRING.sized(_LONGEST), lambda prefix: f"{prefix.ip}/{prefix.length}")
    yield method("containsIP", [CIDR, IP], BOOL, Prefix.has_address)
    yield method("containsIP", [CIDR, STRING], BOOL, lambda a, b: a.has_address(parse_address(b)), cost=_scan_second)
    yield method("containsCIDR", [CIDR, CIDR], BOOL, Prefix.covers)
    yield method("containsCIDR", [CIDR, STRING], BOOL, lambda a, b: a.covers(parse_prefix(b)), cost=_scan_second)
    yield method("ip", [CIDR], IP, lambda prefix: Address(prefix.ip))
    yield method("masked", [CIDR], CIDR, Prefix.masked)
    yield method("prefixLength", [CIDR], INT, lambda prefix: prefix.length)
