"""Tells who changed which field, from two states of an object and its managed fields."""

from collections.abc import Iterator, Sequence
from typing import Any, TypeAlias

import msgspec

from kubette.api.objects import Object, dig, identical

_Step: TypeAlias = str | tuple[str, Any]
"""A field's name, or the field and value that pick an item of a list."""

_NOISE = {("metadata", name) for name in ("managedFields", "resourceVersion", "generation")}
_TIMES = ("lastHeartbeatTime", "lastTransitionTime", "lastUpdateTime", "lastProbeTime")
_ITEM_KEYS = ("name", "type")
_LONGEST_VALUE = 80


def describe_change(old: Object | None, new: Object | None) -> list[tuple[str, str]]:
    """The manager and a line of text for each changed field. The manager is empty where none is on record."""
    if new is None:
        return [("", "deleted")]
    if old is None:
        return [(_latest(_entries(new)), "created")]
    writers = [entry for entry in _entries(new) if entry not in _entries(old)]
    secret, lines = new.get("kind") == "Secret", []
    for path, before, after in _differences((), old, new):
        owners = [entry for entry in _entries(new) if after is not None and _owns(entry.get("fieldsV1") or {}, path)]
        hidden = secret and (path[0] == "data" or path[:2] == ("metadata", "annotations"))
        values = "changed" if hidden else f"{_shown(before)} -> {_shown(after)}"
        lines.append((_latest(owners or writers), f"{_dotted(path)}: {values}"))
    return lines


def describe_owners(obj: Object) -> list[tuple[str, str, str]]:
    """The time of each manager's last change, the manager, and the fields that it holds."""
    return sorted(
        (entry.get("time", ""), entry.get("manager", ""), ", ".join(_outline(entry.get("fieldsV1") or {})))
        for entry in _entries(obj)
    )


def _outline(fields: Object) -> Iterator[str]:
    for name, below in fields.items():
        inner = [f"{name[2:]}.{each[2:]}" for each in below if each.startswith("f:")]
        yield from inner or [name[2:]]


def _entries(obj: Object) -> list[Object]:
    entries: list[Object] = dig(obj, "metadata", "managedFields", default=[])
    return entries


def _latest(entries: Sequence[Object]) -> str:
    return str(max(entries, key=lambda entry: entry.get("time", "")).get("manager", "")) if entries else ""


def _differences(path: tuple[_Step, ...], old: Any, new: Any) -> Iterator[tuple[tuple[_Step, ...], Any, Any]]:
    if path in _NOISE or (path and path[-1] in _TIMES) or identical(old, new):
        return
    before, after = _members(old), _members(new)
    is_item = bool(path) and not isinstance(path[-1], str)
    if before is None or after is None or not (before or after) or (is_item and None in (old, new)):
        yield path, old, new
        return
    for step in before | after:
        yield from _differences((*path, step), before.get(step), after.get(step))


def _members(value: Any) -> dict[Any, Any] | None:
    if value is None or isinstance(value, dict):
        return value or {}
    for key in _ITEM_KEYS if isinstance(value, list) else ():
        items = {(key, item[key]): item for item in value if isinstance(dig(item, key), str)}
        if len(items) == len(value):
            return items
    return None


def _owns(fields: Object, path: Sequence[_Step]) -> bool:
    if not path or not fields:
        return True
    if isinstance(step := path[0], str):
        return f"f:{step}" in fields and _owns(fields[f"f:{step}"], path[1:])
    items = [(msgspec.json.decode(name[2:]), below) for name, below in fields.items() if name.startswith("k:")]
    return any(_owns(below, path[1:]) for key, below in items if key.get(step[0], step[1]) == step[1])


def _dotted(path: Sequence[_Step]) -> str:
    return "".join(f".{step}" if isinstance(step, str) else f"[{step[1]}]" for step in path)[1:]


def _shown(value: Any) -> str:
    text = "none" if value is None else msgspec.json.encode(value).decode()
    return text if len(text) <= _LONGEST_VALUE else f"{text[: _LONGEST_VALUE - 3]}..."
