"""The devices that ResourceSlices offer to a node."""

from collections.abc import Mapping
from functools import cached_property
from itertools import pairwise
from typing import Any, NamedTuple, TypeAlias

from kubette.api.objects import Object
from kubette.cel import CelError
from kubette.cel.devices import compile_selector, device_bindings
from kubette.control.cache import Cache
from kubette.rules.affinity import node_selector_test

DeviceId: TypeAlias = tuple[str, str, str]
"""Its driver, pool and name."""

_MOST_VERDICTS = 64
# Handing out such a device without doing what the field asks could give the same hardware twice.
_UNSUPPORTED = ("consumesCounters", "bindingConditions")


class Device:
    def __init__(self, spec: Object, entry: Object) -> None:
        self.id: DeviceId = (spec["driver"], spec["pool"]["name"], entry["name"])
        self.entry = entry
        self.place = entry if spec.get("perDeviceNodeSelection") else spec
        """What has its `nodeName` or `nodeSelector`, if it is not for all nodes."""
        self._verdicts: dict[str, bool | str] = {}

    @cached_property
    def _bindings(self) -> dict[str, Any]:
        return device_bindings(self.id[0], self.entry)

    def verdict(self, expression: str) -> bool | str:
        """Whether the selector takes it, or what went wrong."""
        if expression not in self._verdicts:
            if len(self._verdicts) >= _MOST_VERDICTS:
                self._verdicts.clear()
            try:
                result = compile_selector(expression).evaluate(self._bindings)
                self._verdicts[expression] = result if isinstance(result, bool) else "the result is not a bool"
            except CelError as error:
                self._verdicts[expression] = str(error)
        return self._verdicts[expression]

    def attribute(self, full_name: str) -> Object | None:
        """With its type, as in the slice."""
        attributes: dict[str, Object] = self.entry.get("attributes", {})
        return attributes.get(full_name) or attributes.get(full_name.removeprefix(f"{self.id[0]}/"))


class _Slice:
    def __init__(self, obj: Object) -> None:
        self.spec = obj["spec"]
        self.generation: int = self.spec["pool"].get("generation", 0)
        self.devices = [Device(self.spec, entry) for entry in self.spec.get("devices", ())]


class Pool(NamedTuple):
    name: str
    devices: list[Device]
    """Those that the node can reach."""
    is_complete: bool
    duplicate: str
    """The name of a device that it lists twice, which makes it invalid."""


def _by_node(obj: Object) -> tuple[str]:
    return (obj["spec"].get("nodeName", ""),)


def _by_pool(obj: Object) -> tuple[tuple[str, str]]:
    return ((obj["spec"]["driver"], obj["spec"]["pool"]["name"]),)


def _reaches(place: Object, name: str, labels: Mapping[str, str]) -> bool:
    return place.get("nodeName", name) == name and node_selector_test(place.get("nodeSelector"))(name, labels)


class Inventory:
    """Good until the slices change."""

    def __init__(self, slices: Cache) -> None:
        self._slices, self._on_node, self._in_pool = slices.view(_Slice), slices.index(_by_node), slices.index(_by_pool)
        self._surveys: dict[tuple[str, str], tuple[int, bool, str]] = {}

    def pools(self, node_name: str, labels: Mapping[str, str]) -> list[Pool]:
        """In the order of their names. Only the slices of a pool's latest generation count."""
        found: dict[tuple[str, str], Pool] = {}
        for key in sorted([*self._on_node.keys(node_name), *self._on_node.keys("")]):
            spec = (each := self._slices[key]).spec
            if _reaches(spec, node_name, labels):
                generation, is_complete, duplicate = self._survey(pool := (spec["driver"], spec["pool"]["name"]))
                if each.generation == generation:
                    found.setdefault(pool, Pool("/".join(pool), [], is_complete, duplicate)).devices.extend(
                        device
                        for device in each.devices
                        if not any(map(device.entry.get, _UNSUPPORTED))
                        and (device.place is spec or _reaches(device.place, node_name, labels))
                    )
        return [found[pool] for pool in sorted(found)]

    def _survey(self, pool: tuple[str, str]) -> tuple[int, bool, str]:
        if pool not in self._surveys:
            slices = [self._slices[key] for key in self._in_pool.keys(pool)]
            generation = max(each.generation for each in slices)
            latest = [each for each in slices if each.generation == generation]
            names = sorted(device.id[2] for each in latest for device in each.devices)
            duplicate = next((name for name, after in pairwise(names) if name == after), "")
            self._surveys[pool] = generation, len(latest) == latest[0].spec["pool"]["resourceSliceCount"], duplicate
        return self._surveys[pool]
