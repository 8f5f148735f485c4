"""Laying a configuration over a live object, and taking away what is no longer applied."""

from collections import deque
from typing import Any

from kubette.schema.model import Schema
from kubette.schema.ownership.fieldset import FieldSet, is_member
from kubette.schema.ownership.shapes import DEDUCED, field_schema, item_step, items_by_step


def merged(live: Any, config: Any, schema: Schema) -> Any:
    """Null in a configuration clears a leaf, but says nothing about the parts of an object or list."""
    if not live:
        return config
    if isinstance(live, dict) and not schema.atomic and isinstance(config, dict | None):
        fields = (config or {}).items()
        return live | {name: merged(live.get(name), value, field_schema(schema, name)) for name, value in fields}
    if isinstance(live, list) and schema.list_type != "atomic" and isinstance(config, list | None):
        return _merged_items(live, config or [], schema)
    return config


def _merged_items(live: list[Any], config: list[Any], schema: Schema) -> list[Any]:
    """Applied items come in the configuration's order. The others stay as near to their place as that allows."""
    groups = items_by_step(live, schema)
    applied = {}
    for item in config:
        step = item_step(item, schema)
        # Applying an item replaces all the live ones that share its key.
        twins = groups.get(step, [])
        applied[step] = merged(twins[0], item, schema.items or DEDUCED) if len(twins) == 1 else item
    waiting = deque(applied)
    shared = deque(step for step in applied if step in groups)
    result = []
    for item in live:
        step = item_step(item, schema)
        if step not in applied:
            result.append(item)
        elif shared and step == shared[0]:
            shared.popleft()
            while (new := waiting.popleft()) != step:
                result.append(applied[new])
            result.append(applied[step])
    return result + [applied[step] for step in waiting]


def pruned(value: Any, schema: Schema, before: FieldSet, owned: FieldSet) -> Any:
    """The value less what was applied `before` and is not `owned` by anyone now. What that empties becomes null."""
    if isinstance(value, dict) and value and not schema.atomic:
        fields = dict(value)
        for name, child in value.items():
            if (was := before.get("f:" + name)) is None:
                continue
            now = owned.get("f:" + name)
            # Owning any part of a struct's field counts as owning that field.
            abandoned = now is None if name in schema.properties else _is_abandoned(was, now)
            if abandoned:
                del fields[name]
            elif was:
                fields[name] = pruned(child, field_schema(schema, name), was, now or {})
        return fields or None
    if isinstance(value, list) and value and schema.list_type != "atomic":
        items = []
        for item in value:
            step = item_step(item, schema)
            was, now = before.get(step), owned.get(step)
            if not _is_abandoned(was, now):
                items.append(pruned(item, schema.items or DEDUCED, was, now or {}) if was else item)
        return items or None
    return value


def _is_abandoned(was: FieldSet | None, now: FieldSet | None) -> bool:
    return is_member(was) and not is_member(now)
