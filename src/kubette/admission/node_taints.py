"""Keeps pods off a new node until it has reported that it is ready."""

from kubette.admission.plugin import Plugin
from kubette.api.ids import NODES
from kubette.registry.resource import Write
from kubette.rules.taints import NOT_READY, taints_of


class TaintNodesByCondition(Plugin):
    name = "TaintNodesByCondition"
    resources = (NODES,)

    async def mutate(self, write: Write) -> None:
        creating = write.operation == "CREATE" and not write.request.subresource
        if creating and all(taint["key"] != NOT_READY for taint in taints_of(write.obj, "NoSchedule")):
            write.obj["spec"].setdefault("taints", []).append({"key": NOT_READY, "effect": "NoSchedule"})
