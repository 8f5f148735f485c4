"""The ports that pods take on their node."""

from typing import NamedTuple

from kubette.api.objects import Object
from kubette.rules.containers import is_sidecar

_EVERY_ADDRESS = "0.0.0.0"


class HostPort(NamedTuple):
    protocol: str
    number: int
    address: str


def host_ports(spec: Object) -> tuple[HostPort, ...]:
    sidecars = [each for each in spec.get("initContainers", ()) if is_sidecar(each)]
    return tuple(
        HostPort(port["protocol"], port["hostPort"], port.get("hostIP", _EVERY_ADDRESS))
        for container in (*sidecars, *spec["containers"])
        for port in container.get("ports", ())
        if port.get("hostPort")
    )


def clash(one: HostPort, other: HostPort) -> bool:
    return one[:2] == other[:2] and (one.address == other.address or _EVERY_ADDRESS in (one.address, other.address))
