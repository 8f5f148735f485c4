"""Removes the pods that no node agent will: those of lost nodes or of none, and the oldest of too many finished."""

from collections.abc import Iterable

from kubette.api.conditions import is_true, set_condition
from kubette.api.ids import NODES, PODS
from kubette.api.objects import Key, Object, is_terminating, name_of, uid_of
from kubette.base.clock import Instant
from kubette.control.reconciler import Context, Reconciler
from kubette.control.triggers import Trigger
from kubette.rules.pods import by_node, is_finished, node_name_of
from kubette.rules.taints import taints_of

MOST_FINISHED_PODS = 12_500
# A node that is missing may be about to register.
QUARANTINE_SECONDS = 40


def _is_out_of_service(node: Object) -> bool:
    declared = any(taint["key"] == "node.kubernetes.io/out-of-service" for taint in taints_of(node))
    return declared and not is_true(node, "Ready")


class PodCollector(Reconciler):
    name = "pod-garbage-collector-controller"

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._pods, self._out_of_service = self.informers[PODS], self.informers[NODES].view(_is_out_of_service)
        self._finished: dict[Key, None] = {}
        """In the order in which they were seen to finish."""
        self._surplus: set[Key] = set()
        self._homeless_since: dict[Key, Instant] = {}

    def triggers(self) -> Iterable[Trigger]:
        self._pods_by_node = self._pods.index(by_node)
        self._pods.maintain(self._pod_changed)
        self.informers[NODES].observe(self._node_changed)
        return ()

    def _node_changed(self, old: Object | None, new: Object | None) -> None:
        all_concerned = new is None or (_is_out_of_service(new) and not (old and _is_out_of_service(old)))
        if all_concerned or old is None:
            for key in self._pods_by_node.keys(name_of(new or old or {})):
                if all_concerned or key in self._homeless_since:
                    self.queue.add(key)

    def _pod_changed(self, key: Key, _: Object | None, new: Object | None) -> None:
        if new is None or not is_finished(new):
            self._finished.pop(key, None)
            self._surplus.discard(key)
        elif key not in self._surplus:
            self._finished[key] = None
        if len(self._finished) > MOST_FINISHED_PODS:
            del self._finished[oldest := next(iter(self._finished))]
            self._surplus.add(oldest)
            self.queue.add(oldest)
        if key in self._homeless_since or (new and (self._is_homeless(new) or self._is_abandoned(new))):
            self.queue.add(key)

    def _is_homeless(self, pod: Object) -> bool:
        return bool(node_name := node_name_of(pod)) and Key("", node_name) not in self._out_of_service

    def _is_abandoned(self, pod: Object) -> bool:
        return is_terminating(pod) and (
            not (node_name := node_name_of(pod)) or self._out_of_service.get(Key("", node_name), False)
        )

    async def reconcile(self, key: Key) -> Instant | None:
        pod, now = self._pods.get(key), self.clock.now()
        since = self._homeless_since.pop(key, now)
        if pod is None:
            return None
        status = dict(pod["status"])
        if self._is_homeless(pod):
            self._homeless_since[key] = since
            if now < since + QUARANTINE_SECONDS:
                return since + QUARANTINE_SECONDS
            set_condition(status, "DisruptionTarget", True, now, "DeletionByPodGC", "PodGC: node no longer exists")
        elif not self._is_abandoned(pod) and key not in self._surplus:
            return None
        if not is_finished(pod):
            as_read = {"resourceVersion": pod["metadata"]["resourceVersion"]}
            await self.client.patch(PODS, key, {"metadata": as_read, "status": status | {"phase": "Failed"}}, "status")
        await self.client.delete(PODS, key, uid=uid_of(pod), grace=0)
        return None
