"""JSON Patch (RFC 6902), as lenient as upstream: indexes may be negative, and an absent field reads as null."""

import re
from typing import Any

import msgspec

from kubette.api.fields import quote
from kubette.api.objects import Object, clone
from kubette.api.status import BadRequest, Invalid, RequestEntityTooLarge
from kubette.schema.limits import MOST_DEPTH

MOST_OPERATIONS = 10_000
MOST_COPIED_BYTES = 3 * 1024 * 1024


def json_patch(obj: Any, operations: Any) -> Any:
    if operations is None:
        return obj
    if not isinstance(operations, list) or not all(map(_is_well_formed, operations)):
        raise BadRequest("error decoding patch: a JSON patch is a list of objects whose op, path and from are strings")
    if len(operations) > MOST_OPERATIONS:
        raise RequestEntityTooLarge(
            "Request entity too large: "
            f"The allowed maximum operations in a JSON patch is {MOST_OPERATIONS}, got {len(operations)}"
        )
    document = _Document(clone(obj))
    for operation in clone(operations):
        document.perform(operation or {})
    _check_depth(document.root)
    return document.root


def unknown_operation_fields(operations: Any) -> list[str]:
    """The paths of the fields that no operation has, in a patch that `json_patch` accepted."""
    return [
        f"[{index}].{name}"
        for index, operation in enumerate(operations or ())
        for name in operation
        if name not in ("op", "path", "from", "value")
    ]


def rejected(why: str) -> Invalid:
    """The answer to a well-formed patch that does not fit the object."""
    return Invalid(f"the server rejected our request due to an error in our request: {why}", {})


class _Document:
    def __init__(self, root: Any) -> None:
        self.root = root
        self._copied_bytes = 0

    def perform(self, operation: Object) -> None:
        path, value = _pointer(operation, "path"), operation.get("value")
        match operation.get("op"):
            case "add":
                self._add(path, value)
            case "remove":
                self._remove(path)
            case "replace":
                self._replace(path, value)
            case "move":
                self._add(path, self._remove(_pointer(operation, "from")))
            case "copy":
                self._add(path, self._copy_of(self._get(_pointer(operation, "from"))))
            case "test":
                if not _same(self._get(path) if path else self.root, value):
                    raise rejected(f"testing value {path} failed")
            case unknown:
                raise rejected(f"unknown operation {quote(unknown)}")

    def _locate(self, path: str) -> tuple[Any, str]:
        """The object or list that holds what the path names, and the path's last step."""
        steps = [step.replace("~1", "/").replace("~0", "~") for step in path.split("/")[1:]]
        holder = self.root
        for step in steps[:-1]:
            holder = _child(holder, step)
        if not steps or not isinstance(holder, dict | list):
            raise rejected(f"the object has no path {quote(path)}")
        return holder, steps[-1]

    def _get(self, path: str) -> Any:
        return _child(*self._locate(path))

    def _add(self, path: str, value: Any) -> None:
        holder, step = self._locate(path)
        if isinstance(holder, dict):
            holder[step] = value
        else:
            holder.insert(len(holder) if step == "-" else _index(step, len(holder) + 1), value)

    def _remove(self, path: str) -> Any:
        holder, step = self._locate(path)
        if isinstance(holder, list):
            return holder.pop(_index(step, len(holder)))
        if step not in holder:
            raise rejected(f"the object has no path {quote(path)}")
        return holder.pop(step)

    def _replace(self, path: str, value: Any) -> None:
        if path:
            holder, step = self._locate(path)
            holder[step if isinstance(holder, dict) else _index(step, len(holder))] = value
        elif isinstance(value, dict | list):
            self.root = value
        else:
            raise rejected("only an object can replace the whole object")

    def _copy_of(self, value: Any) -> Any:
        _check_depth(value)
        encoded = msgspec.json.encode(value)
        self._copied_bytes += len(encoded)
        if self._copied_bytes > MOST_COPIED_BYTES:
            raise rejected(f"copy operations may add at most {MOST_COPIED_BYTES} bytes")
        return msgspec.json.decode(encoded)


def _is_well_formed(operation: Any) -> bool:
    return operation is None or (
        isinstance(operation, dict)
        and all(isinstance(operation.get(name), str | None) for name in ("op", "path", "from"))
    )


def _pointer(operation: Object, name: str) -> str:
    pointer = operation.get(name)
    if not isinstance(pointer, str):
        raise rejected(f'an operation lacks its "{name}"')
    return pointer


def _child(holder: Any, step: str) -> Any:
    if isinstance(holder, list):
        return holder[_index(step, len(holder))]
    return holder.get(step) if isinstance(holder, dict) else None


def _index(step: str, places: int) -> int:
    if not re.fullmatch(r"[+-]?[0-9]{1,18}", step) or not -places <= int(step) < places:
        raise rejected(f"the list has no index {quote(step)}")
    return int(step) % places


def _same(left: Any, right: Any) -> bool:
    """Equality that, unlike Python's, tells true from 1."""
    if type(left) is not type(right):
        return False
    if isinstance(left, dict):
        return left.keys() == right.keys() and all(_same(left[name], right[name]) for name in left)
    if isinstance(left, list):
        return len(left) == len(right) and all(map(_same, left, right))
    return bool(left == right)


def _check_depth(value: Any) -> None:
    level = [value]
    for _ in range(MOST_DEPTH + 1):
        holders = [each for each in level if isinstance(each, dict | list)]
        if not holders:
            return
        level = [child for holder in holders for child in (holder.values() if isinstance(holder, dict) else holder)]
    raise rejected(f"the result may be nested at most {MOST_DEPTH} deep")
