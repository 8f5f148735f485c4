"""Reads an openAPIV3Schema."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from kubette.api.fields import Field
from kubette.api.objects import Object

EMBEDDED = "x-kubernetes-embedded-resource"
INT_OR_STRING = "x-kubernetes-int-or-string"
LIST_KEYS = "x-kubernetes-list-map-keys"
LIST_TYPE = "x-kubernetes-list-type"
MAP_TYPE = "x-kubernetes-map-type"
PRESERVES = "x-kubernetes-preserve-unknown-fields"
RULES = "x-kubernetes-validations"

RESOURCE_FIELDS = ("apiVersion", "kind", "metadata")


def subschema(schema: Object, keyword: str) -> Object | None:
    """The schema of `items` or `additionalProperties`, which may also hold other things."""
    found = schema.get(keyword)
    return found if isinstance(found, dict) else None


def parts(node: Field) -> Iterator[Field]:
    """The schemas of a value's fields, entries or items."""
    for _, field in node["properties"].entries():
        yield field
    for keyword in ("additionalProperties", "items"):
        if subschema(node.value, keyword) is not None:
            yield node[keyword]


def clauses(node: Field) -> Iterator[Field]:
    """The further schemas that the same value is checked against."""
    for keyword in ("allOf", "anyOf", "oneOf"):
        yield from node[keyword]
    if "not" in node.value:
        yield node["not"]


def every_node(schema: Object) -> Iterator[Object]:
    pending = [schema]
    while pending:
        yield (node := pending.pop())
        pending += node.get("properties", {}).values()
        pending += (*node.get("allOf", ()), *node.get("anyOf", ()), *node.get("oneOf", ()))
        pending += (node[key] for key in ("additionalProperties", "items", "not") if subschema(node, key) is not None)


class Target(NamedTuple):
    steps: tuple[str, ...]
    path: str
    """As errors show it."""
    schema: Object


def follow(schema: Object, path: str, *, brackets: bool = True) -> Target:
    """Where a path such as `.spec.ports['a.b']` leads. Raises ValueError."""
    steps, shown, position = [], "", 0
    pattern = re.compile(r"\.([^.\[\]]+)|\['((?:[^'\\]|\\['\\])*)'\]")
    while position < len(path):
        if not (step := pattern.match(path, position)):
            raise ValueError(f"expected . or [' at {path[position:]}")
        if not (step[1] or brackets):
            raise ValueError("array notation is not allowed")
        name, position = step[1] or re.sub(r"\\(.)", r"\1", step[2]), step.end()
        if name in schema.get("properties", ()):
            schema, shown = schema["properties"][name], f"{shown}.{name}"
        elif (values := subschema(schema, "additionalProperties")) is not None:
            schema, shown = values, f"{shown}[{name}]"
        else:
            raise ValueError("does not refer to a valid field")
        steps.append(name)
    return Target(tuple(steps), shown.removeprefix("."), schema)
