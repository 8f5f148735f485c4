"""The defaults of volume sources, in a pod's volumes and in a PersistentVolume."""

from kubette.api.objects import Object, dig
from kubette.kinds.shared.compute import round_up

_FILE_MODE = {"defaultMode": 0o644}
_SOURCES: dict[str, Object] = {
    "hostPath": {"type": ""},
    "secret": _FILE_MODE,
    "configMap": _FILE_MODE,
    "downwardAPI": _FILE_MODE,
    "projected": _FILE_MODE,
    "iscsi": {"iscsiInterface": "default"},
    "rbd": {"pool": "rbd", "user": "admin", "keyring": "/etc/ceph/keyring"},
    "azureDisk": {"cachingMode": "ReadWrite", "fsType": "ext4", "readOnly": False, "kind": "Shared"},
    "scaleIO": {"storageMode": "ThinProvisioned", "fsType": "xfs"},
}


def default_sources(holder: Object) -> None:
    """`holder` is a pod's volume or a PersistentVolume's spec."""
    for kind in holder.keys() & _SOURCES.keys():
        holder[kind] = _SOURCES[kind] | holder[kind]


def default_claim_spec(spec: Object) -> None:
    spec.setdefault("volumeMode", "Filesystem")
    round_up(dig(spec, "resources", "limits"), dig(spec, "resources", "requests"))


def default_field_reference(holder: Object) -> None:
    if "fieldRef" in holder:
        holder["fieldRef"].setdefault("apiVersion", "v1")


def default_volume(volume: Object) -> None:
    if volume.keys() <= {"name"}:
        volume["emptyDir"] = {}
    default_sources(volume)
    for source in (volume, *dig(volume, "projected", "sources", default=())):
        for item in dig(source, "downwardAPI", "items", default=()):
            default_field_reference(item)
        if "serviceAccountToken" in source:
            source["serviceAccountToken"].setdefault("expirationSeconds", 3600)
        if "podCertificate" in source:
            source["podCertificate"].setdefault("maxExpirationSeconds", 86400)
    if claim := dig(volume, "ephemeral", "volumeClaimTemplate"):
        default_claim_spec(claim["spec"])
