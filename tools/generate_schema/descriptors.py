"""Finds protobuf field numbers in the gzipped descriptors that a Go program carries."""

import re
import zlib

from kubette.schema.wire import read_fields

_GZIP_HEADER = re.compile(rb"\x1f\x8b\x08\x00\x00\x00\x00\x00")
_LARGEST_DESCRIPTOR = 2**17


def field_numbers(program: bytes) -> dict[str, dict[str, int]]:
    """For each message, such as `k8s.io.api.core.v1.Pod`, the numbers of its fields by lower-case name."""
    messages = {}
    for start in _GZIP_HEADER.finditer(program):
        try:
            descriptor = zlib.decompressobj(31).decompress(program[start.start() : start.start() + _LARGEST_DESCRIPTOR])
            parts = list(read_fields(descriptor))
        except (zlib.error, ValueError):
            continue
        package = dict(parts).get(2, b"")
        if not package.startswith(b"k8s.io."):
            continue
        for message in _repeated(parts, 4):
            members = list(read_fields(message))
            fields = (dict(read_fields(field)) for field in _repeated(members, 2))
            name = f"{package.decode()}.{dict(members)[1].decode()}"
            messages[name] = {field[1].decode().lower(): field[3] for field in fields}
    return messages


def _repeated(parts: list[tuple[int, bytes]], wanted: int) -> list[bytes]:
    return [content for number, content in parts if number == wanted]
