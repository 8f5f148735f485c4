"""PersistentVolumeClaim."""

from collections.abc import Iterator

from kubette.api.checks import each_value, fields, immutable, named, one_of
from kubette.api.fields import Field
from kubette.api.ids import PERSISTENT_VOLUME_CLAIMS
from kubette.api.names import qualified_name
from kubette.api.objects import Object, annotations_of, clone, dig
from kubette.api.quantity import parse_quantity
from kubette.kinds.shared.advice import fractional_bytes
from kubette.kinds.shared.claim_spec import claim_spec, claim_spec_of_any_group
from kubette.kinds.shared.compute import non_negative_quantity, round_up
from kubette.kinds.shared.volume_defaults import default_claim_spec
from kubette.kinds.storage import columns
from kubette.registry.columns import AGE, NAME, column, field_column
from kubette.registry.resource import Part, Resource, Strategy, Write
from kubette.rules.resources import is_native
from kubette.rules.storage import CLASS_ANNOTATION, granted_size, phase_of, requested_size

CLASS_ADVICE = 'deprecated since v1.8; use "storageClassName" attribute instead'

_CLASSIC_SOURCES = (("", "PersistentVolumeClaim"), ("snapshot.storage.k8s.io", "VolumeSnapshot"))
_resize_status = one_of(
    "ControllerResizeInProgress",
    "ControllerResizeInfeasible",
    "NodeResizePending",
    "NodeResizeInProgress",
    "NodeResizeInfeasible",
)


def _default(claim: Object) -> None:
    status = claim["status"]
    status.setdefault("phase", "Pending")
    round_up(status.get("capacity"), status.get("allocatedResources"))
    default_claim_spec(claim["spec"])


def _prepare(write: Write) -> None:
    """Keeps `dataSource` and its successor `dataSourceRef` in step."""
    spec, old = write.obj["spec"], dig(write.old, "spec", default={})
    abroad = dig(spec, "dataSourceRef", "namespace")
    if abroad and "CrossNamespaceVolumeDataSource" not in write.gates and "dataSourceRef" not in old:
        del spec["dataSourceRef"]
    source, reference = spec.get("dataSource"), spec.get("dataSourceRef")
    if source and not reference:
        in_use = "dataSource" in old or "dataSourceRef" in old
        if in_use or (source.get("apiGroup") or "", source["kind"]) in _CLASSIC_SOURCES:
            spec["dataSourceRef"] = dict(source)
        else:
            del spec["dataSource"]
    elif reference and not source and not abroad:
        spec["dataSource"] = {name: value for name, value in reference.items() if name != "namespace"}


def _spec(spec: Field) -> None:
    """The API group of a stored claim's data source is not checked again."""
    stored = any(spec[name]["apiGroup"].old is not None for name in ("dataSource", "dataSourceRef"))
    (claim_spec_of_any_group if stored else claim_spec)(spec)


def _fixed_part(claim: Object, old: Object) -> Object:
    """The spec of `claim`, without what an update of `old` may change."""
    spec: Object = clone(claim["spec"])
    if "volumeName" not in old["spec"]:
        spec.pop("volumeName", None)
    annotated = annotations_of(old).get(CLASS_ANNOTATION)
    if "storageClassName" not in old["spec"] and annotated in (None, spec.get("storageClassName")):
        spec.pop("storageClassName", None)
    for amounts in spec["resources"].values():
        amounts.update({name: parse_quantity(amount) for name, amount in amounts.items()})
    if phase_of(old) == "Bound":
        spec.pop("volumeAttributesClassName", None)
        spec["resources"].get("requests", {}).pop("storage", None)
    return spec


def _class_annotation_stays(claim: Field) -> None:
    """It may go only as the field takes its place."""
    annotation, name = claim["metadata"]["annotations"][CLASS_ANNOTATION], claim["spec"]["storageClassName"]
    replaced = name.old is None and name.value == annotation.old and not annotation.is_set
    if (annotation.value or "") != (annotation.old or "") and not replaced:
        annotation.invalid("field is immutable")


def _size_does_not_shrink(claim: Field) -> None:
    size, place = requested_size(claim.value), claim["spec"]["resources"]["requests"]["storage"]
    if size >= requested_size(claim.old):
        return
    if "RecoverVolumeExpansionFailure" not in claim.findings.gates:
        place.forbidden("field can not be less than previous value")
    elif size <= granted_size(claim.old):
        place.forbidden("field can not be less than status.capacity")


def _changes(claim: Field) -> None:
    if not claim.updating:
        return
    spec = claim["spec"]
    _class_annotation_stays(claim)
    if _fixed_part(claim.value, claim.old) != _fixed_part(claim.old, claim.old):
        spec.forbidden(
            "spec is immutable after creation except resources.requests and volumeAttributesClassName for bound claims"
        )
    _size_does_not_shrink(claim)
    immutable(claim.holding(spec.value, spec.old)["volumeMode"])
    attributes = spec["volumeAttributesClassName"]
    if attributes.changed and not attributes and claim["status"]["currentVolumeAttributesClassName"].old is not None:
        attributes.forbidden(
            f"update to {'empty string' if attributes.is_set else 'nil'} is forbidden "
            "when status.currentVolumeAttributesClassName is not nil"
        )


def _is_resource_key(place: Field) -> bool:
    if qualified_name(place.value):
        named(qualified_name)(place)
    elif is_native(place.value) and place.value != "storage":
        place.unsupported(["storage"])
    else:
        return True
    return False


def _allocated(amounts: Field) -> None:
    for name, amount in amounts.entries():
        if _is_resource_key(amounts.holding(name)):
            non_negative_quantity(amount)


def _resize_statuses(statuses: Field) -> None:
    for name, state in statuses.value.items():
        _is_resource_key(statuses.holding(name))
        _resize_status(statuses.holding(state))


_STATUS = fields(
    capacity=each_value(non_negative_quantity),
    allocatedResources=_allocated,
    allocatedResourceStatuses=_resize_statuses,
)


def _warn(write: Write) -> Iterator[str]:
    if CLASS_ANNOTATION in annotations_of(write.obj):
        yield f"metadata.annotations[{CLASS_ANNOTATION}]: {CLASS_ADVICE}"
    yield from fractional_bytes(Field.root(write.obj)["spec"]["resources"], "storage")


RESOURCE = Resource(
    PERSISTENT_VOLUME_CLAIMS,
    "PersistentVolumeClaim",
    Strategy(
        default=_default,
        prepare=_prepare,
        validate=fields(_changes, spec=_spec),
        warn=_warn,
        returns_deleted=True,
    ),
    short_names=("pvc",),
    subresources=(Part("status", validate=fields(status=_STATUS)),),
    columns=(
        NAME,
        columns.STATUS,
        field_column("Volume", "spec.volumeName"),
        column("Capacity", lambda claim: str(granted_size(claim)) if "volumeName" in claim["spec"] else ""),
        column("Access Modes", lambda claim: columns.short_modes(claim["status"]) * ("volumeName" in claim["spec"])),
        columns.STORAGE_CLASS,
        columns.ATTRIBUTES_CLASS,
        AGE,
        columns.VOLUME_MODE,
    ),
)
