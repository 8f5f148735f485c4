"""Which of a StatefulSet's pods to create and delete next, and what its status is."""

from collections.abc import Mapping, Sequence
from itertools import islice
from typing import NamedTuple

from kubette.api.objects import Object, dig, put
from kubette.base.clock import Instant
from kubette.controllers.workloads.pod_control import BURST
from kubette.controllers.workloads.pod_facts import PodFacts
from kubette.controllers.workloads.revisions import REVISION_LABEL
from kubette.controllers.workloads.stateful_set.identity import wanted_ordinals
from kubette.controllers.workloads.templates import scaled


class Step(NamedTuple):
    """Ordinals."""

    create: Sequence[int] = ()
    delete: Sequence[int] = ()


class Plan(NamedTuple):
    stateful_set: Object
    pods: Mapping[int, PodFacts]
    """By ordinal."""
    latest: str
    """The name of the revision that pods are updated to."""
    now: Instant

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
        spec, pods = self.stateful_set["spec"], self.pods.values()
        ready = sum(pod.ready and pod.phase == "Running" for pod in pods)
        revisions = [pod.labels.get(REVISION_LABEL) for pod in pods if not pod.terminating]
        updated = revisions.count(self.latest)
        if spec["updateStrategy"]["type"] == "RollingUpdate" and min(updated, ready) >= spec["replicas"]:
            current = self.latest
        status: Object = {"collisionCount": 0} | self.stateful_set["status"]
        status.update(
            observedGeneration=self.stateful_set["metadata"]["generation"],
            replicas=len(pods),
            availableReplicas=sum(map(self._available, pods)),
            currentRevision=current,
            updateRevision=self.latest,
        )
        put(status, "readyReplicas", ready)
        put(status, "currentReplicas", revisions.count(current))
        put(status, "updatedReplicas", updated)
        return status

    @property
    def _wanted(self) -> range:
        return wanted_ordinals(self.stateful_set)

    def _surplus(self) -> list[int]:
        wanted = self._wanted
        return sorted((ordinal for ordinal in self.pods if ordinal not in wanted), reverse=True)

    def _available(self, pod: PodFacts) -> bool:
        return pod.phase == "Running" and pod.available(self.stateful_set["spec"].get("minReadySeconds", 0), self.now)

    def _serving(self, ordinal: int) -> bool:
        pod = self.pods.get(ordinal)
        return pod is not None and not pod.terminating and self._available(pod)

    def _deleting(self, ordinals: Sequence[int]) -> list[int]:
        return [ordinal for ordinal in ordinals if not self.pods[ordinal].terminating]

    def _scale_in_order(self) -> Step | None:
        """One pod at a time, each waiting for those below it. An empty step waits; None lets an update go on."""
        for ordinal in self._wanted:
            if ordinal not in self.pods:
                return Step(create=[ordinal])
            if self.pods[ordinal].finished:
                return Step(delete=self._deleting([ordinal]))
            if not self._serving(ordinal):
                return Step()
        if not (surplus := self._surplus()):
            return None
        # The highest goes next. If it is unwell too, it waits for a lower one that is unwell to recover.
        blocked = not self._serving(surplus[0]) and not all(map(self._serving, surplus[1:]))
        return Step() if blocked else Step(delete=self._deleting(surplus[:1]))

    def _scale_at_once(self) -> Step | None:
        wanted = self._wanted
        missing = list(islice((ordinal for ordinal in wanted if ordinal not in self.pods), BURST))
        finished = [ordinal for ordinal, pod in self.pods.items() if pod.finished and ordinal in wanted]
        doomed = self._deleting(finished + self._surplus())
        return Step(missing, doomed) if missing or doomed else None

    def _update(self) -> Step:
        """From the highest ordinal down to the partition."""
        strategy = self.stateful_set["spec"]["updateStrategy"]
        if strategy["type"] == "OnDelete":
            return Step()
        downwards = self._wanted[dig(strategy, "rollingUpdate", "partition", default=0) :][::-1]
        outdated = self._deleting([n for n in downwards if self.pods[n].labels.get(REVISION_LABEL) != self.latest])
        if not outdated:
            return Step()
        if (allowed := dig(strategy, "rollingUpdate", "maxUnavailable")) is None:
            return Step(delete=outdated[:1] if all(self._serving(n) for n in downwards if n > outdated[0]) else [])
        unavailable = sum(not self._serving(ordinal) for ordinal in self._wanted)
        room = max(scaled(allowed, len(self._wanted), round_up=False), 1) - unavailable
        return Step(delete=outdated[: max(room, 0)])
