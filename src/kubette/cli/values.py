"""Reads the values of flags. Each refusal shows what a good value looks like."""

import os
import re
from argparse import ArgumentTypeError
from collections.abc import Callable
from contextlib import suppress
from ipaddress import IPv4Network, IPv6Network, ip_address, ip_network
from pathlib import Path

_ETCD_PORT = 2379
_MEMBER = r"(?:etcd://)?(\[[0-9a-f:.]+]|(?:[\w-]{1,63}\.)*[\w-]{1,63}\.?)(?::(\d{1,5}))?/?"


def server(text: str) -> str:
    found = re.fullmatch(r"(?:https://)?([a-z0-9.-]+|\[[0-9a-f:]+\])(?::([0-9]{1,5}))?/?", text.lower())
    if not (found and 0 < int(port := found[2] or 6443) < 65536):
        raise ArgumentTypeError(f"{text!r} is not a server's address, such as https://10.0.0.1:6443")
    return f"https://{found[1]}:{port}"


def labels(text: str) -> list[tuple[str, str]]:
    if bad := [word for word in words(text) if "=" not in word]:
        raise ArgumentTypeError(f"write {bad[0]}=VALUE")
    return [word.partition("=")[::2] for word in words(text)]


def machine(text: str) -> tuple[str, str]:
    from kubette.node.simulated.machine import parse_machine

    name, _, description = text.rpartition(":")
    try:
        parse_machine(description)
    except ValueError as error:
        raise ArgumentTypeError(str(error)) from None
    return name, description


def lifetime(text: str) -> float:
    from kubette.api.timestamps import parse_duration

    with suppress(ValueError):
        if (seconds := parse_duration(text)) >= 0:
            return seconds
    raise ArgumentTypeError(f"{text!r} is not a length of time, such as 24h or 30m")


def path(text: str) -> Path:
    if not text:
        raise ArgumentTypeError("the path is empty")
    # Path.expanduser raises for a user who has no home.
    return Path(os.path.expanduser(text)).absolute()  # noqa: PTH111


def words(text: str) -> tuple[str, ...]:
    return tuple(word.strip() for word in text.split(",") if word.strip())


def address(text: str) -> str:
    try:
        return str(ip_address(text))
    except ValueError:
        raise ArgumentTypeError(f"{text!r} is not an IP address") from None


def reachable(text: str) -> str:
    if ip_address(given := address(text)).is_unspecified:
        raise ArgumentTypeError(f"nobody can connect to {text}: give one of this machine's addresses")
    return given


def elsewhere(text: str) -> str:
    given = ip_address(address(text))
    if given.is_loopback or given.is_unspecified or given.is_multicast or "%" in text:
        raise ArgumentTypeError(f"{text} is not the address of another machine")
    return str(getattr(given, "ipv4_mapped", None) or given)


def hosts(text: str) -> list[str]:
    names = words(text.lower())
    return [host if re.fullmatch(r"(\*\.)?([a-z0-9-]+\.)*[a-z0-9-]+", host) else address(host) for host in names]


def gates(text: str) -> list[tuple[str, bool]]:
    states = {"true": True, "t": True, "1": True, "false": False, "f": False, "0": False}
    pairs = [word.removeprefix("kube:").replace(" ", "").partition("=")[::2] for word in words(text)]
    if bad := [name for name, state in pairs if state.lower() not in states]:
        raise ArgumentTypeError(f"write {bad[0]}=true or {bad[0]}=false")
    return [(name, states[state.lower()]) for name, state in pairs]


def number(most: int, least: int = 0) -> Callable[[str], int]:
    def parse(text: str) -> int:
        if not text.isdecimal() or not least <= int(text) <= most:
            raise ArgumentTypeError(f"{text!r} is not a whole number from {least} to {most}")
        return int(text)

    return parse


def overlay_port(text: str) -> int:
    from kubette.rules.machines import LOWEST_OVERLAY_PORT

    return number(65535, LOWEST_OVERLAY_PORT)(text)


def networks(text: str) -> tuple[IPv4Network | IPv6Network, ...]:
    try:
        ranges = tuple(ip_network(part.strip()) for part in text.split(","))
    except ValueError as error:
        raise ArgumentTypeError(f"{error}: write a range such as 10.96.0.0/16") from None
    if len({network.version for network in ranges}) < len(ranges):
        raise ArgumentTypeError("give at most one range of each IP family")
    if small := [network for network in ranges if network.num_addresses < 4]:
        raise ArgumentTypeError(f"{small[0]} is too small: a range needs at least 4 addresses")
    return ranges


def etcd_members(text: str) -> tuple[str, ...]:
    if text == "sqlite":
        return ()
    if not text.startswith("etcd://"):
        raise ArgumentTypeError(f"{text!r} is neither sqlite nor etcd://HOST:PORT")
    members = []
    for member in text.split(","):
        parts = re.fullmatch(_MEMBER, member.strip(), re.ASCII | re.IGNORECASE)
        if not parts or not 0 < (port := int(parts[2] or _ETCD_PORT)) < 2**16:
            raise ArgumentTypeError(f"{member!r} is not HOST:PORT")
        members.append(f"{parts[1]}:{port}")
    return tuple(dict.fromkeys(members))


def etcd_prefix(text: str) -> str:
    if not (prefix := text.rstrip("/")) or not prefix.isprintable():
        raise ArgumentTypeError("give a prefix such as /kubette")
    return prefix
