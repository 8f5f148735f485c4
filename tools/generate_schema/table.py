"""Joins what OpenAPI, Go's type data and the protobuf descriptors know. `kubette.schema.table` has the format."""

import json
from collections.abc import Iterator
from typing import Any

from kubette.schema.table import EXTENSIONS, PREFIX, VERSION
from tools.generate_schema.descriptors import field_numbers
from tools.generate_schema.golang import GoField, GoType, Program
from tools.generate_schema.overlay import NEWER_FIELDS

Json = dict[str, Any]


def make_table(definitions: Json, binary: bytes) -> str:
    structs = {_table_name(struct): struct for struct in Program(binary).structs().values()}
    numbers = field_numbers(binary)
    kinds, types = {}, {}
    for full_name, definition in definitions.items():
        name = full_name.removeprefix(PREFIX)
        for served in definition.get("x-kubernetes-group-version-kind", ()):
            api_version = f"{served['group']}/{served['version']}".lstrip("/")
            if not (name.startswith("apimachinery.") and served["group"]):
                kinds[f"{api_version}/{served['kind']}"] = name
        types[name] = _describe_type(definition, structs[name], numbers)
    for name, fields in NEWER_FIELDS.items():
        types.setdefault(name, {"fields": {}})["fields"] |= fields
    return f'{{"version":{VERSION},\n"kinds":{_one_per_line(kinds)},\n"types":{_one_per_line(types)}}}\n'


def _one_per_line(entries: Json) -> str:
    lines = (json.dumps({name: entries[name]}, separators=(",", ":"))[1:-1] for name in sorted(entries))
    return "{\n" + ",\n".join(lines) + "\n}"


def _table_name(struct: GoType) -> str:
    return struct.full_name.removeprefix("k8s.io/").replace("/", ".")


def _describe_type(definition: Json, struct: GoType, numbers: Json) -> Json:
    if "properties" not in definition:
        return {"openapi": {key: value for key, value in definition.items() if key != "description"}}
    fields = {}
    for name, field, path in _json_fields(struct, numbers):
        fields[name] = _describe_field(definition["properties"][name], field, path)
    if missing := definition["properties"].keys() - fields.keys():
        raise LookupError(f"{struct.full_name} has no Go field for {missing}")
    entry = {"fields": fields} | _extensions(definition)
    return entry | ({"required": definition["required"]} if "required" in definition else {})


def _json_fields(struct: GoType, numbers: Json) -> Iterator[tuple[str, GoField, list[int]]]:
    """Each field with its JSON name and protobuf numbers. JSON flattens an embedded struct, protobuf nests it."""
    message = numbers.get(struct.full_name.replace("/", ".").replace("-", "_"), {})
    for field in struct.fields:
        name = field.tags.get("json", [""])[0]
        if name == "-":
            continue
        tagged = [part.removeprefix("name=") for part in field.tags.get("protobuf", ()) if part.startswith("name=")]
        number = next((message[key] for key in map(str.lower, (*tagged, name, field.name)) if key in message), None)
        if number is None and field.name != "TypeMeta":
            raise LookupError(f"{struct.full_name}.{field.name} is in no protobuf descriptor")
        if name:
            yield name, field, [number]
            continue
        for inner_name, inner, path in _json_fields(field.type, numbers):
            yield inner_name, inner, [number, *path] if number else []


def _describe_field(openapi: Json, field: GoField, path: list[int]) -> Json:
    is_pointer = field.type.kind == "pointer"
    go_type = field.type.element if is_pointer else field.type
    options = field.tags["json"][1:]
    entry: Json = {"type": _type_expression(go_type)}
    if is_pointer:
        entry["pointer"] = True
    # omitempty has no effect on a struct.
    if not ("omitzero" in options or ("omitempty" in options and field.type.kind != "struct")):
        entry["always"] = True
    if path:
        entry["proto"] = path
    innermost = openapi.get("items") or openapi.get("additionalProperties") or openapi
    if "enum" in innermost:
        entry["enum"] = innermost["enum"]
    if "default" in openapi:
        entry["default"] = openapi["default"]
    return entry | _extensions(openapi)


def _type_expression(go_type: GoType) -> str:
    match go_type.kind:
        case "slice":
            return "bytes" if go_type.element.kind == "uint8" else f"[]{_type_expression(go_type.element)}"
        case "map":
            return f"{{}}{_type_expression(go_type.element)}"
        case "struct":
            return _table_name(go_type)
        case "string" | "bool" | "int32" | "int64" | "float64":
            return go_type.kind
    raise LookupError(f"the table cannot hold {go_type.name}")


def _extensions(openapi: Json) -> Json:
    return {short: openapi[name] for short, name in EXTENSIONS.items() if name in openapi}
