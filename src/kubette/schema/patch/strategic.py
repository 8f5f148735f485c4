"""Strategic merge patch: a merge patch that merges lists by key, and takes directives."""

from collections.abc import Hashable
from typing import Any

from kubette.api.fields import quote
from kubette.api.objects import Object
from kubette.api.status import ApiError, BadRequest
from kubette.schema.model import Schema
from kubette.schema.patch.lists import check_item_types, check_order, check_repeats, identity, ordered
from kubette.schema.patch.merge import without_nulls

_PATCH = "$patch"
_RETAIN_KEYS = "$retainKeys"
_DELETE_FROM = "$deleteFromPrimitiveList"
_SET_ORDER = "$setElementOrder"


def strategic_patch(obj: Object, patch: Any, schema: Schema) -> Object:
    if not isinstance(patch, dict | None):
        raise BadRequest("error decoding patch: a strategic merge patch must be an object")
    return _merge_object(obj, patch or {}, schema)


def _merge_object(live: Object, patch: Object, schema: Schema) -> Object:
    if _PATCH in patch:
        if patch[_PATCH] not in ("replace", "delete"):
            raise _unknown_directive(patch)
        return {name: value for name, value in patch.items() if name != _PATCH} if patch[_PATCH] == "replace" else {}
    changes = dict(patch)
    result = _retained(live, changes) if _RETAIN_KEYS in changes else dict(live)
    for name, order in _take_directives(changes, _SET_ORDER).items():
        _merge_in_order(result, changes, name, order, schema)
    deletions = _take_directives(changes, _DELETE_FROM)
    for name, change in changes.items():
        current = result.get(name)
        if change is None:
            result.pop(name, None)
        elif isinstance(current, dict) and isinstance(change, dict):
            field = _field(schema, name)
            result[name] = change if "replace" in field.patch_strategies else _merge_object(current, change, field)
        elif isinstance(current, list) and isinstance(change, list):
            result[name] = _merge_list(current, change, _field(schema, name))
        elif _is_directive(change):
            result.pop(name, None)
        else:
            result[name] = _without_directives(without_nulls(change))
    for name, unwanted in deletions.items():
        _delete_values(result, name, unwanted, schema)
    return result


def _field(schema: Schema, name: str) -> Schema:
    field = schema.properties.get(name) or schema.values
    if field is None:
        raise ApiError(f"unable to find api field {quote(name)}")
    return field


def _take_directives(changes: Object, directive: str) -> Object:
    """Remove the entries `directive/name` from `changes`, and return them by name."""
    taken = {}
    for key in [key for key in changes if key.startswith(directive)]:
        prefix, slash, name = key.partition("/")
        if prefix != directive or not slash:
            raise BadRequest(f"invalid patch format of {directive}")
        taken[name] = changes.pop(key)
    return taken


def _retained(live: Object, changes: Object) -> Object:
    names = changes.pop(_RETAIN_KEYS)
    if not isinstance(names, list):
        raise BadRequest("invalid patch format of retainKeys")
    retained = {name for name in names if isinstance(name, str)}
    for name, change in changes.items():
        if change is not None and name not in retained and not name.startswith((_DELETE_FROM, _SET_ORDER)):
            raise BadRequest(f"invalid patch format of retainKeys: the patch sets {quote(name)}, which is not listed")
    return {name: value for name, value in live.items() if name in retained}


def _delete_values(result: Object, name: str, unwanted: Any, schema: Schema) -> None:
    current = result.get(name)
    if unwanted is None:
        result.pop(name, None)
    elif isinstance(current, list) and isinstance(unwanted, list):
        if check_item_types(current, unwanted) is dict:
            result[name] = _merge_by_key(current, unwanted, _field(schema, name))
        else:
            gone = set(unwanted)
            result[name] = [value for value in current if value not in gone]


def _merge_in_order(result: Object, changes: Object, name: str, order: Any, schema: Schema) -> None:
    current, change = result.get(name, []), changes.get(name, [])
    if not all(isinstance(each, list) for each in (order, current, change)):
        raise ApiError(f"{_SET_ORDER}/{name} must be a list, and so must the field that it orders")
    field = _field(schema, name)
    if field.type != "array":
        raise ApiError(f"{_SET_ORDER}/{name} names a field that is not a list")
    key = field.patch_merge_key
    check_order([item for item in change if not (key and _is_directive(item))], order, key)
    if name not in result and name not in changes:
        return
    if name not in changes:
        merged = current
    else:
        merged = _merge_list(current, change, field) if name in result else _without_directives(change)
    if check_item_types(current, change) is None:
        raise ApiError(f"{_SET_ORDER}/{name} has no elements to order")
    result[name] = ordered(merged, order, _places_after(current, change, key), key)
    changes.pop(name, None)


def _places_after(current: list[Any], change: list[Any], key: str) -> list[Any]:
    """The live order that $setElementOrder works from: upstream lets new items take the room of deleted ones."""
    if not key or not current:
        return current
    deleted = {identity(item, key) for item in change if _is_deletion(item)}
    kept = [item for item in current if identity(item, key) not in deleted]
    known = {identity(item, key) for item in kept}
    added = {identity(item, key): item for item in change if not _is_directive(item)}
    return (kept + [item for name, item in added.items() if name not in known])[: len(current)]


def _merge_list(live: list[Any], patch: list[Any], schema: Schema) -> list[Any]:
    if "merge" not in schema.patch_strategies:
        return patch
    if check_item_types(live, patch) is dict:
        return _merge_by_key(live, patch, schema)
    return ordered(list(dict.fromkeys(live + patch)), patch, live, "")


def _merge_by_key(live: list[Object], patch: list[Object], schema: Schema) -> list[Object]:
    key = schema.patch_merge_key
    if not key or schema.items is None:
        raise ApiError("cannot merge lists without merge key")
    directives = [item for item in patch if _PATCH in item]
    for item in directives:
        if item[_PATCH] not in ("delete", "replace"):
            raise _unknown_directive(item)
    deleted = {identity(item, key) for item in directives if _is_deletion(item)}
    changes = [item for item in patch if _PATCH not in item]
    if any(item[_PATCH] == "replace" for item in directives):
        return ordered(changes, [], changes, key)
    check_repeats(changes, key)
    kept = [item for item in live if identity(item, key) not in deleted]
    merged = list(kept)
    places: dict[Hashable, int] = {}
    for place, item in enumerate(kept):
        places.setdefault(identity(item, key), place)
    for item in changes:
        place = places.setdefault(identity(item, key), len(merged))
        if place == len(merged):
            merged.append(item)
        else:
            merged[place] = _merge_object(merged[place], item, schema.items)
    return ordered(merged, changes, kept, key)


def _is_directive(value: Any) -> bool:
    return isinstance(value, dict) and _PATCH in value


def _is_deletion(item: Any) -> bool:
    return isinstance(item, dict) and item.get(_PATCH) == "delete"


def _without_directives(value: Any) -> Any:
    """A new value from a patch: a part that holds a directive has nothing to act on, and is dropped."""
    if isinstance(value, dict):
        return {name: _without_directives(child) for name, child in value.items() if not _is_directive(child)}
    if isinstance(value, list):
        return [_without_directives(item) for item in value if not _is_directive(item)]
    return value


def _unknown_directive(patch: Object) -> ApiError:
    return ApiError(f"unknown patch type: {quote(patch[_PATCH])} in map: {quote(patch)}")
