"""The downward API: what a pod may learn about itself."""

import json
import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from kubette.api.objects import Object, dig
from kubette.api.quantity import parse_quantity
from kubette.node.lifecycle import containers_of
from kubette.node.references import ConfigError


class Placement(NamedTuple):
    """A pod, with what it gets from its node."""

    pod: Object
    host_ip: str
    ips: Sequence[str]
    allocatable: Mapping[str, str]
    other_host_ips: Sequence[str] = ()

    @property
    def address(self) -> str:
        return self.ips[0] if self.ips else self.host_ip


def field_value(placement: Placement, path: str) -> str:
    pod, ips = placement.pod, placement.ips
    if subscript := re.fullmatch(r"metadata\.(labels|annotations)\['(.*)'\]", path):
        return str(dig(pod, "metadata", *subscript.groups(), default=""))
    match path:
        case "status.hostIP":
            return placement.host_ip
        case "status.hostIPs":
            return ",".join([placement.host_ip, *placement.other_host_ips])
        case "status.podIP":
            return ips[0] if ips else ""
        case "status.podIPs":
            return ",".join(ips)
        case "metadata.labels" | "metadata.annotations":
            pairs = sorted(dig(pod, *path.split("."), default={}).items())
            return "\n".join(f"{key}={json.dumps(value, ensure_ascii=False)}" for key, value in pairs)
    return str(dig(pod, *path.split("."), default=""))


def resource_value(placement: Placement, selector: Object, own_name: str = "") -> str:
    """A request or limit in units of the divisor, rounded up. Without a limit, the node is the limit."""
    name = selector.get("containerName") or own_name
    container = next((each for each, _ in containers_of(placement.pod) if each["name"] == name), None)
    if container is None:
        raise ConfigError(f"container {name} not found")
    kind, _, resource = selector["resource"].partition(".")
    amount = parse_quantity(dig(container, "resources", kind, resource, default="0"))
    if kind == "limits" and not amount:
        amount = parse_quantity(placement.allocatable.get(resource, "0"))
    divisor = parse_quantity(selector.get("divisor") or "0") or parse_quantity("1")
    return str(-(-amount.nanos // divisor.nanos))
