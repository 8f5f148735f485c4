"""How many pods each of a Deployment's ReplicaSets should have next. Lists of ReplicaSets have the oldest first."""

from collections.abc import Sequence
from typing import TypeAlias

from kubette.api.objects import Object, name_of
from kubette.controllers.workloads.deployment.history import DESIRED_REPLICAS, MAX_REPLICAS, annotated_number
from kubette.controllers.workloads.templates import scaled

Sizes: TypeAlias = dict[str, int]
"""By the name of the ReplicaSet. One that is left out stays as it is."""


def size(workload: Object) -> int:
    replicas: int = workload["spec"]["replicas"]
    return replicas


def _available(replica_set: Object) -> int:
    # Just after scaling down, the status still counts pods that are about to go.
    available: int = replica_set["status"].get("availableReplicas", 0)
    return min(available, size(replica_set))


def is_rolling(deployment: Object) -> bool:
    return bool(deployment["spec"]["strategy"]["type"] == "RollingUpdate")


def max_surge(deployment: Object) -> int:
    if not is_rolling(deployment):
        return 0
    return scaled(deployment["spec"]["strategy"]["rollingUpdate"]["maxSurge"], size(deployment), round_up=True)


def min_available(deployment: Object) -> int:
    if not is_rolling(deployment):
        return size(deployment)
    allowed = deployment["spec"]["strategy"]["rollingUpdate"]["maxUnavailable"]
    # Rounding may leave no room in either direction, and then one pod has to go first.
    unavailable = scaled(allowed, size(deployment), round_up=False) or int(not max_surge(deployment))
    return max(size(deployment) - unavailable, 0)


def size_annotations(deployment: Object) -> Object:
    """They record what a ReplicaSet was sized for, by which a later change of scale is told from a rollout."""
    return {DESIRED_REPLICAS: str(size(deployment)), MAX_REPLICAS: str(size(deployment) + max_surge(deployment))}


def was_rescaled(deployment: Object, sets: Sequence[Object]) -> bool:
    return any(annotated_number(each, DESIRED_REPLICAS) not in (None, size(deployment)) for each in sets if size(each))


def grown(deployment: Object, current: int, old: Sequence[Object]) -> int:
    """The next size of the current ReplicaSet."""
    if not is_rolling(deployment):
        return size(deployment)
    room = size(deployment) + max_surge(deployment) - sum(map(size, old))
    return min(max(room, current), size(deployment))


def rolling_step(deployment: Object, new: Object, old: Sequence[Object]) -> Sizes:
    """Add new pods as far as the surge allows. Failing that, remove old ones as far as availability allows."""
    if (target := grown(deployment, size(new), old)) != size(new):
        return {name_of(new): target}
    removable = sum(map(size, old)) + _available(new) - min_available(deployment)
    sizes = {name_of(each): size(each) for each in old}
    # Unavailable pods go first, as that costs nothing. They would otherwise block a rollout that is meant to fix them.
    for floor in (_available, lambda _: 0):
        for each in old:
            cut = max(min(removable, sizes[name_of(each)] - floor(each)), 0)
            sizes[name_of(each)] -= cut
            removable -= cut
    return {name_of(each): sizes[name_of(each)] for each in old if sizes[name_of(each)] != size(each)}


def rescaled(deployment: Object, new: Object | None, old: Sequence[Object]) -> Sizes:
    """Follow `spec.replicas` without taking the rollout any further."""
    sets = [*old, new] if new else old
    active = [each for each in sets if size(each)]
    if len(active) <= 1:
        return {name_of(each): size(deployment) for each in active or sets[-1:]}
    if new and size(deployment) == size(new) == _available(new) == annotated_number(new, DESIRED_REPLICAS):
        return {name_of(each): 0 for each in active if each is not new}
    if not is_rolling(deployment):
        return {name_of(each): size(each) for each in active}
    return _in_proportion(deployment, active)


def _in_proportion(deployment: Object, active: Sequence[Object]) -> Sizes:
    allowed = size(deployment) and size(deployment) + max_surge(deployment)
    left = allowed - sum(map(size, active))
    growing = left > 0
    # The largest first. Among equals, the newer gains first and the older loses first.
    ordered = sorted(reversed(active) if growing else active, key=size, reverse=True)
    sizes: Sizes = {}
    for each in ordered:
        before = annotated_number(each, MAX_REPLICAS) or deployment["status"].get("replicas", 0)
        share = (2 * size(each) * allowed + before) // (2 * before) - size(each) if before and left else 0
        change = min(share, left) if growing else max(share, left)
        sizes[name_of(each)] = size(each) + change
        left -= change
    sizes[name_of(ordered[0])] = max(sizes[name_of(ordered[0])] + left, 0)
    return sizes
