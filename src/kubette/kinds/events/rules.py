"""What a valid Event is. Both APIs report errors under the core API's field names."""

from kubette.api.checks import Rule, always, fields, immutable, must, named, required
from kubette.api.fields import Field
from kubette.api.names import qualified_name


def _at_most(length: int) -> Rule:
    return must(lambda text: len(text.encode()) <= length, f"can have at most {length} characters")


def _subject_is_here(event: Field) -> None:
    namespace, subject = event["metadata"]["namespace"].value, event["involvedObject"]["namespace"]
    if event["eventTime"]:
        fits = bool(subject) or namespace in ("default", "kube-system")
    else:
        fits = namespace == (subject.value or "default")
    if not fits:
        subject.holding(subject.value or "").invalid("does not match event.namespace")


_BRIEF = required(_at_most(128))
_WITH_EVENT_TIME = fields(reportingInstance=_BRIEF, action=_BRIEF, reason=_BRIEF, message=_at_most(1024))


def _reporter(event: Field, name: str) -> Field:
    stored = event["reportingComponent"]
    return event[name].holding(stored.value, stored.old)


def valid_in_core(event: Field, reporter_name: str = "reportingComponent") -> None:
    _subject_is_here(event)
    if event["eventTime"]:
        if not (reporter := _reporter(event, reporter_name)):
            reporter.missing()
        named(qualified_name)(reporter)
        _WITH_EVENT_TIME(event)


_SERIES = fields(
    count=always(must(lambda count: (count or 0) >= 2, "should be at least 2")), lastObservedTime=required()
)
_UNSET = must(lambda value: not value, "needs to be unset")
_NEW = fields(
    series=_SERIES,
    eventTime=required(),
    type=always(must(lambda kind: kind in ("Normal", "Warning"), "must be Normal or Warning")),
    firstTimestamp=_UNSET,
    lastTimestamp=_UNSET,
    count=_UNSET,
    source=_UNSET,
)
_FIXED = (
    *("involvedObject", "reason", "message", "source", "firstTimestamp", "lastTimestamp", "count", "type"),
    *("eventTime", "action", "related", "reportingInstance"),
)


def valid_in_group(event: Field) -> None:
    """The stricter rules of events.k8s.io, for an Event in its stored form."""
    valid_in_core(event, "reportingController")
    if not event.updating:
        _NEW(event)
        return
    if event["series"].changed and event["series"].is_set:
        _SERIES(event["series"])
    for field in (*(event[name] for name in _FIXED), _reporter(event, "reportingController")):
        immutable(field)
