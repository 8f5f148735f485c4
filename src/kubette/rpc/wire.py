"""The protobuf wire format, as far as kubette reads and writes it."""

import struct
from collections.abc import Iterator

_VARINT, _FIXED64, _DELIMITED, _FIXED32 = 0, 1, 2, 5


def read_fields(message: bytes) -> Iterator[tuple[int, int | bytes]]:
    """Each field's number and content: an unsigned int for a varint, else its bytes. Raises ValueError."""
    position = 0
    while position < len(message):
        tag, position = _read_varint(message, position)
        number, wire_type = tag >> 3, tag & 7
        if number == 0:
            raise ValueError("proto: illegal tag 0")
        if wire_type == _VARINT:
            value, position = _read_varint(message, position)
            yield number, value
            continue
        if wire_type == _DELIMITED:
            size, position = _read_varint(message, position)
        elif wire_type in (_FIXED64, _FIXED32):
            size = 8 if wire_type == _FIXED64 else 4
        else:
            raise ValueError(f"proto: illegal wireType {wire_type}")
        if position + size > len(message):
            raise ValueError("unexpected EOF")
        yield number, message[position : position + size]
        position += size


def read_packed(content: bytes) -> Iterator[int]:
    position = 0
    while position < len(content):
        value, position = _read_varint(content, position)
        yield value


def write_field(number: int, content: int | float | str | bytes) -> bytes:
    if isinstance(content, float):
        return _write_varint(number << 3 | _FIXED64) + struct.pack("<d", content)
    if isinstance(content, int):
        return _write_varint(number << 3 | _VARINT) + _write_varint(content % 2**64)
    data = content.encode() if isinstance(content, str) else content
    return _write_varint(number << 3 | _DELIMITED) + _write_varint(len(data)) + data


def _read_varint(message: bytes, position: int) -> tuple[int, int]:
    value = shift = 0
    while position < len(message):
        byte = message[position]
        position += 1
        value |= (byte & 0x7F) << shift
        if byte < 0x80:
            return value % 2**64, position
        shift += 7
        if shift >= 64:
            raise ValueError("proto: integer overflow")
    raise ValueError("unexpected EOF")


def _write_varint(value: int) -> bytes:
    written = bytearray()
    while value >= 0x80:
        written.append(value & 0x7F | 0x80)
        value >>= 7
    written.append(value)
    return bytes(written)
