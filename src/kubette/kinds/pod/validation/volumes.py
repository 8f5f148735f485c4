"""A pod's volumes."""

from collections.abc import Iterator

from kubette.api.checks import (
    Rule,
    always,
    annotation_set,
    between,
    each,
    fields,
    label_selector,
    label_set,
    must,
    named,
    one_of,
    remembered,
    required,
)
from kubette.api.fields import Field, quote
from kubette.api.names import dns_label, dns_subdomain
from kubette.api.objects import Object, dig
from kubette.api.quantity import parse_quantity
from kubette.kinds.pod.validation.environment import resource_reference, volume_field_reference
from kubette.kinds.pod.validation.walk import chosen
from kubette.kinds.shared.claim_spec import claim_spec
from kubette.kinds.shared.paths import descending_path, projected_path
from kubette.kinds.shared.volume_sources import SOURCES, one_source

pull_policy = one_of("Always", "IfNotPresent", "Never")

_mode = must(lambda mode: 0 <= mode <= 0o777, "must be a number between 0 and 0777 (octal), both inclusive")
_keys_to_paths = each(fields(key=required(), path=required(projected_path), mode=_mode))
_signer_name = must(
    lambda name: name.count("/") == 1 and "." in name.partition("/")[0] and not dns_subdomain(name.replace("/", ".")),
    "must be a fully qualified domain and path of the form 'example.com/signer-name'",
)
_CERTIFICATE_FILES = ("credentialBundlePath", "keyPath", "certificateChainPath")


def _size_limit(limit: Field) -> None:
    if parse_quantity(limit.value).nanos < 0:
        limit.forbidden("SizeLimit field must be a valid resource quantity")


def _one_reference(file: Field) -> None:
    if file["fieldRef"].is_set:
        volume_field_reference(file["fieldRef"])
        if file["resourceFieldRef"].is_set:
            file.holding("resource").invalid("fieldRef and resourceFieldRef can not be specified simultaneously")
    elif file["resourceFieldRef"].is_set:
        resource_reference(file["resourceFieldRef"], in_volume=True)
    else:
        file.missing("one of fieldRef and resourceFieldRef is required")


_DOWNWARD_FILE = fields(_one_reference, path=required(projected_path), mode=_mode)


def _downward_files(source: Field) -> None:
    for file in source["items"].value or ():
        _DOWNWARD_FILE(source.holding(file))


def _trust_bundle_choice(bundle: Field) -> None:
    name, signer, selector = bundle["name"], bundle["signerName"], bundle["labelSelector"]
    if name.is_set and signer.is_set:
        bundle.invalid("only one of name and signerName may be used")
    elif name.is_set:
        if not name:
            name.missing()
        # A bundle of a signer is named as in `example.com:signer:name`.
        named(dns_subdomain)(name.holding(name.value.rpartition(":")[2]))
        if selector.is_set:
            selector.invalid("labelSelector must be unset if name is specified")
    elif signer.is_set:
        required(_signer_name)(signer)
        label_selector(selector)
    else:
        bundle.missing("either name or signerName must be specified")


def _names_a_file(certificate: Field) -> None:
    if not any(certificate[name] for name in _CERTIFICATE_FILES):
        certificate.missing("specify at least one of credentialBundlePath, keyPath, and certificateChainPath")


_PROJECTED_OBJECT = fields(name=required(), items=_keys_to_paths)
_PROJECTIONS: dict[str, Rule] = {
    "secret": _PROJECTED_OBJECT,
    "configMap": _PROJECTED_OBJECT,
    "downwardAPI": _downward_files,
    "serviceAccountToken": fields(
        expirationSeconds=(
            must(lambda seconds: seconds >= 600, "may not specify a duration less than 10 minutes"),
            must(lambda seconds: seconds <= 2**32, "may not specify a duration larger than 2^32 seconds"),
        )
    ),
    "clusterTrustBundle": fields(_trust_bundle_choice, path=required(projected_path)),
    "podCertificate": fields(
        _names_a_file,
        signerName=required(_signer_name),
        keyType=always(one_of("RSA3072", "RSA4096", "ECDSAP256", "ECDSAP384", "ECDSAP521", "ED25519")),
        maxExpirationSeconds=between(3600, 91 * 86400),
        **dict.fromkeys(_CERTIFICATE_FILES, projected_path),
    ),
}


def files_of(kind: str, source: Object) -> Iterator[str]:
    """The paths that one source of files writes to."""
    if kind == "podCertificate":
        return (source[name] for name in _CERTIFICATE_FILES if name in source)
    return (item["path"] for item in source.get("items", [source]) if item.get("path"))


def _projections(projected: Field) -> None:
    taken = set()
    for source in projected["sources"]:
        if chosen(source, _PROJECTIONS) > 1:
            source.forbidden("may not specify more than 1 volume type per source")
        for kind, projection in source.value.items():
            if kind == "serviceAccountToken":
                required(projected_path)(projected.holding(projection)["path"])
                continue
            for path in files_of(kind, projection):
                if path in taken:
                    projected.holding(projection.get("name", path)).invalid("conflicting duplicate paths")
                taken.add(path)


def _csi_secret(source: Field) -> None:
    if (secret := source["nodePublishSecretRef"]).is_set:
        if secret["name"]:
            named(dns_subdomain)(source["name"].holding(secret["name"].value))
        else:
            secret["name"].missing()


def _only_labels_and_annotations(meta: Field) -> None:
    for name, value in meta.value.items():
        if value and name not in ("labels", "annotations"):
            meta[name].forbidden("cannot be set")


_CLAIM_TEMPLATE = fields(
    metadata=fields(_only_labels_and_annotations, labels=label_set, annotations=annotation_set), spec=claim_spec
)
_SOURCES = dict(SOURCES) | {
    "emptyDir": fields(sizeLimit=_size_limit),
    "gitRepo": fields(repository=required(), directory=descending_path),
    "secret": fields(secretName=required(), defaultMode=_mode, items=_keys_to_paths),
    "persistentVolumeClaim": fields(claimName=required()),
    "downwardAPI": fields(_downward_files, defaultMode=_mode),
    "configMap": fields(name=required(), defaultMode=_mode, items=_keys_to_paths),
    "projected": remembered(fields(_projections, defaultMode=_mode)),
    "csi": fields(SOURCES["csi"], _csi_secret),
    "ephemeral": fields(volumeClaimTemplate=required(_CLAIM_TEMPLATE)),
    "image": fields(pullPolicy=pull_policy),
}
# Of two sources in one volume, the later in this order is the one at fault.
_ORDER = (
    "emptyDir hostPath gitRepo gcePersistentDisk awsElasticBlockStore secret nfs iscsi glusterfs flocker "
    "persistentVolumeClaim rbd cinder cephfs quobyte downwardAPI fc flexVolume configMap azureFile vsphereVolume "
    "photonPersistentDisk portworxVolume azureDisk storageos projected scaleIO csi ephemeral image"
)


def _iscsi_interface_name(volume: Field) -> None:
    iscsi = volume.value.get("iscsi", {})
    if "initiatorName" in iscsi and len(f"{volume['name'].value}:{iscsi['targetPortal']}") > 64:
        volume["name"].invalid(
            "Total length of <volume name>:<iscsi.targetPortal> must be under 64 characters "
            "if iscsi.initiatorName is specified."
        )


_VOLUME = fields(
    one_source({name: _SOURCES[name] for name in _ORDER.split()}),
    _iscsi_interface_name,
    name=required(named(dns_label)),
)


def check_volumes(volumes: Field, pod_name: str | None) -> dict[str, Object]:
    """Returns the valid ones by name, as only those can be mounted. A template has no `pod_name`."""
    errors, valid = volumes.findings.errors, {}
    claims = {f"{pod_name}-{v['name']}" for v in volumes.value or () if pod_name and v["name"] and "ephemeral" in v}
    for volume in volumes:
        before, name = len(errors), volume["name"]
        _VOLUME(volume)
        if "ephemeral" in volume.value and (claim := f"{pod_name}-{name.value}") in claims:
            for problem in dns_subdomain(claim):
                name.invalid(f"PVC name {quote(claim)}: {problem}")
        if pod_name is not None and "image" in volume.value:
            required()(volume["image"]["reference"])
        if name.value in valid:
            name.duplicate()
        if len(errors) == before:
            valid[name.value] = volume.value
        if dig(volume.value, "persistentVolumeClaim", "claimName") in claims:
            volume["persistentVolumeClaim"]["claimName"].invalid(
                "must not reference a PVC that gets created for an ephemeral volume"
            )
    return valid
