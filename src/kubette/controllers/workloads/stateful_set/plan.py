"""Which of a StatefulSet's pods to create and delete next, and what its status is."""

from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import filterfalse, islice
from typing import NamedTuple

from kubette.api.objects import Object, dig, put
from kubette.base.clock import Instant
from kubette.controllers.workloads.pod_control import BURST
from kubette.controllers.workloads.pod_facts import PodFacts, next_available
from kubette.controllers.workloads.revisions import REVISION_LABEL
from kubette.controllers.workloads.stateful_set.identity import wanted_ordinals
from kubette.controllers.workloads.templates import scaled


class Step(NamedTuple):
    """Ordinals."""

    create: Sequence[int] = ()
    delete: Sequence[int] = ()


class Plan:
    """For one generation of a set. It keeps count of the pods as they change, so that no step goes through them all."""

    def __init__(self, stateful_set: Object, pods: Mapping[int, PodFacts], latest: str, now: Instant) -> None:
        self.latest = latest
        """The name of the revision that pods are updated to."""
        self.pods: dict[int, PodFacts] = {}
        """By ordinal."""
        self._wanted, self._min_ready = wanted_ordinals(stateful_set), stateful_set["spec"].get("minReadySeconds", 0)
        self._revisions: Counter[tuple[str, bool]] = Counter()
        """By revision, and by whether they are terminating."""
        self._ready: set[int] = set()
        self._warming: set[int] = set()
        """Ready, but not yet available."""
        self._unwell: set[int] = set()
        self._finished: set[int] = set()
        self._surplus: set[int] = set()
        self._outdated: set[int] = set()
        self.update(stateful_set, pods, now)

    def update(self, stateful_set: Object, changed: Mapping[int, PodFacts | None], now: Instant) -> None:
        self.stateful_set, self._now = stateful_set, now
        for ordinal, pod in {**{ordinal: self.pods[ordinal] for ordinal in self._warming}, **changed}.items():
            if before := self.pods.pop(ordinal, None):
                self._revisions[before.labels.get(REVISION_LABEL, ""), before.terminating] -= 1
                for group in (self._ready, self._warming, self._unwell, self._finished, self._surplus, self._outdated):
                    group.discard(ordinal)
            if pod:
                self._count(ordinal, pod)

    def _count(self, ordinal: int, pod: PodFacts) -> None:
        self.pods[ordinal], revision = pod, pod.labels.get(REVISION_LABEL, "")
        self._revisions[revision, pod.terminating] += 1
        ready, wanted = pod.ready and pod.phase == "Running", ordinal in self._wanted
        available = ready and pod.available(self._min_ready, self._now)
        for group, belongs in (
            (self._ready, ready),
            (self._warming, ready and not available),
            (self._unwell, pod.terminating or not available),
            (self._finished, wanted and pod.finished),
            (self._surplus, not wanted),
            (self._outdated, wanted and revision != self.latest and not pod.terminating),
        ):
            if belongs:
                group.add(ordinal)

    def revisions_in_use(self) -> set[str]:
        return {revision for revision, _ in +self._revisions}

    def next_available(self) -> Instant | None:
        return next_available((self.pods[ordinal] for ordinal in self._warming), self._min_ready, self._now)

    def next_step(self) -> Step:
        parallel = self.stateful_set["spec"]["podManagementPolicy"] == "Parallel"
        step = self._scale_at_once() if parallel else self._scale_in_order()
        return self._update() if step is None else step

    def gets_latest(self, ordinal: int) -> bool:
        """Whether a new pod is made from the latest revision, or from the one that the update started from."""
        strategy, index = self.stateful_set["spec"]["updateStrategy"], ordinal - self._wanted.start
        if strategy["type"] == "OnDelete":
            return True
        not_reached = self.stateful_set["status"].get("currentReplicas", 0)
        return bool(index >= dig(strategy, "rollingUpdate", "partition", default=not_reached))

    def status(self, current: str) -> Object:
        spec, ready, updated = self.stateful_set["spec"], len(self._ready), self._revisions[self.latest, False]
        if spec["updateStrategy"]["type"] == "RollingUpdate" and min(updated, ready) >= spec["replicas"]:
            current = self.latest
        status: Object = {"collisionCount": 0} | self.stateful_set["status"]
        status.update(
            observedGeneration=self.stateful_set["metadata"]["generation"],
            replicas=len(self.pods),
            availableReplicas=ready - len(self._warming),
            currentRevision=current,
            updateRevision=self.latest,
        )
        put(status, "readyReplicas", ready)
        put(status, "currentReplicas", self._revisions[current, False])
        put(status, "updatedReplicas", updated)
        return status

    def _missing(self, most: int) -> list[int]:
        if len(self.pods) - len(self._surplus) == len(self._wanted):
            return []
        return list(islice(filterfalse(self.pods.__contains__, self._wanted), most))

    def _deleting(self, ordinals: Sequence[int]) -> list[int]:
        return [ordinal for ordinal in ordinals if not self.pods[ordinal].terminating]

    def _scale_in_order(self) -> Step | None:
        """One pod at a time, each waiting for those below it. An empty step waits; None lets an update go on."""
        if (first := min([*self._missing(1), *(self._unwell - self._surplus)], default=None)) is not None:
            if first not in self.pods:
                return Step(create=[first])
            return Step(delete=self._deleting([first] if first in self._finished else []))
        if not self._surplus:
            return None
        # The highest goes next. If it is unwell too, it waits for a lower one that is unwell to recover.
        blocked = (highest := max(self._surplus)) in self._unwell and len(self._unwell) > 1
        return Step() if blocked else Step(delete=self._deleting([highest]))

    def _scale_at_once(self) -> Step | None:
        missing = self._missing(BURST)
        doomed = self._deleting(sorted(self._finished) + sorted(self._surplus, reverse=True))
        return Step(missing, doomed) if missing or doomed else None

    def _update(self) -> Step:
        """From the highest ordinal down to the partition."""
        strategy = self.stateful_set["spec"]["updateStrategy"]
        if strategy["type"] == "OnDelete":
            return Step()
        lowest = self._wanted.start + dig(strategy, "rollingUpdate", "partition", default=0)
        if (highest := max(self._outdated, default=-1)) < lowest:
            return Step()
        unwell = self._unwell - self._surplus
        if (allowed := dig(strategy, "rollingUpdate", "maxUnavailable")) is None:
            return Step(delete=[] if max(unwell, default=-1) > highest else [highest])
        room = max(scaled(allowed, len(self._wanted), round_up=False), 1) - len(unwell)
        return Step(delete=[n for n in sorted(self._outdated, reverse=True)[: max(room, 0)] if n >= lowest])
