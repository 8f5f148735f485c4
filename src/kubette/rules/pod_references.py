"""The objects that a pod or a volume needs in order to run."""

from collections.abc import Iterator

from kubette.api.ids import (
    CONFIG_MAPS,
    PERSISTENT_VOLUME_CLAIMS,
    RESOURCE_CLAIMS,
    SECRETS,
    SERVICE_ACCOUNTS,
    ResourceId,
)
from kubette.api.objects import Key, Object, dig, name_of

MIRROR_ANNOTATION = "kubernetes.io/config.mirror"
_SECRETS_OF_NODES = ("secretRef", "nodePublishSecretRef", "nodeStageSecretRef", "nodeExpandSecretRef")


def pod_references(pod: Object) -> list[tuple[ResourceId, str]]:
    """Resources and names, all in the pod's namespace."""
    return [(resource, name) for resource, name in _mentions(pod) if name]


def volume_secrets(volume: Object) -> Iterator[Key]:
    """The Secrets that a node needs to mount a PersistentVolume."""
    claimed_in = dig(volume, "spec", "claimRef", "namespace", default="")
    for source in volume["spec"].values():
        if name := dig(source, "secretName"):
            yield Key(source.get("secretNamespace") or claimed_in, name)
        for field in _SECRETS_OF_NODES:
            if name := dig(source, field, "name"):
                yield Key(source[field].get("namespace") or claimed_in, name)


def _mentions(pod: Object) -> Iterator[tuple[ResourceId, str | None]]:
    spec = pod["spec"]
    yield SERVICE_ACCOUNTS, spec.get("serviceAccountName")
    for secret in spec.get("imagePullSecrets", ()):
        yield SECRETS, secret.get("name")
    for kind in ("initContainers", "containers", "ephemeralContainers"):
        for container in spec.get(kind) or ():
            for source in container.get("envFrom", ()):
                yield SECRETS, dig(source, "secretRef", "name")
                yield CONFIG_MAPS, dig(source, "configMapRef", "name")
            for variable in container.get("env", ()):
                yield SECRETS, dig(variable, "valueFrom", "secretKeyRef", "name")
                yield CONFIG_MAPS, dig(variable, "valueFrom", "configMapKeyRef", "name")
    for volume in spec.get("volumes", ()):
        yield from _in_volume(pod, volume)
    for claim in (*spec.get("resourceClaims", ()), *dig(pod, "status", "resourceClaimStatuses", default=())):
        yield RESOURCE_CLAIMS, claim.get("resourceClaimName")
    yield RESOURCE_CLAIMS, dig(pod, "status", "extendedResourceClaimStatus", "resourceClaimName")


def _in_volume(pod: Object, volume: Object) -> Iterator[tuple[ResourceId, str | None]]:
    yield CONFIG_MAPS, dig(volume, "configMap", "name")
    yield PERSISTENT_VOLUME_CLAIMS, dig(volume, "persistentVolumeClaim", "claimName")
    if "ephemeral" in volume:
        yield PERSISTENT_VOLUME_CLAIMS, f"{name_of(pod)}-{volume['name']}"
    for source in dig(volume, "projected", "sources", default=()):
        yield SECRETS, dig(source, "secret", "name")
        yield CONFIG_MAPS, dig(source, "configMap", "name")
    for source in volume.values():
        if isinstance(source, dict):
            yield SECRETS, source.get("secretName")
            yield SECRETS, dig(source, "secretRef", "name") or dig(source, "nodePublishSecretRef", "name")
