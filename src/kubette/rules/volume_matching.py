"""Which volume suits a claim. The binder and the scheduler must agree on it."""

from collections.abc import Iterable, Mapping

from kubette.api.objects import Key, Object, dig, is_terminating, key_of, labels_of, name_of, reference_to, uid_of
from kubette.api.selectors import Selector
from kubette.rules.affinity import node_selector_test
from kubette.rules.storage import (
    BOUND_BY_CONTROLLER,
    claimant,
    class_of,
    phase_of,
    requested_size,
    volume_size,
    with_annotations,
)


def by_claimant(volume: Object) -> tuple[Key, ...]:
    """For `Cache.index`: finds volumes by the claim that they are bound to, or kept for."""
    return (key,) if (key := claimant(volume)) else ()


def free_by_class(volume: Object) -> tuple[str, ...]:
    """For `Cache.index`: finds the volumes that any claim of a class may take."""
    free = "claimRef" not in volume["spec"] and phase_of(volume) == "Available" and not is_terminating(volume)
    return (class_of(volume),) if free else ()


def is_kept_for(volume: Object, claim: Object) -> bool:
    return claimant(volume) == key_of(claim) and volume["spec"]["claimRef"].get("uid") in (None, uid_of(claim))


def mismatch(volume: Object, claim: Object, *, any_class: bool = False) -> str:
    """Why the volume cannot serve the claim. Empty if it can."""
    offered, wanted, attributes = volume["spec"], claim["spec"], "volumeAttributesClassName"
    if is_terminating(volume):
        return f'the volume is marked for deletion "{name_of(volume)}"'
    if volume_size(volume) < requested_size(claim):
        return "requested PV is too small"
    if not any_class and class_of(volume) != class_of(claim):
        return "storageClassName does not match"
    if offered.get(attributes, "") != wanted.get(attributes, ""):
        return "volumeAttributesClassName does not match"
    if offered["volumeMode"] != wanted["volumeMode"]:
        return "incompatible volumeMode"
    if not set(wanted["accessModes"]) <= set(offered["accessModes"]):
        return "incompatible accessMode"
    return ""


def kept_volume(claim: Object, volumes: Iterable[Object]) -> Object | None:
    """One that names the claim. It is taken whatever its class and labels."""
    return next((v for v in volumes if is_kept_for(v, claim) and not mismatch(v, claim, any_class=True)), None)


def suitable_volumes(claim: Object, free: Iterable[Object]) -> list[Object]:
    """The best first: that with the fewest access modes to spare, then the smallest."""
    selector = Selector.of(claim["spec"].get("selector", {}))
    suitable = [volume for volume in free if selector.matches(labels_of(volume)) and not mismatch(volume, claim)]
    return sorted(suitable, key=lambda volume: (len(set(volume["spec"]["accessModes"])), volume_size(volume)))


def is_reachable(volume: Object, node_name: str, node_labels: Mapping[str, str]) -> bool:
    return node_selector_test(dig(volume, "spec", "nodeAffinity", "required"))(node_name, node_labels)


def bound_to(volume: Object, claim: Object) -> Object:
    """The volume as it is once the claim has it."""
    if not is_kept_for(volume, claim):
        volume = with_annotations(volume, {BOUND_BY_CONTROLLER: "yes"})
    elif "uid" in volume["spec"]["claimRef"]:
        return volume
    return volume | {"spec": volume["spec"] | {"claimRef": reference_to(claim)}}
