"""Protobuf messages as dicts, by the tables that `python -m tools.generate_rpc` writes.

A field has the name that its table gives it, and an enum's value is its name. What is None is not sent, and all else
is, even a zero, so that it can choose within a oneof. A decoded message has every field: one that did not come is
zero or empty, or None if it is a message.
"""

import functools
import struct
from collections.abc import Mapping
from importlib import resources
from typing import Any, NamedTuple, TypeAlias

import msgspec

from kubette.rpc.wire import read_fields, read_packed, write_field

Message: TypeAlias = dict[str, Any]

_MOST_DEPTH = 50
_ZEROS: dict[str, object] = {"int": 0, "uint": 0, "bool": False, "double": 0.0, "string": "", "bytes": b""}


class Method(NamedTuple):
    service: str
    request: str
    reply: str
    request_streams: bool
    reply_streams: bool


class _Table(msgspec.Struct):
    methods: dict[str, Method]
    messages: dict[str, dict[str, tuple[int, str]]]
    enums: dict[str, dict[str, int]]


class Api:
    """The methods and messages of one table."""

    def __init__(self, table: _Table) -> None:
        self.methods, self._messages, self._enums = table.methods, table.messages, table.enums
        self._numbered = {
            name: {number: (field, kind) for field, (number, kind) in fields.items()}
            for name, fields in table.messages.items()
        }
        self._enum_names = {name: {number: key for key, number in each.items()} for name, each in table.enums.items()}
        self._zeros = _ZEROS | {name: each[0] for name, each in self._enum_names.items()}

    def encode(self, message: Mapping[str, Any], name: str) -> bytes:
        fields, written = self._messages[name], []
        for field, value in message.items():
            number, kind = fields[field]
            if value is None:
                continue
            if kind.startswith("[]"):
                written += [self._write(number, kind[2:], item) for item in value]
            elif kind.startswith("{}"):
                pairs = (write_field(1, key) + self._write(2, kind[2:], item) for key, item in value.items())
                written += [write_field(number, pair) for pair in pairs]
            else:
                written.append(self._write(number, kind, value))
        return b"".join(written)

    def _write(self, number: int, kind: str, value: Any) -> bytes:
        if kind in self._messages:
            return write_field(number, self.encode(value, kind))
        if kind in self._enums:
            return write_field(number, self._enums[kind][value] if isinstance(value, str) else value)
        return write_field(number, float(value) if kind == "double" else value)

    def decode(self, data: bytes, name: str, depth: int = 0) -> Message:
        """Raises ValueError. Fields that the table lacks are skipped, and an enum's value that it lacks is a number."""
        if depth > _MOST_DEPTH:
            raise ValueError(f"the message is nested more than {_MOST_DEPTH} deep")
        fields = self._numbered[name]
        message: Message = {
            field: [] if kind[0] == "[" else {} if kind[0] == "{" else self._zeros.get(kind)
            for field, kind in fields.values()
        }
        for number, content in read_fields(data):
            if number not in fields:
                continue
            field, kind = fields[number]
            if kind[0] == "[":
                packed = isinstance(content, bytes) and self._is_varint(kind[2:])
                items = read_packed(_bytes(content)) if packed else (content,)
                message[field] += [self._read(kind[2:], item, depth) for item in items]
            elif kind[0] == "{":
                pair = dict(read_fields(_bytes(content)))
                value = pair.get(2, 0 if self._is_varint(kind[2:]) else b"")
                message[field][self._read("string", pair.get(1, b""), depth)] = self._read(kind[2:], value, depth)
            else:
                message[field] = self._read(kind, content, depth)
        return message

    def _is_varint(self, kind: str) -> bool:
        return kind in ("int", "uint", "bool") or kind in self._enums

    def _read(self, kind: str, content: int | bytes, depth: int) -> Any:
        if isinstance(content, bytes):
            if kind == "bytes":
                return content
            if kind == "string":
                return content.decode(errors="replace")
            if kind in self._messages:
                return self.decode(content, kind, depth + 1)
            if kind == "double" and len(content) == 8:
                return struct.unpack("<d", content)[0]
        elif kind == "uint":
            return content
        elif kind == "bool":
            return bool(content)
        elif kind == "int" or kind in self._enums:
            signed = content - (content >> 63 << 64)
            return signed if kind == "int" else self._enum_names[kind].get(signed, signed)
        raise ValueError(f"wrong wire type for {kind}")


def _bytes(content: int | bytes) -> bytes:
    if isinstance(content, int):
        raise ValueError("wrong wire type for a map")
    return content


@functools.cache
def api(table: str) -> Api:
    file = resources.files(__package__) / "tables" / f"{table}.json"
    return Api(msgspec.json.decode(file.read_bytes(), type=_Table))
