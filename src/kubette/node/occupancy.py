"""Which pods hold a share of a node: from their admission until the API shows that they have ended."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING

from kubette.api.ids import NODES
from kubette.api.objects import Key, Object, dig, key_of, uid_of
from kubette.control.reconciler import Context
from kubette.node.admission import Claim, claim_of, is_critical, priority_of, refusal, refusal_under_pressure
from kubette.node.allocation import as_allocated, reported_by, resize_refusal
from kubette.node.commons import Commons
from kubette.node.features import feature_refusal
from kubette.node.heartbeat import Heartbeat
from kubette.node.lifecycle import Waiting
from kubette.node.placement.placer import Placer
from kubette.node.static_pods import mirrored_uid
from kubette.node.work_keys import work_key_of
from kubette.rules.pods import is_finished

if TYPE_CHECKING:
    from kubette.node.worker import PodWorker


class Occupancy:
    def __init__(
        self,
        context: Context,
        heartbeat: Heartbeat,
        placer: Placer,
        commons: Commons,
        unsafe_sysctls: Sequence[str],
        workers: Mapping[Key, "PodWorker"],
        find_pod: Callable[[Key], Object | None],
        revisit: Callable[[Key], None],
    ) -> None:
        """All keys are work keys. `revisit` asks for another turn of a pod that may now have room."""
        self._context, self._heartbeat, self._placer, self._commons = context, heartbeat, placer, commons
        self._sysctls, self._workers, self._find_pod, self._revisit = unsafe_sysctls, workers, find_pod, revisit
        self._claims: dict[Key, Claim] = {}
        self._awaiting_room: dict[Key, None] = {}

    def __contains__(self, key: Key) -> bool:
        return key in self._claims

    async def admit(self, key: Key, pod: Object) -> Waiting | None:
        """Returns why not."""
        node, claim = self._heartbeat.node, self._commons.shared(claim_of(pod))
        if refused := feature_refusal(self._context.gates, pod, node):
            return refused
        if not is_critical(pod) and (refused := refusal_under_pressure(pod, self._heartbeat.health.pressures)):
            return refused
        if refusal(pod, claim, node, self._claims.values(), self._sysctls):
            # The scheduler may have seen a change to the Node that has not come here yet.
            node = await self._context.client.get(NODES, key_of(node))
            if refused := refusal(pod, claim, node, self._claims.values(), self._sysctls):
                return refused
        if self._is_alive(key):
            self._claims[key] = claim
        if refused := await self.place(key, pod):
            self._claims.pop(key, None)
        return refused

    async def place(self, key: Key, pod: Object) -> Waiting | None:
        """Set CPUs, memory and devices aside. A pod that ran before the agent restarted needs only this."""
        refused = await self._placer.admit(as_allocated(pod, reported_by(pod)))
        if not self._is_alive(key):
            self._placer.release(uid_of(pod))
        return refused

    def make_room(self, key: Key, pod: Object, refused: Waiting) -> bool:
        """Returns whether others are ending for a critical pod's sake. It is revisited as they do."""
        if not (is_critical(pod) and refused.reason.startswith("OutOf")):
            return False
        from kubette.node.health.preemption import make_room

        claims = {self._workers[each]: claim for each, claim in self._claims.items() if each in self._workers}
        if will_fit := make_room(pod, self._heartbeat.node, claims, self._sysctls):
            self._awaiting_room[key] = None
        return will_fit

    def reallocate(self, pod: Object) -> Waiting | None:
        """Give a pod that is being resized what its spec now asks for, or say why not."""
        key = work_key_of(pod)
        others = [claim for each, claim in self._claims.items() if each != key]
        if refused := resize_refusal(pod, self._heartbeat.node, self._claims.get(key), others):
            return refused
        if key in self._claims:
            self._claims[key] = claim_of(pod)
            self._retry_resizes()
        return None

    def note(self, old: Object | None, new: Object | None) -> None:
        """Observes the node's pods."""
        old, new = (pod if pod and mirrored_uid(pod) is None else None for pod in (old, new))
        if old and (new is None or is_finished(new) or uid_of(new) != uid_of(old)):
            self._placer.release(uid_of(old))
            if self._claims.pop(work_key_of(old), None):
                self._retry_resizes()
                awaiting, self._awaiting_room = self._awaiting_room, {}
                for key in awaiting:
                    self._revisit(key)
        if new and dig(new, "status", "startTime") and not is_finished(new) and work_key_of(new) not in self._claims:
            self._claims[work_key_of(new)] = self._commons.shared(claim_of(as_allocated(new, reported_by(new))))

    def sweep(self, left_over: Iterable[Key]) -> None:
        """Take back what was set aside for pods that ended while the agent was down."""
        if held := self._placer.held():
            found = map(self._find_pod, (*self._claims, *left_over))
            for uid in held.keys() - {uid_of(pod) for pod in found if pod and not is_finished(pod)}:
                self._placer.release(uid)

    def _is_alive(self, key: Key) -> bool:
        return bool((pod := self._find_pod(key)) and not is_finished(pod))

    def _retry_resizes(self) -> None:
        waiting = [key for key, worker in self._workers.items() if worker.awaits_room]
        for key in sorted(waiting, key=lambda key: -priority_of(self._workers[key].pod)):
            self._revisit(key)
