"""ResourceSlice."""

import re

from kubette.api.checks import at_most, each, fields, immutable, max_length, must, named, non_negative, unique
from kubette.api.fields import Field
from kubette.api.ids import RESOURCE_SLICES
from kubette.api.names import dns_subdomain
from kubette.kinds.devices.common import STORAGE_VERSION, attribute_name, driver_name, label, pool_name
from kubette.kinds.shared.placement import node_selector
from kubette.registry.columns import AGE, NAME, field_column
from kubette.registry.resource import Resource, Strategy, selectable, spec_of

_MOST_PROPERTIES = 32
_NUMBER, _WORD = "(0|[1-9][0-9]*)", "[0-9a-zA-Z-]+"
_PRE_RELEASE = f"({_NUMBER}|[0-9]*[a-zA-Z-][0-9a-zA-Z-]*)"
_SEMVER = rf"{_NUMBER}(\.{_NUMBER}){{2}}(-{_PRE_RELEASE}(\.{_PRE_RELEASE})*)?(\+{_WORD}(\.{_WORD})*)?"
_WAYS = ("nodeName", "nodeSelector", "allNodes", "perDeviceNodeSelection")

_ATTRIBUTE = fields(
    string=max_length(64),
    version=(max_length(64), must(lambda text: re.fullmatch(_SEMVER, text), "must be a semver.org 2.0.0 version")),
)


def _properties(device: Field) -> None:
    for name, attribute in device["attributes"].entries():
        attribute_name(attribute.holding(name))
        _ATTRIBUTE(attribute)
        if not attribute:
            attribute.missing("exactly one value must be specified")
        elif len(attribute.value) > 1:
            attribute.invalid("exactly one value must be specified")
    for name, capacity in device["capacity"].entries():
        attribute_name(capacity.holding(name))
    if (count := sum(len(device[name].value or ()) for name in ("attributes", "capacity"))) > _MOST_PROPERTIES:
        device.holding(count).invalid(
            f"the total number of attributes and capacities must not exceed {_MOST_PROPERTIES}"
        )


def _one_place(spec: Field) -> None:
    for name in _WAYS:
        if spec[name].value in ("", False):
            spec[name].invalid("must be either unset or set to a value")
    ways = [name for name in _WAYS if spec[name].value not in (None, "", False)]
    rule = "exactly one of `nodeName`, `nodeSelector`, `allNodes`, `perDeviceNodeSelection` is required"
    if not ways:
        spec.missing(rule)
    elif len(ways) > 1:
        spec.holding(", ".join(ways)).invalid(f"{rule}, but multiple fields are set")
    if spec["nodeName"]:
        named(dns_subdomain)(spec["nodeName"])
    if spec["nodeSelector"].is_set and len((terms := spec["nodeSelector"]["nodeSelectorTerms"]).value or ()) != 1:
        terms.invalid("must have exactly one node selector term")


_SPEC = fields(
    _one_place,
    driver=(driver_name, immutable),
    pool=fields(
        name=(pool_name, immutable),
        resourceSliceCount=must(lambda count: count > 0, "must be greater than zero"),
        generation=non_negative,
    ),
    nodeName=immutable,
    nodeSelector=node_selector,
    devices=at_most(128, unique("name"), each(fields(_properties, name=label))),
)

RESOURCE = Resource(
    RESOURCE_SLICES,
    "ResourceSlice",
    Strategy(generation=spec_of, validate=fields(spec=_SPEC), returns_deleted=True),
    namespaced=False,
    storage_version=STORAGE_VERSION,
    columns=(
        NAME,
        field_column("Node", "spec.nodeName"),
        field_column("Driver", "spec.driver"),
        field_column("Pool", "spec.pool.name"),
        AGE,
    ),
    fields={name: selectable(name) for name in ("spec.nodeName", "spec.driver")},
)
