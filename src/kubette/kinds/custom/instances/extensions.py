"""What Kubernetes adds to OpenAPI: embedded resources, and lists that are sets or maps."""

from collections import Counter
from collections.abc import Callable, Hashable

from kubette.api.checks import fields, named, unless_empty
from kubette.api.fields import Field
from kubette.api.names import dns_1035_label, dns_label, path_segment
from kubette.api.objects import Object
from kubette.kinds.custom.instances.places import fingerprint, inner_places, item_key
from kubette.kinds.custom.keywords import EMBEDDED, LIST_TYPE
from kubette.registry.metadata import common_metadata

_METADATA = fields(
    common_metadata,
    name=named(path_segment),
    generateName=named(lambda prefix: path_segment(f"{prefix}a")),
    namespace=unless_empty(named(dns_label)),
)


def kind_name(text: str) -> list[str]:
    return [f"may have mixed case, but should otherwise match: {problem}" for problem in dns_1035_label(text.lower())]


def check_embedded(schema: Object, place: Field) -> None:
    """The value must have been decoded, which gives embedded metadata its shape."""
    _everywhere(_embedded_resource, schema, place)


def check_list_types(schema: Object, place: Field) -> None:
    _everywhere(_distinct_items, schema, place)


def _everywhere(check: Callable[[Object, Field], None], schema: Object, place: Field) -> None:
    check(schema, place)
    for inner_schema, inner in inner_places(schema, place.holding(place.value)):
        if isinstance(inner.value, dict | list):
            _everywhere(check, inner_schema, inner)


def _embedded_resource(schema: Object, place: Field) -> None:
    if EMBEDDED not in schema or not isinstance(place.value, dict):
        return
    place = place.holding(place.value)
    version, kind = place["apiVersion"], place["kind"]
    for field in (version, kind):
        if not field.is_set:
            field.missing()
        elif not field:
            field.invalid("must not be empty")
    if version and version.value.count("/") > 1:
        version.invalid(f"unexpected GroupVersion string: {version.value}")
    unless_empty(named(kind_name))(kind)
    _METADATA(place["metadata"])


def _distinct_items(schema: Object, place: Field) -> None:
    if schema.get(LIST_TYPE, "atomic") == "atomic" or not isinstance(place.value, list):
        return
    items = list(place.holding(place.value))
    if schema[LIST_TYPE] == "map":
        for item in items:
            if not isinstance(item.value, dict | None):
                item.invalid("must be an object for an array of list-type map")
                return
    seen: Counter[Hashable] = Counter()
    for item in items:
        key = item_key(schema, {} if item.value is None and schema[LIST_TYPE] == "map" else item.value)
        seen[mark := fingerprint(key)] += 1
        if seen[mark] == 2:
            item.holding(key).duplicate()
