"""IP addresses and CIDRs in fields. Old fields also take leading zeros and IPv4-mapped addresses, with a warning."""

import functools
import re
from collections.abc import Iterator
from ipaddress import IPv4Address, IPv4Interface, IPv6Address, IPv6Interface, ip_address, ip_interface
from typing import TypeAlias

from kubette.api.checks import must
from kubette.api.fields import Field, quote

Address: TypeAlias = IPv4Address | IPv6Address
Interface: TypeAlias = IPv4Interface | IPv6Interface

_NOT_AN_IP = "must be a valid IP address, (e.g. 10.9.8.7 or 2001:db8::ffff)"
_NOT_A_CIDR = "must be a valid CIDR value, (e.g. 10.9.8.0/24 or 2001:db8::/64)"
_DOOMED = "will be considered invalid in a future Kubernetes release"
_MAPPED_PREFIX_BITS = 96
_LONGEST_IP = 255


def _without_leading_zeros(text: str) -> str:
    return re.sub(r"(?<![0-9a-fA-F])0+(?=[0-9a-fA-F])", "", text)


@functools.lru_cache(maxsize=4096)
def _parse_ip(text: str) -> Address | None:
    try:
        address = ip_address(_without_leading_zeros(text))
    except ValueError:
        return None
    return getattr(address, "ipv4_mapped", None) or address


def parse_ip(text: str | None) -> Address | None:
    return _parse_ip(text) if text and len(text) <= _LONGEST_IP and "%" not in text else None


def parse_cidr(text: str | None) -> Interface | None:
    written, _, length = (text or "").partition("/")
    if (address := parse_ip(written)) is None or not re.fullmatch("[0-9]{1,9}", length):
        return None
    bits = int(length) - (_MAPPED_PREFIX_BITS if address.version == 4 and ":" in written else 0)
    return ip_interface((address, bits)) if 0 <= bits <= address.max_prefixlen else None


def family_of(address: Address) -> str:
    return f"IPv{address.version}"


def _is_standard(text: str, address: Address) -> bool:
    """Whether every program reads the text as this address."""
    return text == str(address) if address.version == 4 else not re.search("[0-9a-fA-F]{5}", text)


legacy_ip = must(lambda text: parse_ip(text) is not None, _NOT_AN_IP)
legacy_cidr = must(lambda text: parse_cidr(text) is not None, _NOT_A_CIDR)
name_not_ip = must(lambda text: parse_ip(text) is None, "must be a DNS name, not an IP address")


def canonical_ip(text: str) -> list[str]:
    """The format of names that are IP addresses."""
    if (address := parse_ip(text)) is None:
        return [_NOT_AN_IP]
    return [] if text == str(address) else [f"must be in canonical form ({quote(str(address))})"]


def interface_address(field: Field) -> None:
    """An address with the length of its network, such as `10.0.0.7/24`."""
    if (cidr := parse_cidr(field.value)) is None:
        field.invalid(_NOT_A_CIDR)
    elif field.value != str(cidr):
        field.invalid(f"must be in canonical form ({quote(str(cidr))})")


def canonical_cidr(field: Field) -> None:
    if (cidr := parse_cidr(field.value)) and cidr.ip != cidr.network.network_address:
        field.invalid("must not have bits set beyond the prefix length")
    else:
        interface_address(field)


def reachable_ip(field: Field) -> None:
    """An address that traffic from other machines may be sent to."""
    if (address := parse_ip(field.value)) is None:
        field.invalid(_NOT_AN_IP)
    elif address.is_unspecified:
        field.invalid(f"may not be unspecified ({field.value})")
    elif address.is_loopback:
        field.invalid("may not be in the loopback range (127.0.0.0/8, ::1/128)")
    elif address.is_link_local:
        field.invalid("may not be in the link-local range (169.254.0.0/16, fe80::/10)")
    elif address.is_multicast and _has_link_scope(address.packed):
        field.invalid("may not be in the link-local multicast range (224.0.0.0/24, ff02::/10)")


def _has_link_scope(multicast: bytes) -> bool:
    return multicast[:3] == b"\xe0\0\0" if len(multicast) == 4 else multicast[1] & 0x0F == 2


def ip_warnings(field: Field) -> Iterator[str]:
    if (address := parse_ip(field.value)) is None or field.value == str(address):
        return
    given, better = quote(field.value), quote(str(address))
    if _is_standard(field.value, address):
        yield f"{field.path}: IPv6 address {given} should be in RFC 5952 canonical format ({better})"
    else:
        yield f"{field.path}: non-standard IP address {given} {_DOOMED}: use {better}"


def cidr_warnings(field: Field) -> Iterator[str]:
    if (cidr := parse_cidr(field.value)) is None:
        return
    written, _, length = field.value.partition("/")
    given, better = quote(field.value), quote(str(cidr.network))
    if ambiguous := cidr.ip != cidr.network.network_address:
        single = quote(f"{cidr.ip}/{cidr.max_prefixlen}")
        yield f"{field.path}: CIDR value {given} is ambiguous in this context (should be {better} or {single}?)"
    if not _is_standard(written, cidr.ip) or length != str(int(length)):
        yield f"{field.path}: non-standard CIDR value {given} {_DOOMED}: use {better}"
    elif not ambiguous and given != better:
        yield f"{field.path}: IPv6 CIDR value {given} should be in RFC 5952 canonical format ({better})"
