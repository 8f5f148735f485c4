"""Selectors of devices, for dynamic resource allocation."""

import functools
from collections.abc import Callable, Mapping
from typing import Any

from kubette.api.objects import Object
from kubette.api.quantity import parse_quantity
from kubette.cel.environment import Environment, Program
from kubette.cel.library.semver import parse_semver
from kubette.cel.types import DYN, STRING, Type, map_of, object_of
from kubette.cel.values import QUANTITY

_MOST_ATTRIBUTES = 32


class _ByDomain(dict[str, dict[str, Any]]):
    """A domain that the device does not have is empty, and no error."""

    def __missing__(self, domain: str) -> dict[str, Any]:
        return {}


@functools.lru_cache(maxsize=256)
def compile_selector(expression: str) -> Program:
    """Raises CompileError."""

    def by_domain(value: Type) -> Type:
        return map_of(STRING.sized(63), map_of(STRING.sized(32), value, _MOST_ATTRIBUTES), _MOST_ATTRIBUTES)

    device = {"driver": STRING.sized(63), "attributes": by_domain(DYN.sized(64)), "capacity": by_domain(QUANTITY)}
    return Environment({"device": object_of("kubernetes.DRADevice", device)}, with_bind=True).compile(expression)


def device_bindings(driver: str, device: Object) -> dict[str, Any]:
    """For one entry of a ResourceSlice."""

    def by_domain(entries: Mapping[str, Object], read: Callable[[Object], Any]) -> _ByDomain:
        found = _ByDomain()
        for name, entry in entries.items():
            domain, _, identifier = name.rpartition("/")
            found.setdefault(domain or driver, {})[identifier] = read(entry)
        return found

    attributes = by_domain(device.get("attributes", {}), _attribute)
    capacity = by_domain(device.get("capacity", {}), lambda entry: parse_quantity(entry["value"]))
    return {"device": {"driver": driver, "attributes": attributes, "capacity": capacity}}


def _attribute(entry: Object) -> Any:
    ((kind, value),) = entry.items()
    return parse_semver(value) if kind == "version" else value
