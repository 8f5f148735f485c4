"""Keeps objects out of namespaces that are absent or being deleted."""

from kubette.admission.plugin import Plugin, Server, refusal
from kubette.api.ids import LOCAL_SUBJECT_ACCESS_REVIEWS, NAMESPACES
from kubette.api.objects import Key, is_terminating
from kubette.control.reconciler import Context
from kubette.registry.resource import Write

_IMMORTAL = ("default", "kube-system", "kube-public")


class NamespaceLifecycle(Plugin):
    name = "NamespaceLifecycle"

    def __init__(self, context: Context, server: Server) -> None:
        super().__init__(context, server)
        self._namespaces = self.informers[NAMESPACES]

    async def mutate(self, write: Write) -> None:
        request = write.request
        if write.operation == "DELETE":
            if request.resource == NAMESPACES and request.name in _IMMORTAL:
                raise refusal(write, "this namespace may not be deleted")
            return
        # An access review must not reveal whether a namespace exists.
        if write.operation != "CREATE" or not request.namespace or request.resource == LOCAL_SUBJECT_ACCESS_REVIEWS:
            return
        key = Key("", request.namespace)
        namespace = self._namespaces.get(key)
        if namespace is None or is_terminating(namespace):
            # The cache may be behind, so only the store can justify a refusal.
            namespace = await self.client.get(NAMESPACES, key)
        if is_terminating(namespace):
            error = refusal(write, f"unable to create new content in namespace {key} because it is being terminated")
            message = f"namespace {key} is being terminated"
            cause = {"reason": "NamespaceTerminating", "message": message, "field": "metadata.namespace"}
            error.details = {**(error.details or {}), "causes": [cause]}
            raise error
