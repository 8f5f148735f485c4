"""What the kinds that are more than pure functions get from their cluster."""

from collections.abc import Container, Sequence
from ipaddress import IPv4Network, IPv6Network
from typing import NamedTuple, Protocol

from kubette.api.dialer import Dialer
from kubette.api.objects import Object
from kubette.api.request import User
from kubette.base.signing import TokenKey
from kubette.client.webhooks import Webhooks
from kubette.control.reconciler import Context
from kubette.registry.catalog import Catalog
from kubette.registry.storage import Storage
from kubette.rules.access import Access, Decision


class Authorizer(Protocol):
    async def decide(self, access: Access) -> Decision: ...

    def rules_for(self, user: User, namespace: str) -> tuple[list[Object], list[str]]:
        """The rules that RBAC grants in a namespace, and what is wrong with bindings that grant nothing."""


class TokenReviewer(Protocol):
    async def review_token(self, token: str, audiences: Sequence[str]) -> tuple[User, list[str]]:
        """Its user, and those of the audiences that it is for. Raises Unauthorized with the reason."""


class Dependencies(NamedTuple):
    storage: Storage
    catalog: Catalog
    context: Context
    """Its client and informers act as the API server itself."""
    authorizer: Authorizer
    tokens: TokenReviewer
    token_key: TokenKey
    service_cidrs: tuple[IPv4Network | IPv6Network, ...]
    dialer: Dialer
    running: Container[str]
    """The components that run in this server, such as `scheduler`."""
    webhooks: Webhooks
