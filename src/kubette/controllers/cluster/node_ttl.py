"""Tells each node for how long it may cache Secrets and ConfigMaps: the larger the cluster, the longer."""

from collections.abc import Iterable

from kubette.api.ids import NODES
from kubette.api.objects import Key, Object, annotations_of
from kubette.control.reconciler import Context, Reconciler
from kubette.control.triggers import Trigger, own

ANNOTATION = "node.alpha.kubernetes.io/ttl"
# The sizes of cluster that each time serves. They overlap, so that one node more or less does not rewrite all.
_SIZES = {0: range(101), 15: range(90, 501), 30: range(450, 1001), 60: range(900, 2001), 300: range(1800, 2**31)}


def ttl_for(nodes: int, current: int) -> int:
    return min((ttl for ttl, sizes in _SIZES.items() if nodes in sizes), key=lambda ttl: abs(ttl - current))


def _ttl_of(node: Object) -> str | None:
    return annotations_of(node).get(ANNOTATION)


class NodeTtl(Reconciler):
    name = "ttl-controller"

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._nodes, self._ttl = self.informers[NODES], 0

    def triggers(self) -> Iterable[Trigger]:
        self._nodes.observe(self._node_changed)
        return (own(NODES, lambda old, new: _ttl_of(old) != _ttl_of(new)),)

    def _node_changed(self, old: Object | None, new: Object | None) -> None:
        if not (old and new) and (ttl := ttl_for(len(self._nodes), self._ttl)) != self._ttl:
            self._ttl = ttl
            for key in self._nodes:
                self.queue.add(key)

    async def reconcile(self, key: Key) -> None:
        if (node := self._nodes.get(key)) and _ttl_of(node) != str(self._ttl):
            await self.client.patch(NODES, key, {"metadata": {"annotations": {ANNOTATION: str(self._ttl)}}})
