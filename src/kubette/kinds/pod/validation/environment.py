"""Environment variables, and the references to a pod's own fields that volumes also use."""

import re

from kubette.api.checks import Rule, always, each, fields, named, required
from kubette.api.fields import Field
from kubette.api.names import config_key, dns_label, dns_subdomain, qualified_name
from kubette.kinds.pod.validation.walk import chosen
from kubette.kinds.shared.paths import no_backsteps

_IDENTITY = ("metadata.name", "metadata.namespace", "metadata.uid")
_MAPS = ("metadata.annotations", "metadata.labels")
_PLACEMENT = (
    "spec.nodeName",
    "spec.serviceAccountName",
    "status.hostIP",
    "status.hostIPs",
    "status.podIP",
    "status.podIPs",
)
_KNOWN_PATHS = (*_IDENTITY, *_MAPS, *_PLACEMENT, "spec.restartPolicy", "spec.schedulerName", "status.phase")
_RESOURCES = [f"{side}.{name}" for side in ("limits", "requests") for name in ("cpu", "ephemeral-storage", "memory")]
_HUGE_PAGES = ("limits.hugepages-", "requests.hugepages-")
_CPU_DIVISORS = ("1m", "1")
_BYTE_DIVISORS = ("1", "1k", "1M", "1G", "1T", "1P", "1E", "1Ki", "1Mi", "1Gi", "1Ti", "1Pi", "1Ei")


def _variable_name(text: str) -> list[str]:
    if text.isascii() and text.isprintable() and "=" not in text:
        return []
    return ["a valid environment variable name must consist only of printable ASCII characters other than '='"]


def _field_reference(*supported: str) -> Rule:
    def check(reference: Field) -> None:
        place, version = reference["fieldPath"], reference["apiVersion"].value
        path = "spec.nodeName" if place.value == "spec.host" else place.value
        entry = re.fullmatch(r"([a-z.]+)\['(.*)'\]", path, re.DOTALL)
        if not path:
            place.missing()
        elif version != "v1":
            place.invalid(f"error converting fieldPath: unsupported pod version: {version}")
        elif entry and entry[1] in _MAPS:
            named(qualified_name)(reference.holding(entry[2] if entry[1] == "metadata.labels" else entry[2].lower()))
        elif path not in _KNOWN_PATHS:
            place.invalid(f"error converting fieldPath: field label not supported: {path}")
        elif path not in supported:
            place.unsupported(sorted(supported))

    return check


def resource_reference(reference: Field, *, in_volume: bool = False) -> None:
    resource, divisor = reference["resource"], reference["divisor"]
    known = resource.value in _RESOURCES or resource.value.startswith(_HUGE_PAGES)
    if in_volume and not reference["containerName"]:
        reference["containerName"].missing()
    elif not resource:
        resource.missing()
    elif not known:
        resource.unsupported(_RESOURCES)
    name = resource.value.partition(".")[2]
    divisors = _CPU_DIVISORS if name == "cpu" else _BYTE_DIVISORS
    if known and divisor.value not in ("0", *divisors):
        divisor.invalid(f"only divisor's values {', '.join(divisors)} are supported with the {name} resource")


volume_field_reference = _field_reference(*_IDENTITY, *_MAPS)

_KEY_REFERENCE = fields(name=always(named(dns_subdomain)), key=required(named(config_key)))
_VALUE_SOURCES = {
    "fieldRef": _field_reference(*_IDENTITY, *_PLACEMENT),
    "resourceFieldRef": resource_reference,
    "configMapKeyRef": _KEY_REFERENCE,
    "secretKeyRef": _KEY_REFERENCE,
    "fileKeyRef": fields(
        key=required(named(_variable_name)), volumeName=required(named(dns_label)), path=required(no_backsteps)
    ),
}
_ONE_AT_A_TIME = "may not have more than one field specified at a time"


def _value_source(source: Field) -> None:
    count, place = chosen(source, _VALUE_SOURCES), source.holding("")
    if not count:
        place.invalid("must specify one of: `fieldRef`, `resourceFieldRef`, `configMapKeyRef` or `secretKeyRef`")
    elif source.parent is not None and source.parent["value"]:
        place.invalid("may not be specified when `value` is not empty")
    elif count > 1:
        place.invalid(_ONE_AT_A_TIME)


variables = each(fields(name=required(named(_variable_name)), valueFrom=_value_source))

# Upstream checks these names as it would a prefix, which may end in a dash.
_WHOLE_OBJECT = fields(name=required(named(lambda name: dns_subdomain(re.sub(r".-\Z", "a", name)))))
_PREFIX = fields(prefix=named(_variable_name))


def variable_sources(sources: Field) -> None:
    for source in sources:
        _PREFIX(source)
        count = chosen(source, {"configMapRef": _WHOLE_OBJECT, "secretRef": _WHOLE_OBJECT})
        if count != 1:
            sources.holding("").invalid(
                _ONE_AT_A_TIME if count else "must specify one of: `configMapRef` or `secretRef`"
            )
