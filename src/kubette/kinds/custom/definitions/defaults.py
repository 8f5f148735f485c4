"""Each default in a structural schema must be a value that the schema accepts."""

from dataclasses import replace
from typing import Any

from kubette import cel
from kubette.api.fields import Field
from kubette.api.objects import Object
from kubette.kinds.custom.instances.effort import Effort
from kubette.kinds.custom.instances.extensions import check_embedded
from kubette.kinds.custom.instances.rules import Rules
from kubette.kinds.custom.instances.shape import node_of
from kubette.kinds.custom.instances.values import check_values
from kubette.kinds.custom.keywords import EMBEDDED, PRESERVES, RESOURCE_FIELDS
from kubette.schema.decode import DecodeError, decode

_ANY_RESOURCE = {"type": "object", EMBEDDED: True}


class Defaults:
    def __init__(self, root: Field, effort: Effort) -> None:
        self._root, self._effort = root, effort
        self._rules, self._budget = Rules(root.value), cel.Budget()

    def check(self) -> None:
        self._visit(self._root, ())

    def _visit(self, node: Field, in_resource: tuple[str | None, ...]) -> None:
        """`in_resource` is the way down from a resource into its type or metadata, with None for an item."""
        is_resource = EMBEDDED in node.value or node is self._root
        if "default" in node.value:
            self._default(node.value, node["default"], () if is_resource else in_resource)
        if "items" in node.value:
            self._visit(node["items"], (*in_resource, None) if in_resource else ())
        for name, field in node["properties"].entries():
            if is_resource:
                self._visit(field, (name,) if name in RESOURCE_FIELDS else ())
            else:
                self._visit(field, (*in_resource, name) if in_resource else ())

    def _default(self, schema: Object, default: Field, in_resource: tuple[str | None, ...]) -> None:
        errors = default.findings.errors
        if not in_resource:
            unknown: list[str] = []
            try:
                decoded = decode(node_of(schema), default.value, unknown)
            except DecodeError as error:
                default.invalid(str(error))
                return
            if [path for path in unknown if ".metadata." not in f".{path}"] or _loses_fields(schema, default.value):
                default.invalid("must not have unknown fields")
        before = len(errors)
        if in_resource:
            _check_metadata(default, in_resource)
        else:
            check_embedded(schema, default.holding(decoded))
        if len(errors) == before:
            check_values(schema, default, self._effort)
            # Upstream writes a dot even before an index here.
            own = default.path
            errors[before:] = [replace(each, path=each.path.replace(f"{own}[", f"{own}.[")) for each in errors[before:]]
        # As on an update that keeps the default, and then as on a create.
        for old in (default.value, None):
            if len(errors) == before:
                self._rules.check(schema, default.holding(default.value, old), self._effort, self._budget)


def _loses_fields(schema: Object, value: Any) -> bool:
    """An object where the schema has another type keeps none of its fields."""
    has_fields = schema.get("type") == "object" or schema.keys() & {"properties", "additionalProperties", PRESERVES}
    return isinstance(value, dict) and bool(value) and not has_fields


def _check_metadata(default: Field, steps: tuple[str | None, ...]) -> None:
    value = default.value
    for step in reversed(steps):
        value = [value] if step is None else {step: value}
    try:
        resource = Field.root(decode(node_of(_ANY_RESOURCE), {"apiVersion": "v1", "kind": "Default", **value}))
    except DecodeError as error:
        default.invalid(f"must result in valid metadata: {error}")
        return
    check_embedded(_ANY_RESOURCE, resource)
    if resource.findings.errors:
        default.invalid(f"must result in valid metadata: {resource.findings.errors[0]}")
