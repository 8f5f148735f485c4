"""What the kinds share that ask a question, get the answer as their status, and are never stored."""

from collections.abc import Awaitable, Callable

from kubette.api.ids import ResourceId
from kubette.api.objects import Object, put
from kubette.api.replies import Document, Single
from kubette.registry.form import Form
from kubette.registry.proposal import propose
from kubette.registry.resource import Action, Resource, Write


def review(
    resource: ResourceId, kind: str, run: Callable[[Write], Awaitable[Object]], *, namespaced: bool = False
) -> Resource:
    """`run` returns the status."""

    async def act(write: Write) -> Single:
        note_owners(write)
        return answer(write, await run(write))

    action = Action("", Form(resource.api_version, kind), act)
    return Resource(resource, kind, namespaced=namespaced, verbs=action.verbs, subresources=(action,))


def note_owners(write: Write) -> None:
    """Upstream's answer says who owns the question's fields, as for any create. No component looks at that."""
    if not write.request.in_process:
        sent = propose(write)
        put(write.obj["metadata"], "managedFields", sent["metadata"].get("managedFields"))


def answer(write: Write, status: Object) -> Single:
    return Single(Document.of(write.obj | {"status": status}), 201)
