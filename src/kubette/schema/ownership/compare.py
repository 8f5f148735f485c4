"""Which fields differ between two versions of an object."""

from typing import Any, NamedTuple

from kubette.api.objects import Object
from kubette.schema.model import Schema
from kubette.schema.ownership.fieldset import SELF, FieldSet
from kubette.schema.ownership.shapes import DEDUCED, every_field, field_schema, items_by_step


class Changes(NamedTuple):
    written: FieldSet
    """Fields that were added or given another value."""
    removed: FieldSet


def compare(old: Object, new: Object, schema: Schema) -> Changes:
    changes = Changes({}, {})
    for name, value in new.items():
        if name not in old:
            changes.written["f:" + name] = every_field(value, field_schema(schema, name))
        elif value != old[name]:
            _note(changes, "f:" + name, old[name], value, field_schema(schema, name))
    for name in old.keys() - new.keys():
        changes.removed["f:" + name] = every_field(old[name], field_schema(schema, name))
    return changes


def _compare_items(old: list[Any], new: list[Any], schema: Schema) -> Changes:
    changes = Changes({}, {})
    item_schema = schema.items or DEDUCED
    before, after = items_by_step(old, schema), items_by_step(new, schema)
    for step in before | after:
        was, now = before.get(step, []), after.get(step, [])
        if was == now:
            continue
        if len(was) == len(now) == 1:
            _note(changes, step, was[0], now[0], item_schema)
            continue
        # Items that share a key are owned together, as one leaf.
        for fields, items in ((changes.removed, was), (changes.written, now)):
            if items:
                fields[step] = every_field(items[0], item_schema) if len(items) == 1 else {}
    return changes


def _note(changes: Changes, step: str, old: Any, new: Any, schema: Schema) -> None:
    """Record how two unequal values at one step differ."""
    if not schema.atomic and _both(dict, old, new):
        below = compare(old or {}, new or {}, schema)
    elif schema.list_type != "atomic" and _both(list, old, new):
        below = _compare_items(old or [], new or [], schema)
    else:
        # A leaf, or a value that changed its type and so all its parts.
        changes.written[step] = every_field(new, schema)
        if parts := every_field(old, schema):
            changes.removed[step] = {name: node for name, node in parts.items() if name != SELF}
        return
    if below.written:
        changes.written[step] = below.written
    if below.removed:
        changes.removed[step] = below.removed


def _both(kind: type, old: Any, new: Any) -> bool:
    """Whether both are of this kind or null, and one has parts."""
    return (type(old) is kind or old is None) and (type(new) is kind or new is None) and bool(old or new)
