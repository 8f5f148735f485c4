"""Reads JSON and YAML into plain data, within limits that make every later walk over it safe."""

import codecs
import json
from typing import Any

import msgspec

from kubette.schema.limits import MOST_DEPTH, too_deep
from kubette.schema.model import DecodeError

_NOT_STRUCTURE = bytes(set(range(256)) - set(b'"[]{}'))
_BRACES_AS_BRACKETS = bytes.maketrans(b"{}", b"[]")


def parse_json(body: bytes, duplicates: list[str] | None = None, *, most_depth: int = MOST_DEPTH) -> Any:
    """The value in a JSON body. The last of duplicate keys wins, and their paths are added to `duplicates`."""
    body = body.removeprefix(codecs.BOM_UTF8)
    if body.count(b"{") + body.count(b"[") > most_depth:
        _check_depth(body, most_depth)
    try:
        value = msgspec.json.decode(body)
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise DecodeError(f"json parse error: {error}") from None
    if duplicates is not None and _may_have_duplicates(body, value):
        _find_duplicates(json.loads(body, object_pairs_hook=tuple), "", duplicates)
    return value


def parse_yaml(body: bytes, duplicates: list[str] | None = None) -> Any:
    """The value in the first document that is not empty, or None. Like upstream, it does not read further."""
    from kubette.schema.yaml_reader import read_documents

    return next(read_documents(body, duplicates), None)


def parse_yaml_documents(body: bytes) -> list[Any]:
    """The values of all documents that are not empty."""
    from kubette.schema.yaml_reader import read_documents

    return list(read_documents(body, None))


def dump_yaml(value: Any) -> bytes:
    from kubette.schema.yaml_writer import write_document

    return write_document(value)


def _check_depth(body: bytes, most_depth: int) -> None:
    unescaped = body.replace(b"\\\\", b"").replace(b'\\"', b"")
    structure = unescaped.translate(_BRACES_AS_BRACKETS, _NOT_STRUCTURE).replace(b'""', b"")
    brackets = b"".join(structure.split(b'"')[::2])
    # Closing what a broken body leaves open makes each round take away exactly the innermost level.
    brackets += b"]" * (most_depth + 1)
    for _ in range(most_depth + 1):
        if b"[" not in brackets:
            return
        brackets = brackets.replace(b"[]", b"")
    raise too_deep()


def _may_have_duplicates(body: bytes, value: Any) -> bool:
    """A member that was overwritten takes its colon with it. Only an escaped colon could make up for that."""
    return body.count(b":") != msgspec.json.encode(value).count(b":") or b"\\u003a" in body or b"\\u003A" in body


def _find_duplicates(value: Any, path: str, duplicates: list[str]) -> None:
    if isinstance(value, list):
        for index, item in enumerate(value):
            if isinstance(item, list | tuple):
                _find_duplicates(item, f"{path}[{index}]", duplicates)
    elif isinstance(value, tuple):
        seen: dict[str, int] = {}
        for key, member in value:
            inner = f"{path}.{key}" if path else key
            seen[key] = seen.get(key, 0) + 1
            if seen[key] == 2:
                duplicates.append(inner)
            _find_duplicates(member, inner, duplicates)
