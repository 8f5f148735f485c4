"""The core Event, and its view in events.k8s.io."""

from collections.abc import Callable, Mapping

from kubette.api.fields import Field
from kubette.api.ids import EVENTS, ResourceId
from kubette.api.names import path_segment
from kubette.api.objects import Object, dig, name_of, put
from kubette.base.clock import Instant
from kubette.kinds.events.rules import valid_in_core, valid_in_group
from kubette.registry.columns import Column, age, column, field_column
from kubette.registry.form import Form
from kubette.registry.resource import Resource, Strategy, Write, selectable

_GROUP_EVENTS = EVENTS._replace(group="events.k8s.io")
_GROUP_NAMES = {
    "involvedObject": "regarding",
    "message": "note",
    "reportingComponent": "reportingController",
    "source": "deprecatedSource",
    "count": "deprecatedCount",
    "firstTimestamp": "deprecatedFirstTimestamp",
    "lastTimestamp": "deprecatedLastTimestamp",
}
_CORE_NAMES = {theirs: ours for ours, theirs in _GROUP_NAMES.items()}


def _renamed(event: Object, names: Mapping[str, str], target: ResourceId) -> Object:
    return Form(target.api_version, "Event").normalize({names.get(key, key): value for key, value in event.items()})


def _in_core(event: Object) -> Object:
    return _renamed(event, _CORE_NAMES, EVENTS)


class _GroupView:
    stored_as = str(EVENTS)

    async def to_stored(self, obj: Object) -> Object:
        return _in_core(obj)

    async def from_stored(self, objects: list[Object]) -> list[Object]:
        return [_renamed(event, _GROUP_NAMES, _GROUP_EVENTS) for event in objects]


def _forget_other_api(write: Write) -> None:
    """The owners that the other API recorded name fields that this one does not have."""
    metadata = write.obj["metadata"]
    owners = [entry for entry in metadata.get("managedFields", ()) if entry.get("apiVersion") == write.form.api_version]
    put(metadata, "managedFields", owners)


def _valid_view(view: Field) -> None:
    valid_in_group(view.holding(_in_core(view.value), view.old and _in_core(view.old)))


def _first_seen(event: Object, now: Instant) -> str:
    return age(event.get("firstTimestamp") or event.get("eventTime"), now)


def _last_seen(event: Object, now: Instant) -> str:
    if "series" in event:
        return age(event["series"].get("lastObservedTime"), now)
    return age(event["lastTimestamp"], now) if event.get("lastTimestamp") else _first_seen(event, now)


def _subject(event: Object) -> str:
    subject = event["involvedObject"]
    kind = subject.get("kind", "").lower()
    return f"{kind}/{subject['name']}" if "name" in subject else str(kind)


def _component(event: Object) -> str:
    return str(dig(event, "source", "component") or event["reportingComponent"])


def _source(event: Object) -> str:
    instance = dig(event, "source", "host") or event["reportingInstance"]
    return f"{_component(event)}, {instance}" if instance else _component(event)


def _count(event: Object) -> object:
    return event["series"].get("count", 0) if "series" in event else event.get("count", 1)


def _for_view(shown: Column) -> Column:
    return shown._replace(cell=lambda view, now: shown.cell(_in_core(view), now))


_COLUMNS = (
    Column("Last Seen", _last_seen),
    field_column("Type", "type"),
    field_column("Reason", "reason"),
    column("Object", _subject),
    field_column("Subobject", "involvedObject.fieldPath", wide=True),
    column("Source", _source, wide=True),
    column("Message", lambda event: event.get("message", "").strip()),
    Column("First Seen", _first_seen, priority=1),
    column("Count", _count, wide=True),
    Column("Name", lambda event, _: name_of(event), priority=1, format="name"),
)
_OF_SUBJECT = ("kind", "namespace", "name", "uid", "apiVersion", "resourceVersion", "fieldPath")
_SELECTABLE = ("reason", "type", "reportingComponent", *(f"involvedObject.{name}" for name in _OF_SUBJECT))
_FIELDS = {path: selectable(path) for path in _SELECTABLE}


def _view_fields() -> dict[str, Callable[[Object], str]]:
    steps = {path: path.partition(".") for path in _FIELDS}
    return {f"{_GROUP_NAMES.get(top, top)}{dot}{rest}": _FIELDS[path] for path, (top, dot, rest) in steps.items()}


_SHARED = Strategy(prepare=_forget_other_api, create_on_update=True, has_dependents=False)
CORE = Resource(
    EVENTS,
    "Event",
    _SHARED._replace(validate=valid_in_core, name_format=path_segment, any_finalizer=True),
    short_names=("ev",),
    columns=_COLUMNS,
    fields=_FIELDS | {"source": _component},
)
IN_GROUP = Resource(
    _GROUP_EVENTS,
    "Event",
    _SHARED._replace(validate=_valid_view),
    short_names=("ev",),
    columns=tuple(map(_for_view, _COLUMNS)),
    fields=_view_fields(),
    conversion=_GroupView(),
)
