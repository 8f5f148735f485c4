"""The little that workload controllers need to know of a pod, so that they do not decode thousands on each run."""

import re
import sys
from collections.abc import Iterable, Mapping
from functools import lru_cache

import msgspec

from kubette.api.conditions import find_condition
from kubette.api.objects import Key, Object
from kubette.api.timestamps import parse_time
from kubette.base.clock import Instant
from kubette.control.derived import shared_labels

_DELETION_COST = "controller.kubernetes.io/pod-deletion-cost"
_PHASE_ORDER = {"Unknown": 1, "Running": 2}


# Many pods have the same times.
_instant = lru_cache(maxsize=1024)(parse_time)


class PodFacts(msgspec.Struct, frozen=True, gc=False):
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


def pod_facts(key: Key, pod: Object) -> PodFacts:
    """For `Cache.select`."""
    meta, status = pod["metadata"], pod["status"]
    phase, terminating, ready_time = _state(pod)
    finished, cost = phase in ("Succeeded", "Failed"), meta.get("annotations", {}).get(_DELETION_COST)
    return PodFacts(
        key,
        meta["uid"],
        shared_labels(pod),
        sys.intern(pod["spec"].get("nodeName", "")),
        sys.intern(phase),
        terminating,
        not (finished or terminating),
        finished,
        None if ready_time is None else _instant(ready_time) if ready_time else 0.0,
        _instant(meta["creationTimestamp"]),
        max(each["restartCount"] for each in status["containerStatuses"]) if status.get("containerStatuses") else 0,
        int(cost) if cost and re.fullmatch("-?[0-9]{1,10}", cost) else 0,
    )


def state_changed(old: Object, new: Object) -> bool:
    """For triggers: whether an update can change how a workload counts a pod."""
    return _state(old) != _state(new)


def _state(pod: Object) -> tuple[str, bool, str | None]:
    """Its phase, whether it is terminating, and since when it is ready."""
    ready = find_condition(status := pod["status"], "Ready")
    ready_time = (ready.get("lastTransitionTime") or "") if ready and ready.get("status") == "True" else None
    return status.get("phase", ""), "deletionTimestamp" in pod["metadata"], ready_time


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
