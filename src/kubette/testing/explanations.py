"""Says why something is stuck, and what a cluster looked like when a test failed."""

from collections.abc import Iterable, Iterator

from kubette.api.ids import EVENTS
from kubette.api.objects import Object, dig, finalizers_of, is_terminating, key_of, owners_of, uid_of
from kubette.node.lifecycle import container_statuses
from kubette.testing.engine import Engine
from kubette.testing.history import describe_change

_MOST_LINES, _MOST_FIELDS = 15, 4
_GOOD = ("Ready", "Available", "PodScheduled", "Progressing", "Established", "NamesAccepted", "ScalingActive")
_BAD = ("Failed", "ReplicaFailure", "Degraded", "Stalled")


def label_of(obj: Object) -> str:
    key = key_of(obj)
    where = f" in {key.namespace}" if key.namespace not in ("", "default") else ""
    return f"{obj.get('kind', 'object').lower()}/{key.name}{where}"


def conditions_of(obj: Object) -> list[Object]:
    """A custom resource may keep anything under that name."""
    conditions = dig(obj, "status", "conditions")
    return [each for each in conditions if isinstance(each, dict)] if isinstance(conditions, list) else []


def condition_text(condition: Object) -> str:
    why = ": ".join(str(condition[name]) for name in ("reason", "message") if condition.get(name))
    return f"{condition.get('type')}={condition.get('status')}" + (f" ({why})" if why else "")


def why_stuck(engine: Engine, objects: list[Object]) -> str:
    """The troubles of these objects, and of all that they own."""
    everything, family = _everything(engine), {uid_of(obj) for obj in objects}
    while more := {uid_of(obj) for obj in everything if family & {o["uid"] for o in owners_of(obj)}} - family:
        family |= more
    events = [event for event in _warnings(engine) if not objects or event["involvedObject"].get("uid") in family]
    return _sections(engine, (obj for obj in everything if uid_of(obj) in family), events, ())


def report(engine: Engine) -> str:
    sections = _sections(engine, _everything(engine), _warnings(engine), _changes(engine))
    return sections or "Nothing has changed since the cluster started."


def _sections(engine: Engine, objects: Iterable[Object], warnings: Iterable[Object], changes: Iterable[str]) -> str:
    sections = {
        "Not ready": _unready(objects),
        "Warnings": map(_event_text, warnings),
        "Failed requests": _failed_requests(engine),
        "Last changes": changes,
    }
    text = []
    for title, found in sections.items():
        if lines := list(found):
            more = f" (the last {_MOST_LINES} of {len(lines)})" if len(lines) > _MOST_LINES else ""
            text += [f"{title}{more}:", *(f"  {line}" for line in lines[-_MOST_LINES:])]
    return "\n".join(text)


def _everything(engine: Engine) -> list[Object]:
    tables = engine.store.everything()
    return [record.decode() for name, records in tables.items() if name != str(EVENTS) for record in records]


def _warnings(engine: Engine) -> list[Object]:
    records = sorted(engine.store.everything().get(str(EVENTS), []), key=lambda record: record.revision)
    return [event for record in records if (event := record.decode()).get("type") == "Warning"]


def _event_text(event: Object) -> str:
    subject, count = event["involvedObject"], event.get("count") or 1
    text = f"{subject.get('kind', '').lower()}/{subject.get('name')}: {event.get('reason')}: {event.get('message')}"
    return text + (f" ({count} times)" if count > 1 else "")


def _failed_requests(engine: Engine) -> Iterator[str]:
    # To look for something that is not there is no failure.
    return (str(each) for each in engine.traffic.log if each.status >= 400 and (each.status, each.verb) != (404, "get"))


def _unready(objects: Iterable[Object]) -> Iterator[str]:
    return (f"{label_of(obj)}: {'; '.join(troubles)}" for obj in objects if (troubles := list(_troubles(obj))))


def _troubles(obj: Object) -> Iterator[str]:
    if is_terminating(obj):
        yield f"being deleted, and held by {', '.join(finalizers_of(obj)) or 'its node or its contents'}"
    if (phase := dig(obj, "status", "phase")) == "Succeeded":
        return
    if phase in ("Pending", "Failed", "Lost"):
        yield phase
    for condition in conditions_of(obj):
        if condition.get("type") in (_BAD if condition.get("status") == "True" else _GOOD):
            yield condition_text(condition)
    for entry in container_statuses(obj.get("status") or {}) if obj.get("apiVersion") == "v1" else ():
        if waiting := dig(entry, "state", "waiting"):
            yield f"{entry['name']} waits: {waiting.get('reason')} {waiting.get('message', '')}".rstrip()
        elif code := dig(entry, "state", "terminated", "exitCode"):
            yield f"{entry['name']} exited with {code}"


def _changes(engine: Engine) -> Iterator[str]:
    for change in engine.store.recent:
        obj = change.record.decode()
        fields = describe_change(change.previous.decode() if change.previous else None, None if change.deleted else obj)
        who = next((f" by {manager}" for manager, _ in fields if manager), "")
        more = f"; and {len(fields) - _MOST_FIELDS} more" if len(fields) > _MOST_FIELDS else ""
        if fields:
            yield f"{label_of(obj)}{who}: {'; '.join(line for _, line in fields[:_MOST_FIELDS])}{more}"
