"""The spec of a PersistentVolumeClaim, which ephemeral volumes and StatefulSets hold too."""

from kubette.api.checks import fields, label_selector, named, one_of, required, unless_empty
from kubette.api.fields import Field
from kubette.api.names import dns_label, dns_subdomain
from kubette.api.objects import dig
from kubette.kinds.shared.compute import positive_quantity

_ACCESS_MODES = ("ReadOnlyMany", "ReadWriteMany", "ReadWriteOnce", "ReadWriteOncePod")

volume_mode = one_of("Block", "Filesystem")
class_name = unless_empty(named(dns_subdomain))


def access_modes(modes: Field) -> None:
    for mode in modes.value:
        one_of(*_ACCESS_MODES)(modes.holding(mode))
    if "ReadWriteOncePod" in modes.value and len(set(modes.value) & set(_ACCESS_MODES)) > 1:
        modes.forbidden("may not use ReadWriteOncePod with other access modes")


def _core_source_is_a_claim(source: Field) -> None:
    if not source["apiGroup"] and source["kind"].value != "PersistentVolumeClaim":
        source.holding(source["kind"].value).invalid(
            "must be 'PersistentVolumeClaim' when referencing the default apiGroup"
        )


_DATA_SOURCE = fields(
    _core_source_is_a_claim,
    name=required(),
    kind=required(),
    namespace=unless_empty(named(dns_label)),
)


def _asks_for_storage(spec: Field) -> None:
    storage = Field(
        dig(spec.value, "resources", "requests", "storage"), None, spec.findings, spec["resources"], ["storage"]
    )
    required(positive_quantity)(storage)


def _data_sources_agree(spec: Field) -> None:
    source, reference = spec["dataSource"].value, spec["dataSourceRef"].value
    if not source or not reference:
        return
    place = spec.holding(spec["dataSource"].path)
    if reference.get("namespace"):
        place.invalid("may not be specified when dataSourceRef.namespace is specified")
    elif any(source.get(name) != reference.get(name) for name in ("apiGroup", "kind", "name")):
        place.invalid("must match dataSourceRef")


claim_spec_of_any_group = fields(
    _asks_for_storage,
    _data_sources_agree,
    accessModes=required(access_modes, detail="at least 1 access mode is required"),
    selector=label_selector,
    storageClassName=class_name,
    volumeMode=volume_mode,
    dataSource=_DATA_SOURCE,
    dataSourceRef=_DATA_SOURCE,
    volumeAttributesClassName=class_name,
)
_GROUP = fields(apiGroup=unless_empty(named(dns_subdomain)))
claim_spec = fields(claim_spec_of_any_group, dataSource=_GROUP, dataSourceRef=_GROUP)
