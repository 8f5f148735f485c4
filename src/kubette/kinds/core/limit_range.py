"""LimitRange."""

from kubette.api.checks import each, fields, named
from kubette.api.fields import Field
from kubette.api.ids import LIMIT_RANGES
from kubette.api.names import qualified_name
from kubette.api.objects import Object, put
from kubette.api.quantity import Quantity
from kubette.kinds.shared.compute import container_resource_name, resource_name, round_up
from kubette.registry.resource import Resource, Strategy
from kubette.rules.resources import amounts_of, may_overcommit

_LISTS = ("max", "min", "default", "defaultRequest", "maxLimitRequestRatio")
_TITLES = {"min": "min", "max": "max", "default": "default limit", "defaultRequest": "default request"}
# Each is a list whose amounts may not exceed those of another, and the one of the two that gets the blame.
_ORDER = (
    ("min", "max", "min"),
    ("min", "defaultRequest", "defaultRequest"),
    ("defaultRequest", "max", "defaultRequest"),
    ("defaultRequest", "default", "defaultRequest"),
    ("min", "default", "default"),
    ("default", "max", "default"),
)


def _default(limit_range: Object) -> None:
    for limit in limit_range["spec"].get("limits") or ():
        if limit["type"] == "Container":
            put(limit, "default", limit.get("max", {}) | limit.get("default", {}))
            put(
                limit,
                "defaultRequest",
                limit.get("min", {}) | limit.get("default", {}) | limit.get("defaultRequest", {}),
            )
        round_up(*(limit.get(name) for name in _LISTS))


def _types(limits: Field) -> None:
    seen = set()
    for kind in (limit["type"] for limit in limits):
        named(qualified_name)(kind)
        if "/" not in kind.value and kind.value not in ("Pod", "Container", "PersistentVolumeClaim"):
            kind.invalid("must be a standard limit type or fully qualified")
        if kind.value in seen:
            kind.duplicate()
        seen.add(kind.value)


def _limit(limit: Field) -> None:
    kind, places = limit["type"].value, {name: dict(limit[name].entries()) for name in _LISTS}
    for name in ("default", "defaultRequest") if kind == "Pod" else ():
        if places.pop(name):
            limit[name].forbidden("may not be specified when `type` is 'Pod'")
    for entries in places.values():
        for resource, entry in entries.items():
            (container_resource_name if kind in ("Pod", "Container") else resource_name)(entry.holding(resource))
    if kind == "PersistentVolumeClaim" and "storage" not in places["min"] | places["max"]:
        limit["limits"].missing("either minimum or maximum storage value is required, but neither was provided")
    amounts = {name: amounts_of(limit[name].value if name in places else None) for name in _LISTS}
    for lower, upper, blamed in _ORDER:
        for resource in amounts[lower].keys() & amounts[upper].keys():
            if (low := amounts[lower][resource]) > (high := amounts[upper][resource]):
                places[blamed][resource].invalid(
                    f"{_TITLES[lower]} value {low} is greater than {_TITLES[upper]} value {high}"
                )
    for resource, ratio in amounts["maxLimitRequestRatio"].items():
        least, most, place = amounts["min"].get(resource), amounts["max"].get(resource), places["maxLimitRequestRatio"]
        if ratio < Quantity.of(1):
            place[resource].invalid(f"ratio {ratio} is less than 1")
        if least and most is not None and ratio.millis * least.millis > most.millis * 1000:
            place[resource].invalid(f"ratio {ratio} is greater than max/min = {most.millis / least.millis:f}")
    for resource, request in amounts["defaultRequest"].items():
        if not may_overcommit(resource) and (limited := amounts["default"].get(resource, request)) != request:
            why = f"default value {limited} must equal to defaultRequest value {request} in {resource}"
            places["defaultRequest"][resource].invalid(why)


RESOURCE = Resource(
    LIMIT_RANGES,
    "LimitRange",
    Strategy(default=_default, validate=fields(spec=fields(limits=(_types, each(_limit)))), create_on_update=True),
    short_names=("limits",),
)
