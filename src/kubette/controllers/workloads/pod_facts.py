"""The little that workload controllers need to know of a pod, so that they do not decode thousands on each run."""

import re
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from kubette.api.objects import Key, Object, annotations_of, dig, is_terminating, key_of, labels_of, uid_of
from kubette.api.timestamps import parse_time
from kubette.base.clock import Instant
from kubette.rules.pods import is_active, is_finished, node_name_of, ready_since

_DELETION_COST = "controller.kubernetes.io/pod-deletion-cost"
_PHASE_ORDER = {"Unknown": 1, "Running": 2}


class PodFacts(NamedTuple):
    key: Key
    uid: str
    labels: Mapping[str, str]
    node: str
    phase: str
    terminating: bool
    active: bool
    """Neither finished nor on its way out."""
    finished: bool
    ready_since: Instant | None
    created: Instant
    restarts: int
    deletion_cost: int

    @property
    def ready(self) -> bool:
        return self.ready_since is not None

    def available(self, min_ready_seconds: int, now: Instant) -> bool:
        # Without a wait the time does not count, for the node's clock may be ahead.
        return self.ready_since is not None and (not min_ready_seconds or self.ready_since + min_ready_seconds <= now)


def pod_facts(pod: Object) -> PodFacts:
    """For `Cache.view`."""
    cost = annotations_of(pod).get(_DELETION_COST)
    return PodFacts(
        key_of(pod),
        uid_of(pod),
        labels_of(pod),
        node_name_of(pod),
        dig(pod, "status", "phase", default=""),
        is_terminating(pod),
        is_active(pod),
        is_finished(pod),
        ready_since(pod),
        parse_time(pod["metadata"]["creationTimestamp"]),
        max((each["restartCount"] for each in dig(pod, "status", "containerStatuses", default=())), default=0),
        int(cost) if cost and re.fullmatch("-?[0-9]{1,10}", cost) else 0,
    )


def state_changed(old: Object, new: Object) -> bool:
    """For triggers: whether an update can change how a workload counts a pod."""

    def state(pod: Object) -> object:
        return dig(pod, "status", "phase"), is_terminating(pod), ready_since(pod)

    return state(old) != state(new)


def next_available(pods: Iterable[PodFacts], min_ready_seconds: int, now: Instant) -> Instant | None:
    """When the next of these pods will have been ready for long enough."""
    if not min_ready_seconds:
        return None
    times = (pod.ready_since + min_ready_seconds for pod in pods if pod.ready_since is not None)
    return min((time for time in times if time > now), default=None)


def deletion_order(pods: Iterable[PodFacts], crowding: Mapping[str, int], now: Instant) -> list[PodFacts]:
    """The pods that will be missed least come first. `crowding` counts related pods by node."""

    def magnitude(since: Instant | None) -> int:
        # Ages within a factor of two are alike, so that pods made together do not all go together.
        return -1 if since is None else int(max(now - since, 0) * 1e9).bit_length()

    def worth(pod: PodFacts) -> tuple[int | str, ...]:
        progress = bool(pod.node), _PHASE_ORDER.get(pod.phase, 0), pod.ready
        history = magnitude(pod.ready_since), -pod.restarts, magnitude(pod.created)
        return *progress, pod.deletion_cost, -crowding.get(pod.node, 0), *history, pod.uid

    return sorted(pods, key=worth)
