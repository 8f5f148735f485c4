"""Finds the protobuf descriptors that a Go program carries."""

import re
import zlib
from collections.abc import Iterator

from kubette.rpc.wire import read_fields

Parts = list[tuple[int, int | bytes]]

_GZIP_HEADER = re.compile(rb"\x1f\x8b\x08\x00\x00\x00\x00\x00")
_FILE_NAME = re.compile(rb"\n[\x05-\x7f][\w/.-]{3,120}\.proto\x12")
_LAST_FIELD = b"\x62\x06proto3"
_LARGEST_DESCRIPTOR = 2**17


def descriptors(program: bytes) -> Iterator[Parts]:
    """The fields of each FileDescriptorProto. Older generators gzip them, and newer ones do not."""
    for start in _GZIP_HEADER.finditer(program):
        try:
            packed = program[start.start() : start.start() + _LARGEST_DESCRIPTOR]
            yield list(read_fields(zlib.decompressobj(31).decompress(packed)))
        except (zlib.error, ValueError):
            continue
    for start in _FILE_NAME.finditer(program):
        try:
            yield list(read_fields(program[start.start() : program.index(_LAST_FIELD, start.start())]))
        except ValueError:
            continue


def field_numbers(program: bytes) -> dict[str, dict[str, int]]:
    """For each message, such as `k8s.io.api.core.v1.Pod`, the numbers of its fields by lower-case name."""
    messages = {}
    for parts in descriptors(program):
        package = dict(parts).get(2, b"")
        if not package.startswith(b"k8s.io."):
            continue
        for members in children(parts, 4):
            fields = map(dict, children(members, 2))
            name = f"{package.decode()}.{dict(members)[1].decode()}"
            messages[name] = {field[1].decode().lower(): field[3] for field in fields}
    return messages


def children(parts: Parts, wanted: int) -> list[Parts]:
    return [list(read_fields(content)) for number, content in parts if number == wanted]
