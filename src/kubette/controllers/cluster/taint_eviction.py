"""Deletes pods from a node with a NoExecute taint, once they no longer tolerate it."""

import math
from collections.abc import Iterable, Sequence

from kubette.api.conditions import set_condition
from kubette.api.ids import NODES, PODS
from kubette.api.objects import Key, Object, is_terminating, key_of, name_of, uid_of
from kubette.base.clock import Instant
from kubette.control.reconciler import Context, Reconciler
from kubette.control.triggers import Trigger
from kubette.rules.pods import by_node, node_name_of
from kubette.rules.taints import taints_of, tolerates


def tolerated_for(taints: Sequence[Object], tolerations: Sequence[Object]) -> float:
    """Seconds, which may be infinite. For each taint, the first toleration that matches counts."""
    matches = (next((each for each in tolerations if tolerates(each, taint)), None) for taint in taints)
    return min(
        (0 if match is None else match.get("tolerationSeconds", math.inf) for match in matches), default=math.inf
    )


def _evicting_taints(node: Object) -> list[Object]:
    return taints_of(node, "NoExecute")


class TaintEviction(Reconciler):
    name = "taint-eviction-controller"

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._pods = self.informers[PODS]
        self._taints = self.informers[NODES].select(lambda _, node: _evicting_taints(node) or None)
        self._tainted_since: dict[Key, tuple[str, Instant]] = {}

    def triggers(self) -> Iterable[Trigger]:
        pods_by_node = self._pods.index(by_node)

        def if_concerned(pod: Object) -> Iterable[Key]:
            if not (self._taints or self._tainted_since):
                return ()
            key = key_of(pod)
            return (key,) if key in self._tainted_since or self._taints.get(Key("", node_name_of(pod))) else ()

        return (
            Trigger(PODS, if_concerned, lambda old, new: bool(self._taints) and old["spec"] != new["spec"]),
            Trigger(
                NODES,
                lambda node: pods_by_node.keys(name_of(node)) if _evicting_taints(node) else (),
                lambda old, new: _evicting_taints(old) != _evicting_taints(new),
            ),
        )

    async def reconcile(self, key: Key) -> Instant | None:
        pod, now, earlier = self._pods.get(key), self.clock.now(), self._tainted_since.pop(key, None)
        if pod is None or is_terminating(pod):
            return None
        patience = tolerated_for(self._taints.get(Key("", node_name_of(pod)), ()), pod["spec"].get("tolerations", ()))
        if patience == math.inf:
            return None
        _, since = self._tainted_since[key] = earlier if earlier and earlier[0] == uid_of(pod) else (uid_of(pod), now)
        if now < since + patience:
            return since + patience
        status, why = dict(pod["status"]), "Taint manager: deleting due to NoExecute taint"
        set_condition(status, "DisruptionTarget", True, now, "DeletionByTaintManager", why)
        await self.client.update_status(PODS, pod, status)
        self.events.normal(pod, "TaintManagerEviction", f"Marking for deletion Pod {key}")
        await self.client.delete(PODS, key, uid=uid_of(pod))
        return None
