"""Which of a DaemonSet's pods to create and delete next, and what its status is."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from kubette.api.objects import Object, put
from kubette.base.clock import Instant
from kubette.controllers.workloads.pod_facts import PodFacts
from kubette.controllers.workloads.revisions import REVISION_LABEL
from kubette.controllers.workloads.templates import scaled


class Step(NamedTuple):
    create: list[str]
    """The names of nodes."""
    delete: list[PodFacts]


class Plan(NamedTuple):
    daemon_set: Object
    eligible: Mapping[str, bool]
    """As `eligible_nodes` gives them."""
    pods: Mapping[str, Sequence[PodFacts]]
    """By node, the oldest first."""
    latest: str
    """The hash of the present template."""
    now: Instant
    served: int = 0
    """How many more nodes there are that `is_served` holds for. They need nothing, and are only counted."""

    def is_served(self, node: str) -> bool:
        """Whether it should have a pod, and has just one, which is up to date and available."""
        pods = self.pods.get(node, ())
        wanted = self.eligible.get(node, False) and len(pods) == 1
        return wanted and pods[0].active and self._is_new(pods[0]) and self._available(pods[0])

    def next_step(self) -> Step:
        """It leaves finished pods on eligible nodes to the caller, who replaces them with a back-off."""
        surge, unavailable = self._allowances()
        step = self._cover_nodes(surge > 0)
        if step.create or step.delete or not (surge or unavailable):
            return step
        return self._surge(surge) if surge else self._swap(unavailable)

    def status(self) -> Object:
        wanted = [node for node, starts in self.eligible.items() if starts]
        first = [self.pods[node][0] for node in wanted if node in self.pods]
        available = sum(map(self._available, first))
        status: Object = self.daemon_set["status"] | {
            "observedGeneration": self.daemon_set["metadata"]["generation"],
            "desiredNumberScheduled": self.served + len(wanted),
            "currentNumberScheduled": self.served + len(first),
            "numberMisscheduled": len(self.pods) - len(first),
            "numberReady": self.served + sum(pod.ready for pod in first),
        }
        put(status, "updatedNumberScheduled", self.served + sum(map(self._is_new, first)))
        put(status, "numberAvailable", self.served + available)
        put(status, "numberUnavailable", len(wanted) - available)
        return status

    def _allowances(self) -> tuple[int, int]:
        """How many nodes may have an extra pod during an update, and how many may have none available."""
        strategy, total = self.daemon_set["spec"]["updateStrategy"], self.served + sum(self.eligible.values())
        if strategy["type"] == "OnDelete":
            return 0, 0
        rolling = strategy["rollingUpdate"]
        surge = scaled(rolling["maxSurge"], total, round_up=True)
        return surge, scaled(rolling["maxUnavailable"], total, round_up=True) or int(not surge)

    def _is_new(self, pod: PodFacts) -> bool:
        return pod.labels.get(REVISION_LABEL) == self.latest

    def _available(self, pod: PodFacts) -> bool:
        return pod.available(self.daemon_set["spec"].get("minReadySeconds", 0), self.now)

    def _active(self, node: str) -> list[PodFacts]:
        return [pod for pod in self.pods.get(node, ()) if pod.active]

    def _cover_nodes(self, surging: bool) -> Step:
        """One pod on each node that should have one. While surging, that may be an old one beside a new one."""
        misplaced = (pod for node, pods in self.pods.items() if node not in self.eligible for pod in pods)
        step = Step([], [pod for pod in misplaced if not pod.terminating])
        for node, starts in self.eligible.items():
            pods, active = self.pods.get(node, ()), self._active(node)
            # Without a surge, the last pod has to be gone for good: it may hold a port or a device.
            if starts and all(surging and pod.terminating for pod in pods):
                step.create.append(node)
            elif len(active) > 1 and not surging:
                step.delete.extend(active[1:])
            elif len(active) > 1:
                new, old = ([pod for pod in active if self._is_new(pod) is wanted] for wanted in (True, False))
                relieved = new and old and (self._available(new[0]) or not old[0].ready)
                step.delete.extend(new[1:] + old[0 if relieved else 1 :])
        return step

    def _swap(self, allowed: int) -> Step:
        broken: list[PodFacts] = []
        working: list[PodFacts] = []
        for node, starts in self.eligible.items():
            pod = next(iter(self._active(node)), None)
            serving = pod is not None and self._available(pod)
            allowed -= not serving and (starts or pod is not None)
            if pod and not self._is_new(pod):
                (working if serving else broken).append(pod)
        return Step([], broken + working[: max(allowed, 0)])

    def _surge(self, allowed: int) -> Step:
        broken: list[str] = []
        working: list[str] = []
        stranded: list[PodFacts] = []
        for node, starts in self.eligible.items():
            active = self._active(node)
            if len(active) > 1:
                allowed -= 1
            elif not active or self._is_new(active[0]):
                continue
            elif not starts:
                stranded.append(active[0])
            elif not any(pod.finished and not pod.terminating for pod in self.pods[node]):
                (working if self._available(active[0]) else broken).append(node)
            else:
                allowed -= 1
        return Step(broken + working[: max(allowed, 0)], stranded)
