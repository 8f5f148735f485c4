"""PersistentVolume."""

from collections.abc import Iterator

from kubette.api.checks import fields, immutable
from kubette.api.fields import Field
from kubette.api.ids import PERSISTENT_VOLUMES
from kubette.api.objects import Object, clone, dig, name_of, put
from kubette.api.timestamps import format_time
from kubette.kinds.shared.advice import OLD_VOLUMES, old_node_label
from kubette.kinds.storage import columns
from kubette.kinds.storage.claim import CLASS_ADVICE
from kubette.kinds.storage.volume_spec import VOLUME_SOURCES, default_volume_spec, volume_spec
from kubette.registry.columns import AGE, NAME, column, field_column
from kubette.registry.resource import Part, Resource, Strategy, Write
from kubette.rules.storage import CLASS_ANNOTATION, claimant, phase_of, volume_size

_MOUNT_OPTIONS = "volume.beta.kubernetes.io/mount-options"
_WITHOUT_MOUNT_OPTIONS = {"hostPath", "flocker", "fc", "flexVolume", "portworxVolume", "scaleIO", "local", "storageos"}
_OLD_ANNOTATIONS = {
    CLASS_ANNOTATION: CLASS_ADVICE,
    _MOUNT_OPTIONS: 'deprecated since v1.31; use "mountOptions" attribute instead',
}
_OLD_SOURCES = ("cephfs", "photonPersistentDisk", "scaleIO", "storageos", "glusterfs", "rbd")
_RENAMED_LABELS = {
    "failure-domain.beta.kubernetes.io/zone": "topology.kubernetes.io/zone",
    "failure-domain.beta.kubernetes.io/region": "topology.kubernetes.io/region",
    "beta.kubernetes.io/instance-type": "node.kubernetes.io/instance-type",
    "beta.kubernetes.io/arch": "kubernetes.io/arch",
    "beta.kubernetes.io/os": "kubernetes.io/os",
}
_CHANGED_AT = "lastPhaseTransitionTime"


def _default(volume: Object) -> None:
    spec = volume["spec"]
    volume["status"].setdefault("phase", "Pending")
    spec.setdefault("persistentVolumeReclaimPolicy", "Retain")
    spec.setdefault("volumeMode", "Filesystem")
    default_volume_spec(spec)


def _prepare(write: Write) -> None:
    if write.old is None:
        write.obj["status"] = {"phase": "Pending", _CHANGED_AT: format_time(write.now)}


def _prepare_status(write: Write) -> None:
    assert write.old is not None
    status, before = write.obj["status"], dig(write.old, "status", _CHANGED_AT)
    if status.get(_CHANGED_AT) in (None, before):
        put(status, _CHANGED_AT, before if phase_of(write.obj) == phase_of(write.old) else format_time(write.now))


def _mount_options(volume: Field) -> None:
    annotation = volume["metadata"]["annotations"][_MOUNT_OPTIONS]
    if annotation.is_set and volume["spec"].value.keys() & VOLUME_SOURCES.keys() <= {*_WITHOUT_MOUNT_OPTIONS, "csi"}:
        annotation.forbidden("may not specify mount options for this volume type")


def _iscsi_interface_name(volume: Field) -> None:
    iscsi = volume["spec"]["iscsi"]
    portal = iscsi["targetPortal"].value
    if portal and iscsi["initiatorName"].is_set and len(f"{name_of(volume.value)}:{portal}") > 64:
        iscsi["targetportal"].holding(portal).invalid(
            "Total length of <volume name>:<iscsi.targetPortal> must be under 64 characters "
            "if iscsi.initiatorName is specified."
        )


def _source_of(spec: Object, old: Object) -> Object:
    """What an update of `old` may not change. A secret for expansion may be added."""
    source = {kind: clone(spec[kind]) for kind in VOLUME_SOURCES if kind in spec}
    if dig(old, "csi", "controllerExpandSecretRef") is None:
        source.get("csi", {}).pop("controllerExpandSecretRef", None)
    return source


def _expressions(affinity: Object | None) -> list[Object]:
    terms = dig(affinity, "required", "nodeSelectorTerms", default=())
    return [each for term in terms for side in ("matchExpressions", "matchFields") for each in term.get(side, ())]


def _affinity_stays(affinity: Field) -> None:
    """Once set, it may only move from beta labels to their successors."""
    allowed = clone(affinity.old)
    for old, new in zip(_expressions(allowed), _expressions(affinity.value), strict=False):
        if _RENAMED_LABELS.get(old["key"], "") == new["key"]:
            old["key"] = new["key"]
    if allowed is not None and affinity.value != allowed:
        affinity.invalid("field is immutable, except for updating from beta label to GA")


def _changes(volume: Field) -> None:
    if not volume.updating:
        return
    spec = volume["spec"]
    if _source_of(spec.value, spec.old) != _source_of(spec.old, spec.old):
        spec["persistentvolumesource"].forbidden("spec.persistentvolumesource is immutable after creation")
    # Upstream leaves "spec" out of these paths.
    at_top = volume.holding(spec.value, spec.old)
    immutable(at_top["volumeMode"])
    _affinity_stays(at_top["nodeAffinity"])
    if (attributes := spec["volumeAttributesClassName"]).changed and not attributes.is_set:
        attributes.forbidden("update from non-nil value to nil is forbidden")


def _warn(write: Write) -> Iterator[str]:
    volume = Field.root(write.obj)
    spec, annotations = volume["spec"], volume["metadata"]["annotations"]
    yield from (
        f"{each.path}: {_OLD_ANNOTATIONS[key]}" for key, each in annotations.entries() if key in _OLD_ANNOTATIONS
    )
    if (policy := spec["persistentVolumeReclaimPolicy"]).value == "Recycle":
        yield f"{policy.path}: The Recycle reclaim policy is deprecated. Use dynamic provisioning instead."
    for term in spec["nodeAffinity"]["required"]["nodeSelectorTerms"]:
        for expression in term["matchExpressions"]:
            yield from old_node_label(expression["key"])
    yield from (f"{spec[kind].path}: {OLD_VOLUMES[kind]}" for kind in _OLD_SOURCES if kind in spec.value)


RESOURCE = Resource(
    PERSISTENT_VOLUMES,
    "PersistentVolume",
    Strategy(
        default=_default,
        prepare=_prepare,
        validate=fields(_mount_options, _iscsi_interface_name, _changes, spec=volume_spec),
        warn=_warn,
        returns_deleted=True,
    ),
    namespaced=False,
    short_names=("pv",),
    subresources=(Part("status", prepare=_prepare_status),),
    columns=(
        NAME,
        column("Capacity", lambda volume: str(volume_size(volume))),
        column("Access Modes", lambda volume: columns.short_modes(volume["spec"])),
        field_column("Reclaim Policy", "spec.persistentVolumeReclaimPolicy"),
        columns.STATUS,
        column("Claim", lambda volume: "/".join(claimant(volume) or ())),
        columns.STORAGE_CLASS,
        columns.ATTRIBUTES_CLASS,
        field_column("Reason", "status.reason"),
        AGE,
        columns.VOLUME_MODE,
    ),
)
