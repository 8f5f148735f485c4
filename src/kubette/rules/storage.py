"""What the API, the controllers and the scheduler all have to know of claims, volumes and their classes."""

import hashlib
from collections.abc import Iterable

from kubette.api.objects import Key, Object, annotations_of, controller_of, dig, key_of, name_of, namespace_of, uid_of
from kubette.api.quantity import Quantity, parse_quantity

CLASS_ANNOTATION = "volume.beta.kubernetes.io/storage-class"
IS_DEFAULT_CLASS = "storageclass.kubernetes.io/is-default-class"
_WAS_DEFAULT_CLASS = "storageclass.beta.kubernetes.io/is-default-class"

CLAIM_PROTECTION = "kubernetes.io/pvc-protection"
VOLUME_PROTECTION = "kubernetes.io/pv-protection"
ATTRIBUTES_PROTECTION = "kubernetes.io/vac-protection"

BIND_COMPLETED = "pv.kubernetes.io/bind-completed"
BOUND_BY_CONTROLLER = "pv.kubernetes.io/bound-by-controller"
PROVISIONED_BY = "pv.kubernetes.io/provisioned-by"
PROVISIONER = "volume.kubernetes.io/storage-provisioner"
SELECTED_NODE = "volume.kubernetes.io/selected-node"


def class_of(obj: Object) -> str:
    """The StorageClass of a claim or volume. The annotation is older than the field, and outranks it."""
    return annotations_of(obj).get(CLASS_ANNOTATION, obj["spec"].get("storageClassName", ""))


def states_class(claim: Object) -> bool:
    """An empty class counts: it asks for a volume of no class, where an absent one asks for the default."""
    return CLASS_ANNOTATION in annotations_of(claim) or "storageClassName" in claim["spec"]


def is_default_class(storage_class: Object) -> bool:
    return "true" in map(annotations_of(storage_class).get, (IS_DEFAULT_CLASS, _WAS_DEFAULT_CLASS))


def default_class(classes: Iterable[Object]) -> Object | None:
    """Of several, the newest, and of those the first by name."""
    defaults = sorted(filter(is_default_class, classes), key=name_of)
    return max(defaults, key=lambda each: each["metadata"]["creationTimestamp"], default=None)


def requested_size(claim: Object) -> Quantity:
    return parse_quantity(dig(claim, "spec", "resources", "requests", "storage", default=0))


def granted_size(claim: Object) -> Quantity:
    return parse_quantity(dig(claim, "status", "capacity", "storage", default=0))


def volume_size(volume: Object) -> Quantity:
    return parse_quantity(dig(volume, "spec", "capacity", "storage", default=0))


def phase_of(obj: Object) -> str:
    phase: str = dig(obj, "status", "phase", default="")
    return phase


def claimant(volume: Object) -> Key | None:
    """The claim that a volume is bound to, or kept for."""
    reference = volume["spec"].get("claimRef")
    return None if reference is None else Key(reference.get("namespace", ""), reference.get("name", ""))


def volume_name(claim: Object) -> str:
    name: str = claim["spec"].get("volumeName", "")
    return name


def is_bound(claim: Object) -> bool:
    return bool(volume_name(claim)) and BIND_COMPLETED in annotations_of(claim)


def waits_for_consumer(storage_class: Object | None) -> bool:
    return bool(dig(storage_class, "volumeBindingMode") == "WaitForFirstConsumer")


def claim_for(pod: Object, volume: Object) -> Key | None:
    """The claim behind one of a pod's volumes."""
    if "ephemeral" in volume:
        return Key(namespace_of(pod), f"{name_of(pod)}-{volume['name']}")
    source = volume.get("persistentVolumeClaim")
    return source and Key(namespace_of(pod), source["claimName"])


def claims_of(pod: Object) -> tuple[Key, ...]:
    """Also for `Cache.index`: finds pods by the claims that they mount."""
    return tuple(key for volume in pod["spec"].get("volumes", ()) if (key := claim_for(pod, volume)))


def why_not_owned(claim: Object, pod: Object) -> str:
    """An ephemeral volume may use only the claim that was made for it."""
    if dig(controller_of(claim), "uid") == uid_of(pod):
        return ""
    return f"PVC {key_of(claim)} was not created for pod {key_of(pod)} (pod is not owner)"


def with_annotations(obj: Object, annotations: dict[str, str]) -> Object:
    return obj | {"metadata": obj["metadata"] | {"annotations": {**annotations_of(obj), **annotations}}}


def attachment_name(csi: Object, node_name: str) -> str:
    return "csi-" + hashlib.sha256(f"{csi['volumeHandle']}{csi['driver']}{node_name}".encode()).hexdigest()


def name_on_node(csi: Object) -> str:
    return f"kubernetes.io/csi/{csi['driver']}^{csi['volumeHandle']}"
