"""Where a server listens, and where others reach it."""

import socket
import struct
import sys
from contextlib import suppress
from ipaddress import ip_address
from pathlib import Path

from kubette.base.errors import UserError
from kubette.base.netns import family_of
from kubette.cluster.settings import Settings
from kubette.network.settings import HOST_ADDRESSES

_GET_INTERFACE_ADDRESS = 0x8915


def host_and_port(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def listen_at(host: str, port: int) -> socket.socket:
    """At `::`, IPv4 is served too. The OSError that it raises says only why."""
    try:
        return socket.create_server((host, port), family=family_of(host), dualstack_ipv6=host == "::")
    except OSError as error:
        raise OSError(error.errno, (error.strerror or str(error)).partition(" (while")[0]) from None


def local_address(settings: Settings) -> str:
    """Where programs on this machine reach the server."""
    bound = ip_address(settings.bind)
    return {4: "127.0.0.1", 6: "::1"}[bound.version] if bound.is_unspecified else settings.bind


def advertised_address(settings: Settings) -> str:
    """Where other machines reach the server."""
    if settings.advertise_address or not ip_address(settings.bind).is_unspecified:
        return settings.advertise_address or settings.bind
    if address := default_route_address():
        return address
    raise UserError(f"--bind {settings.bind} needs --advertise-address here: no IPv4 default route shows which to use")


def address_for_pods(settings: Settings, advertised: str) -> str:
    """Real pods have a loopback of their own, and know the host's by another address."""
    if settings.runtime == "simulated" or settings.api_only or not ip_address(advertised).is_loopback:
        return advertised
    return HOST_ADDRESSES[settings.service_cidrs[0].version]


def default_route_address() -> str:
    """The IPv4 address of the link that has the default route. Empty if that is unknown."""
    if sys.platform == "linux":
        import fcntl

        routes = map(str.split, Path("/proc/thread-self/net/route").read_text().splitlines()[1:])
        for _, link in sorted((int(route[6]), route[0]) for route in routes if route[7] == "00000000"):
            with socket.socket() as asking, suppress(OSError):
                answer = fcntl.ioctl(asking, _GET_INTERFACE_ADDRESS, struct.pack("40s", link.encode()))
                return socket.inet_ntoa(answer[20:24])
    return ""
