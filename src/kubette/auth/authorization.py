"""Decides who may do what."""

import html

from kubette.api.fields import quote
from kubette.api.ids import ResourceId
from kubette.api.objects import Object
from kubette.api.request import Request, User
from kubette.api.status import Denied, Forbidden
from kubette.auth.ingress_secrets import asks_for_certificate, is_served_certificate
from kubette.auth.nodes import UNRELATED, NodeAuthorizer
from kubette.auth.rbac import Rbac
from kubette.control.informers import Informers
from kubette.rules.access import Access, Decision
from kubette.rules.identities import MASTERS, node_of
from kubette.store.contract import Store


class Authorizer:
    """Allows what the group of masters asks, what a node needs, and what RBAC grants."""

    def __init__(self, informers: Informers, store: Store) -> None:
        self._nodes, self._rbac = NodeAuthorizer(informers, store), Rbac(informers)
        self._informers = informers

    async def decide(self, access: Access) -> Decision:
        if MASTERS in access.user.groups:
            return Decision(True)
        if asks_for_certificate(access) and await is_served_certificate(self._informers, access):
            return Decision(True)
        if (node := node_of(access.user)) is None:
            return self._rbac.decide(access)
        if (as_node := await self._nodes.decide(node, access)).allowed:
            return as_node
        if (by_roles := self._rbac.decide(access)).allowed:
            return by_roles
        return Decision(False, "\n".join(filter(None, (as_node.reason, by_roles.reason))))

    def rules_for(self, user: User, namespace: str) -> tuple[list[Object], list[str]]:
        """The rules that RBAC grants in a namespace, and what is wrong with bindings that grant nothing."""
        return self._rbac.rules_for(user, namespace)

    async def require(self, request: Request) -> None:
        if not (MASTERS in request.user.groups or self._rbac.has_granted(request)):
            await self.require_access(Access.of(request))

    async def require_access(self, access: Access) -> None:
        allowed, reason = await self.decide(access)
        if not allowed:
            raise _denial(access, reason)


def _denial(access: Access, reason: str) -> Forbidden:
    if access.path is not None:
        what = f"path {quote(access.path)}"
    else:
        scope = f"in the namespace {quote(access.namespace)}" if access.namespace else "at the cluster scope"
        what = f"resource {quote(access.target)} in API group {quote(access.group)} {scope}"
    why = html.escape(f"User {quote(access.user.name)} cannot {access.verb} {what}", quote=False)
    why += f": {reason}" if reason else ""
    if access.path is not None:
        return Denied(f"forbidden: {why}", {})
    # A node may be asking on behalf of a pod that has just gone.
    kind = Forbidden if reason.startswith(UNRELATED) else Denied
    return kind.of(ResourceId(access.group, "", access.resource), access.name, why)
