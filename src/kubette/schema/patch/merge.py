"""JSON Merge Patch (RFC 7386)."""

from typing import Any

from kubette.api.objects import Object
from kubette.api.status import BadRequest


def merge_patch(obj: Any, patch: Any) -> Any:
    if not isinstance(patch, dict):
        raise BadRequest("error decoding patch: a merge patch must be an object")
    return _merged(obj, patch)


def _merged(value: Any, patch: Any) -> Any:
    if not isinstance(value, dict):
        return without_nulls(patch)
    if not isinstance(patch, dict):
        return patch
    result: Object = dict(value)
    for name, change in patch.items():
        if change is None:
            result.pop(name, None)
        else:
            result[name] = _merged(value.get(name), change)
    return result


def without_nulls(value: Any) -> Any:
    """A new value from a patch, where a null field has nothing to delete. Upstream looks inside lists too."""
    if isinstance(value, dict):
        return {name: without_nulls(child) for name, child in value.items() if child is not None}
    if isinstance(value, list):
        return [without_nulls(item) for item in value]
    return value
