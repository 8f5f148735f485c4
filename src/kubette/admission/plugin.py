"""The one interface of admission plugins."""

from collections.abc import Awaitable, Callable, Sequence
from typing import ClassVar, NamedTuple, Protocol, TypeAlias

from kubette.api.ids import ResourceId
from kubette.api.objects import Key, Object
from kubette.api.status import Forbidden
from kubette.client.webhooks import Webhooks
from kubette.control.reconciler import Context
from kubette.registry.catalog import Catalog
from kubette.registry.resource import Write
from kubette.registry.storage import Storage
from kubette.rules.access import Access, Decision

SecondRound: TypeAlias = Callable[[], Awaitable[None]]


class Authorizer(Protocol):
    async def decide(self, access: Access) -> Decision: ...


class Server(NamedTuple):
    """For the plugins that need more of the API server than a client."""

    storage: Storage
    catalog: Catalog
    authorizer: Authorizer
    webhooks: Webhooks


class Plugin:
    """Overrides `mutate`, `validate` or both. What it adds to an object must be in the wire shape."""

    name: ClassVar[str]
    resources: ClassVar[Sequence[ResourceId] | None] = None
    """The resources that it looks at, subresources included, or None for all."""
    sees_connections: ClassVar[bool] = False
    """Whether it is shown CONNECT operations, such as an exec, whose object is their options."""

    def __init__(self, context: Context, server: Server) -> None:
        self.client, self.informers, self.store = context.client, context.informers, server.storage.store

    async def stored(self, resource: ResourceId, key: Key) -> Object | None:
        """A built-in object, straight from the store: for what every write looks up, and no cache may be behind on."""
        record = await self.store.get(str(resource), key)
        return record.decode() if record else None

    async def mutate(self, write: Write) -> SecondRound | None:
        """If it returns a second round, the plugins before it run once more, and then that round."""
        return None

    async def validate(self, write: Write) -> None:
        pass


def refusal(write: Write, why: str) -> Forbidden:
    meta = write.obj.get("metadata", {})
    return Forbidden.of(write.resource.id, write.request.name or meta.get("name") or meta.get("generateName", ""), why)
