"""Lets a pod stay for five minutes on a node that has failed, unless it says otherwise."""

from kubette.admission.plugin import Plugin
from kubette.api.ids import PODS
from kubette.registry.resource import Write

_TAINTS = ("node.kubernetes.io/not-ready", "node.kubernetes.io/unreachable")
_TOLERATION = {"operator": "Exists", "effect": "NoExecute", "tolerationSeconds": 300}


class DefaultTolerationSeconds(Plugin):
    name = "DefaultTolerationSeconds"
    resources = (PODS,)

    async def mutate(self, write: Write) -> None:
        if write.operation not in ("CREATE", "UPDATE") or write.request.subresource:
            return
        tolerations = write.obj["spec"].setdefault("tolerations", [])
        covered = {each.get("key") for each in tolerations if each.get("effect", "NoExecute") == "NoExecute"}
        tolerations += [{"key": key, **_TOLERATION} for key in _TAINTS if not covered & {key, None}]
