"""Writes the v2 document as the protobuf messages of gnostic, the only form in which client-go reads it.

Bounds and patterns are left out: no client acts on them.
"""

from collections.abc import Callable, Iterable
from typing import Any

import msgspec

from kubette.api.objects import Object
from kubette.rpc.wire import write_field

_METHODS = {"get": 2, "put": 3, "post": 4, "delete": 5, "patch": 8}


def v2_protobuf(document: Object) -> bytes:
    return b"".join(
        [
            write_field(1, document["swagger"]),
            write_field(2, _scalars(document["info"], {"title": 1, "version": 2})),
            write_field(8, _named(2, document["paths"], _path_item)),
            write_field(9, _named(1, document["definitions"], _schema)),
        ]
    )


def _path_item(item: Object) -> bytes:
    operations = (write_field(number, _operation(item[name])) for name, number in _METHODS.items() if name in item)
    return b"".join(operations) + _repeated(9, map(_parameter, item.get("parameters", ())))


def _operation(operation: Object) -> bytes:
    return b"".join(
        [
            write_field(5, operation["operationId"]),
            _repeated(6, operation["produces"]),
            _repeated(7, operation.get("consumes", ())),
            _repeated(8, map(_parameter, operation.get("parameters", ()))),
            write_field(9, _named(1, operation["responses"], _response)),
            _extensions(13, operation),
        ]
    )


def _parameter(parameter: Object) -> bytes:
    """Each wrapper is one choice of a `oneof`."""
    if parameter["in"] == "body":
        body = _scalars(parameter, {"name": 2, "in": 3, "required": 4}) + write_field(5, _schema(parameter["schema"]))
        return _wrap(body, 1, 1)
    choice, type_number = (3, 6) if parameter["in"] == "query" else (4, 5)
    return _wrap(_scalars(parameter, {"required": 1, "in": 2, "name": 4, "type": type_number}), 1, 2, choice)


def _response(response: Object) -> bytes:
    return _wrap(write_field(1, response["description"]) + _wrap(_schema(response["schema"]), 2, 1), 1)


def _schema(schema: Object) -> bytes:
    parts = [
        _scalars(schema, {"$ref": 1, "format": 2, "title": 3, "description": 4}),
        _repeated(19, schema.get("required", ())),
        _repeated(20, map(_any, schema.get("enum", ()))),
    ]
    if (values := schema.get("additionalProperties")) is not None:
        parts.append(_wrap(write_field(2, values) if isinstance(values, bool) else _wrap(_schema(values), 1), 21))
    if "type" in schema:
        parts.append(_wrap(schema["type"], 22, 1))
    if isinstance(schema.get("items"), dict):
        parts.append(_wrap(_schema(schema["items"]), 23, 1))
    if "properties" in schema:
        parts.append(write_field(25, _named(1, schema["properties"], _schema)))
    return b"".join(parts) + _extensions(31, schema)


def _extensions(number: int, owner: Object) -> bytes:
    return _named(number, {key: value for key, value in owner.items() if key.startswith("x-")}, _any)


def _any(value: Any) -> bytes:
    """The field takes YAML, and JSON is YAML."""
    return write_field(2, msgspec.json.encode(value))


def _named(number: int, entries: Object, write: Callable[[Any], bytes]) -> bytes:
    return _repeated(number, (write_field(1, name) + write_field(2, write(value)) for name, value in entries.items()))


def _scalars(owner: Object, numbers: dict[str, int]) -> bytes:
    return b"".join(write_field(number, owner[name]) for name, number in numbers.items() if name in owner)


def _repeated(number: int, values: Iterable[str | bytes]) -> bytes:
    return b"".join(write_field(number, value) for value in values)


def _wrap(content: str | bytes, *numbers: int) -> bytes:
    """Nest content in fields, from the outermost to the innermost."""
    outermost, *inner = numbers
    return write_field(outermost, _wrap(content, *inner) if inner else content)
