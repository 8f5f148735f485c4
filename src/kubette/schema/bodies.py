"""Reads JSON and YAML into plain data, within limits that make every later walk over it safe."""

import codecs
import contextlib
import itertools
import json
import math
from collections.abc import Callable, Iterator
from typing import Any

import msgspec

from kubette.schema.limits import MOST_DEPTH, MOST_REPORTED_FIELDS, too_deep
from kubette.schema.model import DecodeError
from kubette.schema.scalars import whole_if_possible

_NOT_STRUCTURE = bytes(set(range(256)) - set(b'"[]{}'))
_BRACES_AS_BRACKETS = bytes.maketrans(b"{}", b"[]")


def parse_json(body: bytes, duplicates: list[str] | None = None, *, most_depth: int = MOST_DEPTH) -> Any:
    """The value in a JSON body. The last of duplicate keys wins, and their paths are added to `duplicates`."""
    return _read_json(body, duplicates, most_depth, msgspec.json.decode)


def parse_yaml(body: bytes, duplicates: list[str] | None = None) -> Any:
    """The value in the first document that is not empty, or None. Like upstream, it does not read further."""
    if body.startswith(b"{"):
        # Clients send JSON as the YAML of server-side apply, and that reads far faster.
        with contextlib.suppress(DecodeError):
            return _read_json(body, duplicates, MOST_DEPTH, msgspec.json.Decoder(float_hook=_yaml_float).decode)
    from kubette.schema.yaml_reader import read_documents

    return next(read_documents(body, duplicates), None)


def parse_yaml_documents(body: bytes) -> list[Any]:
    """The values of all documents that are not empty."""
    from kubette.schema.yaml_reader import read_documents

    return list(read_documents(body, None))


def dump_yaml(value: Any) -> bytes:
    from kubette.schema.yaml_writer import write_document

    return write_document(value)


def paths_in(value: Any, path: str = "") -> Iterator[str]:
    """Of all members, in the order of the body."""
    if isinstance(value, list):
        for index, item in enumerate(value):
            yield from paths_in(item, f"{path}[{index}]")
    elif isinstance(value, dict):
        for key, member in value.items():
            yield (inner := f"{path}.{key}" if path else key)
            yield from paths_in(member, inner)


def _read_json(body: bytes, duplicates: list[str] | None, most_depth: int, read: Callable[[bytes], Any]) -> Any:
    body = body.removeprefix(codecs.BOM_UTF8)
    if body.count(b"{") + body.count(b"[") > most_depth:
        _check_depth(body, most_depth)
    try:
        value = read(body)
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise DecodeError(f"json parse error: {error}") from None
    if duplicates is not None and _may_have_duplicates(body, value):
        _find_duplicates(json.loads(body, object_pairs_hook=tuple), [], duplicates)
    return value


def _yaml_float(text: str) -> Any:
    return whole_if_possible(number) if math.isfinite(number := float(text)) else text


def _check_depth(body: bytes, most_depth: int) -> None:
    unescaped = body.replace(b"\\\\", b"").replace(b'\\"', b"")
    structure = unescaped.translate(_BRACES_AS_BRACKETS, _NOT_STRUCTURE).replace(b'""', b"")
    brackets = b"".join(structure.split(b'"')[::2])
    # Each "[" is 91 and each "]" 93.
    if max(itertools.accumulate(92 - bracket for bracket in brackets), default=0) > most_depth:
        raise too_deep()


def _may_have_duplicates(body: bytes, value: Any) -> bool:
    """A member that was overwritten takes its colon with it. Only an escaped colon could make up for that."""
    return body.count(b":") != msgspec.json.encode(value).count(b":") or b"\\u003a" in body or b"\\u003A" in body


def _find_duplicates(value: Any, path: list[str], duplicates: list[str]) -> None:
    """Objects are tuples of pairs here."""
    if isinstance(value, list):
        steps = [(f"[{index}]", item) for index, item in enumerate(value) if isinstance(item, list | tuple)]
    else:
        steps = [(f".{key}", member) for key, member in value] if isinstance(value, tuple) else []
    seen: dict[str, int] = {}
    for step, member in steps:
        path.append(step)
        seen[step] = seen.get(step, 0) + 1
        if seen[step] == 2 and len(duplicates) < MOST_REPORTED_FIELDS:
            duplicates.append("".join(path).removeprefix("."))
        _find_duplicates(member, path, duplicates)
        path.pop()
