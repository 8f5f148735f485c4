"""The columns that `kubectl get` shows."""

from collections.abc import Callable
from typing import NamedTuple

from kubette.api.objects import Object, dig, name_of
from kubette.api.timestamps import format_age, parse_time
from kubette.base.clock import Instant


class Column(NamedTuple):
    name: str
    """Without one, rows have the cell but no column describes it, as happens upstream."""
    cell: Callable[[Object, Instant], object]
    type: str = "string"
    priority: int = 0
    """Columns above 0 appear only with `-o wide`."""
    format: str = ""
    description: str = ""


def column(name: str, cell: Callable[[Object], object], type: str = "string", *, wide: bool = False) -> Column:
    """A column that does not depend on the time."""
    return Column(name, lambda obj, _: cell(obj), type, int(wide))


def field_column(name: str, path: str, default: object = "", type: str = "string", *, wide: bool = False) -> Column:
    """A column that shows the field at a dotted path."""
    steps = path.split(".")
    return column(name, lambda obj: dig(obj, *steps, default=default), type, wide=wide)


def age(timestamp: str | None, now: Instant) -> str:
    return format_age(now - parse_time(timestamp)) if timestamp else "<unknown>"


NAME = Column("Name", lambda obj, _: name_of(obj), format="name")
AGE = Column("Age", lambda obj, now: age(obj["metadata"].get("creationTimestamp"), now))
CREATED_AT = field_column("Created At", "metadata.creationTimestamp", type="date")
