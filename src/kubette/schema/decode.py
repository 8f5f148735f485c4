"""Gives an object the exact shape that upstream's Go types would give it."""

from collections.abc import Callable
from typing import Any, TypeAlias

from kubette.api.objects import Object, clone
from kubette.schema.limits import MOST_REPORTED_FIELDS
from kubette.schema.model import DecodeError, Schema
from kubette.schema.scalars import STRING_FORMATS, canonical_quantity, whole_if_possible

__all__ = ["DecodeError", "decode"]

# Where the walk is: the parent's place, the step from it (a field, key or index), and the struct that has the field.
# The root holds the list of unknown fields in place of a step, and may hold _KEEP_NULLS in place of a struct.
# Paths are spelled out only when something is wrong.
_Place: TypeAlias = tuple[Any, Any, str]
_Decoder: TypeAlias = Callable[[Any, _Place], Any]

_KEEP_NULLS = "keep nulls"
_JSON_TYPES = {dict: "object", list: "array", str: "string", bool: "bool", int: "number", float: "number"}
_PYTHON_TYPES = {"object": dict, "array": list, "string": str, "boolean": bool}


def decode(schema: Schema, value: Any, unknown: list[str] | None = None, *, keep_nulls: bool = False) -> Object:
    """A fresh object: what upstream holds once it has read `value` into its Go type, before defaulting.

    Nulls and the zero values that Go omits are dropped, and the fields that it always writes are added. Where Go
    writes null for an empty field (a zero time such as an Event's `eventTime`, a list such as a Role's `rules`), the
    key is present and holds None, as on the wire: read those with `obj.get(name) or []`. An empty list is None there
    too, as upstream's storage makes it.

    Unknown fields are dropped, and the paths of the first 100 are added to `unknown`.
    A value that does not fit raises DecodeError.

    Nodes without a `go_type`, as custom resources have, are only pruned: of unknown fields, and of nulls that are not
    `nullable` and have no default. A value of the wrong type is kept there, for validation to report.
    With `keep_nulls`, so are those nulls.
    """
    decoded: Object = _decoder_of(schema)(value, (None, unknown, _KEEP_NULLS * keep_nulls))
    return decoded


def _decoder_of(schema: Schema) -> _Decoder:
    if schema.decoder is None:
        schema.decoder = _compile(schema) if schema.go_type else _pruner(schema)
    return schema.decoder


def _compile(schema: Schema) -> _Decoder:
    """Each decoder turns None into its type's zero value."""
    if schema.items is not None:
        return _list(schema, schema.items)
    if schema.values is not None:
        return _map(schema, schema.values)
    if schema.choices:
        return _choice(schema)
    if schema.type == "object":
        return _struct(schema)
    if schema.type == "integer" or schema.format == "int-or-string":
        return _integer(schema)
    if schema.type == "number":
        return _scalar(schema, (int, float), 0, whole_if_possible)
    if schema.type == "boolean":
        return _scalar(schema, (bool,), False, bool)
    if schema.type == "string":
        zero = None if schema.format.endswith("time") else ""
        return _scalar(schema, (str,), zero, STRING_FORMATS.get(schema.format, str))
    if schema.format == "quantity":
        return _quantity
    return lambda value, _: clone(value)


def _struct(schema: Schema) -> _Decoder:
    name = schema.go_type.rpartition(".")[2]
    # Each field: the type that needs no closer look, whether its zero value stays, and its node.
    fields = {
        key: (_plain_type(node), node.pointer or _zero_is_not_empty(node), node)
        for key, node in schema.properties.items()
    }
    always = [(key, node) for key, node in schema.properties.items() if node.always]

    def decode_struct(value: Any, place: _Place) -> Object:
        if not isinstance(value, dict):
            if value is not None:
                raise _mismatch(value, schema, place)
            value = {}
        decoded = {}
        for key, member in value.items():
            field = fields.get(key)
            if field is None:
                _report_unknown(place, key)
            elif member is not None:
                plain, keeps_zero, node = field
                if type(member) is not plain:
                    member = (node.decoder or _decoder_of(node))(member, (place, key, name))
                if member or (keeps_zero and member is not None):
                    decoded[key] = member
        for key, node in always:
            if key not in decoded:
                is_nil = node.pointer or node.items or node.values or node.format == "byte"
                decoded[key] = None if is_nil else _decoder_of(node)(None, place)
        return decoded

    return decode_struct


def _plain_type(schema: Schema) -> type | None:
    return {"string": str, "boolean": bool}.get(schema.type) if not schema.format else None


def _zero_is_not_empty(schema: Schema) -> bool:
    """Whether Go holds it in a struct, which `omitempty` never drops."""
    return schema.type == "any" or (schema.type == "object" and schema.values is None)


def _list(schema: Schema, items: Schema) -> _Decoder:
    plain, decode_item = _plain_type(items), _decoder_of(items)

    def decode_list(value: Any, place: _Place) -> list[Any]:
        if not isinstance(value, list | tuple):
            if value is not None:
                raise _mismatch(value, schema, place)
            return []
        return [item if type(item) is plain else decode_item(item, (place, i, "")) for i, item in enumerate(value)]

    return decode_list


def _map(schema: Schema, values: Schema) -> _Decoder:
    plain, decode_value = _plain_type(values), _decoder_of(values)

    def decode_map(value: Any, place: _Place) -> Object:
        if not isinstance(value, dict):
            if value is not None:
                raise _mismatch(value, schema, place)
            return {}
        return {k: v if type(v) is plain else decode_value(v, (place, k, "")) for k, v in value.items()}

    return decode_map


def _choice(schema: Schema) -> _Decoder:
    shapes = {_PYTHON_TYPES[choice.type]: choice for choice in schema.choices}

    def decode_choice(value: Any, place: _Place) -> Any:
        if value is None:
            return None
        if type(value) not in shapes:
            raise _mismatch(value, schema, place)
        # Upstream reads these with a decoder of their own, which is silent about unknown fields.
        return _decoder_of(shapes[type(value)])(value, (None, None, ""))

    return decode_choice


def _integer(schema: Schema) -> _Decoder:
    limit = 2**63 if schema.format == "int64" else 2**31
    takes_strings = schema.format == "int-or-string"

    def decode_integer(value: Any, place: _Place) -> Any:
        if (type(value) is int and -limit <= value < limit) or (takes_strings and isinstance(value, str)):
            return value
        if value is None:
            return 0
        raise _mismatch(value, schema, place, shows_number=True)

    return decode_integer


def _scalar(schema: Schema, accepted: tuple[type, ...], zero: Any, canonical: Callable[[Any], Any]) -> _Decoder:
    def decode_scalar(value: Any, place: _Place) -> Any:
        if value is None:
            return zero
        if not isinstance(value, accepted) or (type(value) is bool and bool not in accepted):
            raise _mismatch(value, schema, place)
        try:
            return canonical(value)
        except ValueError as error:
            raise DecodeError(f"{error} (at {_path(place)})") from None

    return decode_scalar


def _quantity(value: Any, place: _Place) -> str:
    if value is None:
        return "0"
    try:
        return canonical_quantity(whole_if_possible(value) if isinstance(value, str | int | float) else "")
    except ValueError as error:
        raise DecodeError(f"{error} (at {_path(place)})") from None


def _pruner(schema: Schema) -> _Decoder:
    if schema.type == "any" and not (schema.properties or schema.values or schema.items):
        return lambda value, _: _copy(value)

    def prune(value: Any, place: _Place) -> Any:
        if isinstance(value, list) and schema.items is not None:
            decode_item = _decoder_of(schema.items)
            return [decode_item(item, (place, index, "")) for index, item in enumerate(value)]
        if not isinstance(value, dict) or schema.type not in ("object", "any"):
            return _copy(value)
        pruned = {}
        for key, member in value.items():
            node = schema.properties.get(key, schema.values)
            if node is not None:
                if member is not None or _keeps_null(node, place):
                    pruned[key] = _decoder_of(node)(member, (place, key, ""))
            elif schema.preserves_unknown:
                pruned[key] = _copy(member)
            else:
                _report_unknown(place, key)
        return pruned

    return prune


def _keeps_null(node: Schema, place: _Place) -> bool:
    return node.nullable or node.default is not None or (not node.go_type and _steps(place)[0][2] == _KEEP_NULLS)


def _copy(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _copy(member) for key, member in value.items()}
    if isinstance(value, list):
        return [_copy(item) for item in value]
    return whole_if_possible(value)


def _steps(place: _Place) -> list[_Place]:
    """The places from the root down to this one."""
    steps = [place]
    while steps[-1][0] is not None:
        steps.append(steps[-1][0])
    return steps[::-1]


def _path(place: _Place) -> str:
    path = "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for _, step, _ in _steps(place)[1:])
    return path.removeprefix(".")


def _report_unknown(place: _Place, key: str) -> None:
    unknown = _steps(place)[0][1]
    if unknown is not None and len(unknown) < MOST_REPORTED_FIELDS:
        unknown.append(_path((place, key, "")))


def _mismatch(value: Any, schema: Schema, place: _Place, *, shows_number: bool = False) -> DecodeError:
    found = _JSON_TYPES.get(type(value), type(value).__name__)
    if shows_number and found == "number":
        found = f"number {value}"
    fields = [(step, struct) for _, step, struct in _steps(place)[1:] if struct]
    target = f"struct field {fields[-1][1]}.{'.'.join(step for step, _ in fields)}" if fields else "value"
    return DecodeError(f"json: cannot unmarshal {found} into Go {target} of type {schema.go_type}")
