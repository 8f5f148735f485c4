"""The spec of a PersistentVolume, which a VolumeAttachment may hold too."""

import posixpath

from kubette.api.checks import Rule, each_value, fields, forbidden, named, one_of, required, when
from kubette.api.fields import Field
from kubette.api.names import dns_label, dns_subdomain
from kubette.api.objects import Object
from kubette.kinds.shared.claim_spec import access_modes, class_name, volume_mode
from kubette.kinds.shared.compute import positive_quantity, round_up
from kubette.kinds.shared.paths import no_backsteps
from kubette.kinds.shared.placement import node_selector
from kubette.kinds.shared.volume_defaults import default_sources
from kubette.kinds.shared.volume_sources import SOURCES, one_source

_CSI_SECRET = fields(name=required(named(dns_subdomain)), namespace=required(named(dns_label)))
_CSI_SECRETS = ("controllerPublish", "controllerExpand", "nodePublish", "nodeExpand")
_OWN_RULES: dict[str, Rule] = {
    "glusterfs": fields(endpointsNamespace=named(dns_label)),
    "iscsi": fields(secretRef=fields(name=required())),
    "cinder": fields(secretRef=fields(namespace=required())),
    "azureFile": fields(secretNamespace=when(lambda field: field.is_set, required())),
    "storageos": fields(secretRef=fields(namespace=required())),
    "local": fields(path=required(no_backsteps)),
    "csi": fields(volumeHandle=required(), **{f"{use}SecretRef": _CSI_SECRET for use in _CSI_SECRETS}),
}
# Of two sources in one volume, the later in this order is the one at fault.
_ORDER = (
    "hostPath gcePersistentDisk awsElasticBlockStore glusterfs flocker nfs rbd quobyte cephfs iscsi cinder fc "
    "flexVolume azureFile vsphereVolume photonPersistentDisk portworxVolume azureDisk scaleIO local storageos csi"
)
VOLUME_SOURCES = {
    kind: fields(*(rules[kind] for rules in (SOURCES, _OWN_RULES) if kind in rules)) for kind in _ORDER.split()
}
_one_source = one_source(VOLUME_SOURCES)


def default_volume_spec(spec: Object) -> None:
    round_up(spec.get("capacity"))
    default_sources(spec)


def _source(spec: Field) -> None:
    first = next((kind for kind in VOLUME_SOURCES if kind in spec.value), None)
    if "flexVolume" in spec.value and first != "flexVolume":
        # Upstream lets this one pass beside an earlier source.
        VOLUME_SOURCES["flexVolume"](spec["flexVolume"])
        spec = spec.holding({name: value for name, value in spec.value.items() if name != "flexVolume"})
    _one_source(spec)
    if first == "local" and not spec["nodeAffinity"].is_set:
        spec["nodeAffinity"].missing("Local volume requires node affinity")


def _only_storage(spec: Field) -> None:
    if list(spec["capacity"].value or ()) != ["storage"]:
        spec["capacity"].unsupported(["storage"])


def _root_is_not_recycled(spec: Field) -> None:
    policy = spec["persistentVolumeReclaimPolicy"]
    if policy.value == "Recycle" and not posixpath.normpath(spec["hostPath"]["path"].value or ".").strip("/"):
        policy.forbidden("may not be 'recycle' for a hostPath mount of '/'")


def _attributes_class(spec: Field) -> None:
    if (name := spec["volumeAttributesClassName"]).is_set:
        required(class_name, detail="an empty string is disallowed")(name)
        if not spec["csi"].is_set:
            spec["csi"].missing("has to be specified when using volumeAttributesClassName")


def _only_inline(value: str) -> Rule:
    detail = f"may only be {value} in the context of inline volumes"
    return when(lambda field: field.value != value, forbidden(detail))


_ANYWHERE = fields(_source, _root_is_not_recycled, _attributes_class, accessModes=required(access_modes))
_NOT_INLINE = forbidden("may not be specified in the context of inline volumes")

volume_spec = fields(
    _ANYWHERE,
    _only_storage,
    capacity=required(each_value(positive_quantity)),
    persistentVolumeReclaimPolicy=one_of("Delete", "Recycle", "Retain"),
    nodeAffinity=fields(required=required(node_selector, detail="must specify required node constraints")),
    storageClassName=class_name,
    volumeMode=volume_mode,
)
inline_volume_spec = fields(
    _ANYWHERE,
    csi=required(detail="has to be specified in the context of inline volumes"),
    persistentVolumeReclaimPolicy=_only_inline("Retain"),
    volumeMode=_only_inline("Filesystem"),
    **dict.fromkeys(("claimRef", "capacity", "nodeAffinity", "storageClassName"), _NOT_INLINE),
)
