"""Sets of field paths, kept in their wire form (FieldsV1) so that a write parses and serialises none.

A set is a tree of steps: `f:name` for a field, `k:{"name":"web"}` for an item of a keyed list, `v:"a"` for an item of
a set, `i:0` for a position. A leaf is a member. An inner node is a member only if it has the step `.`.
No set is changed once it is built, so sets share their branches.
"""

from collections.abc import Iterator
from typing import Any, TypeAlias

import msgspec

from kubette.api.fields import quote

FieldSet: TypeAlias = dict[str, "FieldSet"]
Path: TypeAlias = tuple[str, ...]

SELF = "."
_ONLY_SELF: FieldSet = {SELF: {}}
_GO_ESCAPES = {code: f"\\u{code:04x}" for code in map(ord, "<>&\u2028\u2029")}


def canonical_json(value: Any) -> str:
    """JSON as Go writes it. Steps are compared as text, by clients too."""
    text = msgspec.json.encode(value, order="sorted").decode()
    is_plain = text.isascii() and "<" not in text and ">" not in text and "&" not in text
    return text if is_plain else text.translate(_GO_ESCAPES)


def is_member(node: FieldSet | None) -> bool:
    return node is not None and (not node or SELF in node)


def of_path(path: Path) -> FieldSet:
    """The set that holds one path of field names."""
    return {f"f:{path[0]}": of_path(path[1:])} if path else {}


def union(left: FieldSet, right: FieldSet) -> FieldSet:
    result = left | right
    for step in left.keys() & right.keys():
        if left[step] != right[step]:
            result[step] = union(left[step] or _ONLY_SELF, right[step] or _ONLY_SELF)
    return result


def difference(left: FieldSet, right: FieldSet) -> FieldSet:
    shared = left.keys() & right.keys()
    if not shared:
        return left
    result = dict(left)
    for step in shared:
        mine, theirs = left[step], right[step]
        if mine != theirs and (rest := difference(mine or _ONLY_SELF, theirs or _ONLY_SELF)):
            result[step] = {} if rest == _ONLY_SELF else rest
        else:
            del result[step]
    return result


def intersection(left: FieldSet, right: FieldSet) -> FieldSet:
    result = {}
    for step in left.keys() & right.keys():
        mine, theirs = left[step], right[step]
        if mine == theirs:
            result[step] = mine
        elif common := intersection(mine or _ONLY_SELF, theirs or _ONLY_SELF):
            result[step] = {} if common == _ONLY_SELF else common
    return result


def without_branch(fields: FieldSet, path: Path) -> FieldSet:
    """The set less a path of field names and everything below it."""
    step = f"f:{path[0]}"
    if step not in fields or (len(path) > 1 and not fields[step]):
        return fields
    result = dict(fields)
    if len(path) > 1 and (rest := without_branch(fields[step], path[1:])):
        result[step] = {} if rest == _ONLY_SELF else rest
    else:
        del result[step]
    return result


def normalized(raw: Any) -> FieldSet:
    """A set that a client wrote, in the form that this module keeps. Raises ValueError if it is not a set."""
    if not isinstance(raw, dict | None):
        raise ValueError("a set of fields must be an object")
    result: FieldSet = {}
    for step, raw_child in (raw or {}).items():
        if step == SELF:
            result[SELF] = {}
        elif known := _normalized_step(step):
            child = normalized(raw_child)
            result[known] = {} if child == _ONLY_SELF else child
    return result


def _normalized_step(step: str) -> str:
    """Empty for a kind of step that only a later version knows."""
    kind, text = step[:2], step[2:]
    if kind[1:] != ":":
        raise ValueError(f"{quote(step)} is not a path element")
    if kind == "i:":
        return f"i:{int(text)}"
    if kind in ("k:", "v:"):
        try:
            return kind + canonical_json(msgspec.json.decode(text, type=dict if kind == "k:" else Any))
        except (msgspec.DecodeError, RecursionError) as error:
            raise ValueError(f"{quote(step)} is not a path element") from error
    return step if kind == "f:" else ""


def describe_step(step: str) -> str:
    """A step as messages show it: `.name`, `[name="web"]`, `[="a"]` or `[0]`."""
    kind, text = step[0], step[2:]
    if kind == "f":
        return f".{text}"
    if kind == "k":
        return f"[{','.join(f'{name}={quote(value)}' for name, value in msgspec.json.decode(text).items())}]"
    return f"[={quote(msgspec.json.decode(text))}]" if kind == "v" else f"[{text}]"


def describe(fields: FieldSet, above: str = "") -> Iterator[str]:
    """The members as messages show them, those of each level before what lies below."""
    steps = [(above + describe_step(step), fields[step]) for step in sorted(fields) if step != SELF]
    yield from (path for path, node in steps if is_member(node))
    for path, node in steps:
        yield from describe(node, path)
