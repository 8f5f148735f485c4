"""The one interface of admission plugins."""

from collections.abc import Sequence
from typing import ClassVar

from kubette.api.ids import ResourceId
from kubette.api.status import Forbidden
from kubette.control.reconciler import Context
from kubette.registry.resource import Write


class Plugin:
    """Overrides `mutate`, `validate` or both. What it adds to an object must be in the wire shape."""

    name: ClassVar[str]
    resources: ClassVar[Sequence[ResourceId] | None] = None
    """The resources that it looks at, subresources included, or None for all."""

    def __init__(self, context: Context) -> None:
        self.client, self.informers = context.client, context.informers

    async def mutate(self, write: Write) -> None:
        pass

    async def validate(self, write: Write) -> None:
        pass


def refusal(write: Write, why: str) -> Forbidden:
    meta = write.obj["metadata"]
    return Forbidden.of(write.resource.id, write.request.name or meta.get("name") or meta.get("generateName", ""), why)
