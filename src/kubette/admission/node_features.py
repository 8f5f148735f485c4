"""Refuses a change to a pod that its node has not declared it can carry out."""

from kubette.admission.plugin import Plugin, refusal
from kubette.api.ids import NODES, PODS
from kubette.api.objects import Key
from kubette.registry.resource import Write
from kubette.rules.node_features import lacking, needed_to_update
from kubette.rules.pods import node_name_of


class NodeDeclaredFeatureValidator(Plugin):
    name = "NodeDeclaredFeatureValidator"
    resources = (PODS,)

    async def validate(self, write: Write) -> None:
        if "NodeDeclaredFeatures" not in write.gates:
            return
        if write.operation != "UPDATE" or write.request.subresource == "status":
            return
        assert write.old is not None
        if (name := node_name_of(write.old)) and (needed := needed_to_update(write.old, write.obj)):
            if (node := await self.client.find(NODES, Key("", name))) is None:
                raise refusal(write, f'node "{name}" not found')
            if missing := lacking(needed, node):
                raise refusal(write, f'pod update requires features {missing} which are not available on node "{name}"')
