"""Builds plain data from libyaml's events. Nothing here recurses, so limits apply before any stack grows."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import yaml

from kubette.api.objects import clone
from kubette.schema.limits import MOST_ALIASED_BYTES, MOST_DEPTH, MOST_REPORTED_FIELDS, MOST_YAML_VALUES, too_deep
from kubette.schema.model import DecodeError, RepeatedKey
from kubette.schema.yaml_scalars import as_key, read_plain, read_tagged

_VALUE_BYTES = 8


@dataclass(slots=True)
class _Node:
    value: Any
    size: int = _VALUE_BYTES
    height: int = 0
    anchor: str | None = None
    is_merge_key: bool = False
    # While a mapping is open:
    key: "_Node | None" = None
    written_keys: set[str] | None = None


def read_documents(body: bytes, duplicates: list[str] | None) -> Iterator[Any]:
    builder, line = _Builder(duplicates), 0
    try:
        for event in yaml.parse(body, yaml.CSafeLoader):
            line = event.start_mark.line if event.start_mark else line
            if (document := builder.take(event)) is not None:
                yield document
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line if error.problem_mark else line
        raise DecodeError(f"yaml: line {line + 1}: {error.problem}") from None
    except yaml.reader.ReaderError as error:
        line = body.count(b"\n", 0, error.position)
        raise DecodeError(f"yaml: line {line + 1}: {error.reason}") from None
    except ValueError as error:
        raise DecodeError(f"yaml: line {line + 1}: {error}") from None


class _Builder:
    def __init__(self, duplicates: list[str] | None) -> None:
        self._duplicates = duplicates
        self._open: list[_Node] = []
        self._anchors: dict[str, _Node] = {}
        self._aliased_bytes = self._values = self._line = 0

    def take(self, event: Any) -> Any:
        """The document's value, if this event ends it."""
        self._line = event.start_mark.line + 1
        if isinstance(event, yaml.ScalarEvent):
            node = _scalar(event)
        elif isinstance(event, yaml.CollectionStartEvent):
            self._start(event)
            return None
        elif isinstance(event, yaml.CollectionEndEvent):
            node = self._open.pop()
        elif isinstance(event, yaml.AliasEvent):
            node = self._expand(str(event.anchor))
        else:
            self._anchors.clear()
            self._values = 0
            return None
        self._values += 1
        if self._values > MOST_YAML_VALUES:
            raise ValueError(f"document has more than {MOST_YAML_VALUES} keys and values: send it as JSON")
        if node.anchor:
            self._anchors[node.anchor] = node
        if not self._open:
            return node.value
        self._add(self._open[-1], node)
        return None

    def _start(self, event: yaml.CollectionStartEvent) -> None:
        if len(self._open) == MOST_DEPTH:
            raise too_deep()
        value: Any = {} if isinstance(event, yaml.MappingStartEvent) else []
        self._open.append(_Node(value, height=1, anchor=event.anchor))

    def _expand(self, anchor: str) -> _Node:
        if anchor not in self._anchors:
            raise ValueError(f"unknown anchor '{anchor}' referenced")
        target = self._anchors[anchor]
        self._aliased_bytes += target.size
        if self._aliased_bytes > MOST_ALIASED_BYTES:
            raise ValueError(f"document contains excessive aliasing: more than {MOST_ALIASED_BYTES} bytes")
        if len(self._open) + target.height > MOST_DEPTH:
            raise too_deep()
        return _Node(clone(target.value), target.size, target.height)

    def _add(self, parent: _Node, node: _Node) -> None:
        parent.size += node.size
        parent.height = max(parent.height, node.height + 1)
        if isinstance(parent.value, list):
            parent.value.append(node.value)
        elif parent.key is None:
            parent.key = node
        else:
            if parent.key.is_merge_key:
                _merge(parent.value, node.value)
            else:
                key = as_key(parent.key.value)
                self._note_if_duplicate(parent, key)
                parent.value[key] = node.value
            parent.key = None

    def _note_if_duplicate(self, parent: _Node, key: str) -> None:
        if self._duplicates is None or len(self._duplicates) >= MOST_REPORTED_FIELDS:
            return
        parent.written_keys = parent.written_keys or set()
        if key in parent.written_keys:
            steps = (f".{as_key(node.key.value)}" if node.key else f"[{len(node.value)}]" for node in self._open)
            self._duplicates.append(RepeatedKey("".join(steps).removeprefix("."), key, self._line))
        parent.written_keys.add(key)


def _scalar(event: yaml.ScalarEvent) -> _Node:
    text = event.value
    is_plain = event.tag is None and not event.style
    value = read_plain(text) if is_plain else read_tagged(event.tag, text) if event.tag else text
    return _Node(value, _VALUE_BYTES + len(text), 0, event.anchor, is_plain and text == "<<")


def _merge(mapping: dict[str, Any], merged: Any) -> None:
    """As in kubectl, a merge overwrites the keys above it, and the first of several merged maps wins."""
    for source in reversed(merged) if isinstance(merged, list) else (merged,):
        if not isinstance(source, dict):
            raise ValueError("map merge requires map or sequence of maps as the value")
        mapping.update(source)
