"""Reads the protobuf bodies that kubectl and client-go send."""

import base64
import functools
import math
import struct
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from typing import Any, TypeAlias

from kubette.api.objects import Object
from kubette.rpc.wire import read_fields, read_packed
from kubette.schema.bodies import parse_json
from kubette.schema.limits import MOST_DEPTH, too_deep
from kubette.schema.model import DecodeError
from kubette.schema.table import CRD, INT_OR_STRING, META, QUANTITY, RAW_TYPES, entry_of, type_name

_MAGIC = b"k8s\0"
_EPOCH = datetime.fromtimestamp(0, UTC)
_VARINTS = ("bool", "int32", "int64")

_Content: TypeAlias = int | bytes
# By field number: the JSON name and type of a field, or the layout of an embedded struct.
_Layout: TypeAlias = dict[int, "tuple[str, str] | _Layout"]


def parse_protobuf(body: bytes) -> Object:
    """The object in its JSON shape. Go sends zero values too, which `decode` then drops."""
    if not body.startswith(_MAGIC):
        raise DecodeError("provided data does not appear to be a protobuf message, expected prefix [107 56 115 0]")
    try:
        envelope = _members(body[len(_MAGIC) :])
        identity = _members(envelope.get(1, b""))
        api_version, kind = (_text(identity.get(number, b"")) for number in (1, 2))
        # Clients send DeleteOptions under the version of whatever they delete.
        name = type_name("v1" if kind == "DeleteOptions" else api_version, kind)
        if name is None:
            raise ValueError(f'no kind "{kind}" is registered for version "{api_version}"')
        return {"apiVersion": api_version, "kind": kind, **_read(name, envelope.get(2, b""), 1)}
    except ValueError as error:
        raise DecodeError(str(error)) from None


def _read(expression: str, content: _Content, depth: int) -> Any:
    if expression in _SCALARS:
        return _SCALARS[expression](content)
    if depth > MOST_DEPTH:
        raise too_deep()
    if expression in RAW_TYPES:
        raw = _bytes(_members(content).get(1, b""))
        return parse_json(raw, most_depth=MOST_DEPTH - depth + 1) if raw else None
    decoded: Object = {}
    _read_struct(_layout(expression), content, decoded, depth - (expression in _CHOICES))
    if expression in _CHOICES:
        return decoded.get("many") or decoded.get("one", decoded.get("allows"))
    return decoded.get("items", []) if expression.startswith("[]") else decoded


def _read_struct(layout: _Layout, message: _Content, decoded: Object, depth: int) -> None:
    for number, content in read_fields(_bytes(message)):
        field = layout.get(number)
        if field is None:
            continue
        if isinstance(field, dict):
            _read_struct(field, content, decoded, depth)
            continue
        name, expression = field
        shape, element = expression[:2], expression[2:]
        if shape == "[]":
            is_packed = element in _VARINTS and isinstance(content, bytes)
            items = read_packed(_bytes(content)) if is_packed else (content,)
            decoded.setdefault(name, []).extend(_read(element, item, depth + 2) for item in items)
        elif shape == "{}":
            entry = _members(content)
            value = _read(element, entry[2], depth + 2) if 2 in entry else None
            decoded.setdefault(name, {})[_text(entry.get(1, b""))] = value
        else:
            decoded[name] = _read(expression, content, depth + 1)


@functools.cache
def _layout(name: str) -> _Layout:
    if name in _CHOICES:
        return _CHOICES[name]
    if name.startswith("[]"):
        # A list inside a map travels in a message of its own.
        return {1: ("items", name)}
    layout: dict[int, Any] = {}
    for key, field in entry_of(name).get("fields", {}).items():
        if "proto" in field:
            *embedded, number = field["proto"]
            level = layout
            for outer in embedded:
                level = level.setdefault(outer, {})
            level[number] = (key, field["type"])
    return layout


def _bytes(content: _Content) -> bytes:
    if not isinstance(content, bytes):
        raise ValueError("proto: wrong wireType: found a varint")
    return content


def _signed(content: _Content, bits: int = 64) -> int:
    if not isinstance(content, int):
        raise ValueError("proto: wrong wireType: expected a varint")
    half = 1 << bits - 1
    return (content + half) % (2 * half) - half


def _members(message: _Content) -> dict[int, _Content]:
    return dict(read_fields(_bytes(message)))


def _text(content: _Content) -> str:
    return _bytes(content).decode(errors="replace")


def _double(content: _Content) -> float:
    data = _bytes(content)
    number: float = struct.unpack("<d", data)[0] if len(data) == 8 else math.nan
    if not math.isfinite(number):
        raise ValueError("proto: a double is not a finite number")
    return number


def _time(content: _Content, precision: str) -> str | None:
    if not (members := _members(content)):
        return None
    seconds, nanos = _signed(members.get(1, 0)), _signed(members.get(2, 0), 32)
    try:
        moment = _EPOCH + timedelta(seconds=seconds, microseconds=nanos // 1000)
    except OverflowError:
        raise ValueError("proto: a time's year is out of range") from None
    return moment.isoformat(timespec=precision)[:-6] + "Z"


def _int_or_string(content: _Content) -> int | str:
    members = _members(content)
    return _text(members.get(3, b"")) if members.get(1) else _signed(members.get(2, 0), 32)


_SCALARS: dict[str, Callable[[_Content], Any]] = {
    "string": _text,
    "bytes": lambda content: base64.b64encode(_bytes(content)).decode(),
    "bool": lambda content: _signed(content) != 0,
    "int32": lambda content: _signed(content, 32),
    "int64": _signed,
    "float64": _double,
    f"{META}Time": lambda content: _time(content, "seconds"),
    f"{META}MicroTime": lambda content: _time(content, "microseconds"),
    QUANTITY: lambda content: _text(_members(content).get(1, b"0")),
    INT_OR_STRING: _int_or_string,
}
_PROPS = f"{CRD}JSONSchemaProps"
_CHOICES: dict[str, _Layout] = {
    f"{_PROPS}OrArray": {1: ("one", _PROPS), 2: ("many", f"[]{_PROPS}")},
    f"{_PROPS}OrBool": {1: ("allows", "bool"), 2: ("one", _PROPS)},
    f"{_PROPS}OrStringArray": {1: ("one", _PROPS), 2: ("many", "[]string")},
}
