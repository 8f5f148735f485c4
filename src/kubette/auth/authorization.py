"""Decides who may do what."""

from kubette.api.request import Request
from kubette.api.status import Forbidden
from kubette.auth.access import Access

MASTERS = "system:masters"
_PUBLIC_PATHS = ("/healthz", "/livez", "/readyz", "/version")


class Authorizer:
    async def require(self, request: Request) -> None:
        await self.require_access(Access.of(request))

    async def require_access(self, access: Access) -> None:
        if MASTERS not in access.user.groups and access.path not in _PUBLIC_PATHS:
            raise Forbidden(
                f'forbidden: User "{access.user.name}" cannot {access.verb} {access.path or access.resource}'
            )
