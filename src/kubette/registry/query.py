"""What a list or watch asks for."""

from collections.abc import Callable

from kubette.api.fields import Field
from kubette.api.objects import Key
from kubette.api.replies import parse_revision
from kubette.api.request import Request
from kubette.api.selectors import Matcher, parse_field_selector, parse_label_selector
from kubette.api.status import ApiError, BadRequest, Expired, Timeout
from kubette.registry.options import check_options
from kubette.registry.resource import Resource
from kubette.store.contract import Compacted, Record, Where

NAME, NAMESPACE = "metadata.name", "metadata.namespace"


def _name(record: Record) -> str:
    return record.key.name


def _namespace(record: Record) -> str:
    return record.key.namespace


def field_reader(resource: Resource, path: str) -> Callable[[Record], str]:
    plain = not (resource.fields or resource.custom_schema)
    if path == NAME or (path == NAMESPACE and (resource.namespaced or plain)):
        return _name if path == NAME else _namespace
    if plain:
        raise BadRequest(f'"{path}" is not a known field selector: only "{NAME}", "{NAMESPACE}"')
    if not (read := resource.fields.get(path)):
        raise BadRequest(f"field label not supported: {path}")
    return lambda record: record.field(read)


class Query:
    def __init__(self, request: Request, resource: Resource) -> None:
        options = request.options
        self.selectors = options.text("labelSelector"), options.text("fieldSelector")
        try:
            by_label, by_field = parse_label_selector(self.selectors[0]), parse_field_selector(self.selectors[1])
        except ValueError as error:
            raise BadRequest(str(error)) from None
        self._labels, self.pinned_labels = Matcher(by_label), by_label.pinned()
        self._fields = [(field_reader(resource, path), accepts) for path, accepts in Matcher(by_field).tests.items()]
        self.filters = bool(self._labels.tests or self._fields)
        self.pinned = by_field.pinned() | ({NAMESPACE: request.namespace} if request.namespace else {})
        """The fields that must have one exact value."""
        own_fields = {term.key for term in by_field.requirements} - {NAME, NAMESPACE}
        self.reads_served_form = bool(own_fields and resource.custom_schema)
        """Whether `matches` must be given records in the resource's version, and not as they are stored."""
        if self.reads_served_form:
            self.pinned = {path: value for path, value in self.pinned.items() if path not in own_fields}
        self.namespace = self.pinned.get(NAMESPACE, "")
        one_object = NAME in self.pinned and bool(self.namespace) == resource.namespaced
        self.only_key = Key(self.namespace, self.pinned[NAME]) if one_object else None
        indexed = min(self.pinned.keys() - {NAME, NAMESPACE}, default="")
        self.where = Where(resource.fields[indexed], self.pinned[indexed]) if indexed else None
        for name in ("limit", "timeoutSeconds"):
            options.number(name)
        if "resourceVersionMatch" in options or "sendInitialEvents" in options:
            rule = _watch_options if request.verb == "watch" else _list_options
            check_options("ListOptions", options.firsts(), rule)

    def matches(self, record: Record) -> bool:
        if self.namespace and record.key.namespace != self.namespace:
            return False
        for read, accepts in self._fields:
            if not accepts(read(record)):
                return False
        return not self._labels.tests or self._labels.matches(record.labels)


def _list_options(options: Field) -> None:
    match, version = options["resourceVersionMatch"], options["resourceVersion"]
    if match:
        if not version:
            match.forbidden("resourceVersionMatch is forbidden unless resourceVersion is provided")
        if options["continue"]:
            match.forbidden("resourceVersionMatch is forbidden when continue is provided")
        if match.value not in ("Exact", "NotOlderThan"):
            match.unsupported(("Exact", "NotOlderThan", ""))
        if (match.value, version.value) == ("Exact", "0"):
            match.forbidden('resourceVersionMatch "exact" is forbidden for resourceVersion "0"')
    if options["sendInitialEvents"].is_set:
        options["sendInitialEvents"].forbidden("sendInitialEvents is forbidden for list")


def _watch_options(options: Field) -> None:
    match, initial = options["resourceVersionMatch"], options["sendInitialEvents"]
    if initial.is_set and match.value != "NotOlderThan":
        match.forbidden("sendInitialEvents requires setting resourceVersionMatch to NotOlderThan")
    if match:
        if not initial.is_set:
            match.forbidden("resourceVersionMatch is forbidden for watch unless sendInitialEvents is provided")
        if match.value != "NotOlderThan":
            match.unsupported(("NotOlderThan",))
        if options["continue"]:
            match.forbidden("resourceVersionMatch is forbidden when continue is provided")


def asked_revision(request: Request) -> int:
    """The request's resourceVersion, or 0 for any."""
    if (revision := parse_revision(text := request.options.text("resourceVersion"))) is None:
        # Upstream blames the caller only in a list.
        raise (ApiError if request.verb in ("get", "watch") else BadRequest)(f'invalid resource version: "{text}"')
    return revision


def require_reached(asked: int, newest: int) -> None:
    if asked > newest:
        cause = {"reason": "ResourceVersionTooLarge", "message": "Too large resource version"}
        message = f"Timeout: Too large resource version: {asked}, current: {newest}"
        raise Timeout(message, {"causes": [cause], "retryAfterSeconds": 1})


def too_old(asked: int, error: Compacted) -> Expired:
    return Expired(f"too old resource version: {asked} ({error.oldest})")
