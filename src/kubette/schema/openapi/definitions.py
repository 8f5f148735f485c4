"""The schemas of an OpenAPI document, in the v3 dialect, and how v2 differs from it."""

from collections.abc import Callable
from typing import Any

from kubette.api.objects import Object, put
from kubette.schema.openapi.descriptions import describe
from kubette.schema.openapi.served import Served
from kubette.schema.table import EXTENSIONS, META, PREFIX, all_kinds, entry_of, type_name

KIND = "x-kubernetes-group-version-kind"
_V3_REFERENCE = "#/components/schemas/"
_PRIMITIVES = {
    "string": {"type": "string"},
    "bool": {"type": "boolean"},
    "int32": {"type": "integer", "format": "int32"},
    "int64": {"type": "integer", "format": "int64"},
    "float64": {"type": "number", "format": "double"},
    "bytes": {"type": "string", "format": "byte"},
}
_NOT_IN_V2 = ("allOf", "oneOf", "anyOf", "not", "nullable", "default")


class Definitions:
    """Collects the definition of every type that is referred to."""

    def __init__(self) -> None:
        self.schemas: dict[str, Object] = {}
        self._kinds = {type_name(*kind): kind for kind in all_kinds()}
        self._custom: dict[tuple[str, str, str], str] = {}

    def of_kind(self, group: str, version: str, kind: str) -> Object | None:
        """A reference to a kind's definition, if it has one."""
        if custom := self._custom.get((group, version, kind)):
            return {"$ref": _V3_REFERENCE + custom}
        name = type_name(f"{group}/{version}".lstrip("/"), kind)
        return self.of_type(name) if name else None

    def of_type(self, name: str) -> Object:
        if PREFIX + name not in self.schemas:
            # Entered before it is filled, which ends cycles.
            definition = self.schemas[PREFIX + name] = {}
            definition.update(self._define(name))
        return {"$ref": _V3_REFERENCE + PREFIX + name}

    def add_custom(self, served: Served, schema: Object) -> None:
        self._add_custom_kind(served, served.kind, self._as_resource(self._embed_resources(schema), "ObjectMeta"))
        items = {"type": "array", "items": self.of_kind(served.group, served.version, served.kind)}
        listing = {"description": f"A list of {served.kind} objects.", "type": "object", "required": ["items"]}
        listing = self._as_resource(listing | {"properties": {"items": items}}, "ListMeta")
        self._add_custom_kind(served, served.kind_of_list, listing)

    def _add_custom_kind(self, served: Served, kind: str, schema: Object) -> None:
        name = ".".join([*reversed(served.group.split(".")), served.version, kind])
        self._custom[served.group, served.version, kind] = name
        self.schemas[name] = schema | {KIND: [{"group": served.group, "version": served.version, "kind": kind}]}

    def _embed_resources(self, schema: Object) -> Object:
        schema = _map_children(schema, self._embed_resources)
        if not schema.get("x-kubernetes-embedded-resource"):
            return schema
        required = list(dict.fromkeys([*schema.get("required", ()), "kind", "apiVersion"]))
        return self._as_resource(schema, "ObjectMeta") | {"required": required}

    def _as_resource(self, schema: Object, metadata: str) -> Object:
        like = "api.core.v1.Pod" if metadata == "ObjectMeta" else "api.core.v1.PodList"
        fields = entry_of(like)["fields"]
        common = {key: self._field(like, key, fields[key]) for key in ("apiVersion", "kind", "metadata")}
        common["metadata"].pop("default", None)
        return schema | {"properties": schema.get("properties", {}) | common}

    def _define(self, name: str) -> Object:
        entry = entry_of(name)
        definition: Object = {}
        put(definition, "description", describe(name))
        if "openapi" in entry:
            return definition | dict(entry["openapi"])
        definition["type"] = "object"
        put(definition, "required", entry.get("required"))
        definition["properties"] = {key: self._field(name, key, field) for key, field in entry["fields"].items()}
        if name in self._kinds:
            api_version, kind = self._kinds[name]
            group, _, version = api_version.rpartition("/")
            definition[KIND] = [{"group": group, "version": version, "kind": kind}]
        return definition | _extensions(entry)

    def _field(self, owner: str, key: str, field: Object) -> Object:
        schema = self._expression(field["type"], field.get("enum"))
        put(schema, "description", describe(owner, key))
        if "default" in field:
            schema["default"] = field["default"]
        return _shield_reference(schema | _extensions(field))

    def _expression(self, expression: str, enum: list[str] | None) -> Object:
        if expression.startswith("[]"):
            return {"type": "array", "items": self._expression(expression[2:], enum)}
        if expression.startswith("{}"):
            return {"type": "object", "additionalProperties": self._expression(expression[2:], enum)}
        if expression in _PRIMITIVES:
            return {**_PRIMITIVES[expression], **({"enum": enum} if enum else {})}
        return self.of_type(expression)

    def of_meta(self, name: str) -> Object:
        return self.of_type(META + name)


def in_v2(schema: Object) -> Object:
    """A v3 schema in v2's dialect, loosened where kubectl's validation would otherwise refuse valid objects."""
    is_open = schema.get("x-kubernetes-preserve-unknown-fields")
    if is_open and KIND in schema:
        return {"type": "object", KIND: schema[KIND]}
    shielded = schema.get("allOf", [{}])[0]
    converted = {key: value for key, value in _map_children(schema, in_v2).items() if key not in _NOT_IN_V2}
    if reference := schema.get("$ref") or shielded.get("$ref"):
        return converted | {"$ref": "#/definitions/" + reference.removeprefix(_V3_REFERENCE)}
    if "type" not in schema and {"type": "string"} in schema.get("oneOf", ()):
        converted["type"] = "string"
    values = schema.get("additionalProperties")
    if schema.get("nullable") or is_open:
        converted.pop("items", None)
        converted.pop("properties", None)
        if schema.get("nullable") or schema.get("type") in ("array", "object"):
            converted.pop("type", None)
    nullable = {key for key, child in schema.get("properties", {}).items() if child.get("nullable")}
    may_be_null = isinstance(values, dict) and values.get("nullable")
    # An open, embedded resource has no properties here, not even the two that it was given.
    waived = nullable | ({"kind", "apiVersion"} if is_open and schema.get("x-kubernetes-embedded-resource") else set())
    put(converted, "required", [key for key in schema.get("required", ()) if key not in waived and not may_be_null])
    return converted


def _map_children(schema: Object, change: Callable[[Object], Object]) -> Object:
    changed = dict(schema)
    if "properties" in schema:
        changed["properties"] = {key: change(child) for key, child in schema["properties"].items()}
    for key in ("items", "additionalProperties"):
        if isinstance(schema.get(key), dict):
            changed[key] = change(schema[key])
    return changed


def _shield_reference(schema: Object) -> Object:
    """In v3, whatever stands beside a `$ref` is ignored."""
    if "$ref" not in schema or len(schema) == 1:
        return schema
    return {"allOf": [{"$ref": schema.pop("$ref")}], **schema}


def _extensions(entry: Object) -> dict[str, Any]:
    return {name: entry[short] for short, name in EXTENSIONS.items() if short in entry}
