"""The retention policy of claims. It works through owners: the garbage collector deletes a claim with its owner."""

from kubette.api.objects import Object, controller_reference, name_of, uid_of
from kubette.controllers.workloads.stateful_set.identity import pod_name, wanted_ordinals


def _is(reference: Object, kind: str, name: str) -> bool:
    return (reference["kind"], reference["name"]) == (kind, name)


def goes_with_earlier_pod(stateful_set: Object, ordinal: int, owners: list[Object]) -> bool:
    """Whether a claim is about to be collected, so that a new pod has to wait for a fresh one."""
    deletes = stateful_set["spec"]["persistentVolumeClaimRetentionPolicy"]["whenScaled"] == "Delete"
    return deletes and any(_is(owner, "Pod", pod_name(stateful_set, ordinal)) for owner in owners)


def claim_owners(stateful_set: Object, ordinal: int, pod_uid: str, owners: list[Object]) -> list[Object]:
    """What a claim's `owners` should become. `pod_uid` is empty for a pod that is yet to be made."""
    name, policy = pod_name(stateful_set, ordinal), stateful_set["spec"]["persistentVolumeClaimRetentionPolicy"]
    ours = [each for each in owners if _is(each, "Pod", name) or _is(each, "StatefulSet", name_of(stateful_set))]
    others = [each for each in owners if each not in ours]
    if any(each["uid"] not in (pod_uid, uid_of(stateful_set)) for each in ours):
        return owners  # It belongs to an earlier namesake, and goes with that.
    if any(each.get("controller") for each in others):
        return others
    if policy["whenScaled"] == "Delete" and ordinal not in wanted_ordinals(stateful_set):
        wanted = [controller_reference({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name, "uid": pod_uid}})]
    else:
        wanted = [controller_reference(stateful_set)] if policy["whenDeleted"] == "Delete" else []
    return owners if ours == wanted else others + wanted
