"""A version's additionalPrinterColumns."""

from collections.abc import Iterator
from typing import Any

from kubette.api.jsonpath import JsonPath, as_text
from kubette.api.objects import Object
from kubette.base.clock import Instant
from kubette.registry.columns import NAME, Column, age

_AGE = {"name": "Age", "type": "date", "jsonPath": ".metadata.creationTimestamp"}


def columns_of(version: Object) -> Iterator[Column]:
    """As upstream's do, they end before the first whose path cannot be read."""
    yield NAME
    for declared in version.get("additionalPrinterColumns", [_AGE]):
        try:
            yield _column(declared, JsonPath(declared["jsonPath"]))
        except ValueError:
            return


def _column(declared: Object, path: JsonPath) -> Column:
    def cell(obj: Object, now: Instant) -> object:
        try:
            found = path.find(obj)
        except ValueError:
            return None
        return _shown(found[0], declared["type"], now) if found else None

    description = f"Custom resource definition column (in JSONPath format): {declared['jsonPath']}"
    return Column(
        declared["name"],
        cell,
        declared["type"],
        declared.get("priority", 0),
        declared.get("format", ""),
        declared.get("description", description),
    )


def _shown(value: Any, kind: str, now: Instant) -> object:
    match kind, value:
        case "string", _:
            return "<no value>" if value is None else as_text(value)
        case _, bool():
            return value if kind == "boolean" else None
        case "integer", int() | float():
            return int(value)
        case "number", int() | float():
            return value
        case "date", str():
            try:
                return age(value, now)
            except ValueError:
                return "<invalid>"
    return None
