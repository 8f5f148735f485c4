"""What lets an agent go on starting containers while no server answers."""

import asyncio
from collections.abc import Sequence

from kubette.api import ids
from kubette.api.replies import Handler, Listing, Reply, Single
from kubette.api.request import Request
from kubette.api.status import NotFound, ServiceUnavailable
from kubette.base.clock import Clock
from kubette.base.tasks import Tasks, until_first
from kubette.client.client import Client
from kubette.client.journal import Written
from kubette.control.informers import Informers

_NEEDED_BY_PODS = (
    *(ids.CONFIG_MAPS, ids.SECRETS, ids.SERVICE_ACCOUNTS, ids.SERVICES, ids.RUNTIME_CLASSES),
    *(ids.PERSISTENT_VOLUME_CLAIMS, ids.PERSISTENT_VOLUMES),
)
_MOST_BYTES = 64 * 2**20


def _size(answer: Single | Listing | None) -> int:
    documents = [answer.document] if isinstance(answer, Single) else answer.documents if answer else ()
    return 512 + sum(len(document.data) for document in documents)


class Remembering:
    """When a read of what a pod needs gets no answer, this gives the last. It keeps them in memory only."""

    def __init__(self, transport: Handler) -> None:
        self._transport = transport
        self._answers: dict[object, Single | Listing | None] = {}
        """The least recently asked first. None is for what was not found."""
        self._bytes = 0

    async def __call__(self, request: Request) -> Reply:
        # An informer must not be given an old list, so of lists this keeps only a namespace's Services.
        lists_services = (request.verb, request.resource) == ("list", ids.SERVICES) and request.namespace
        if not (lists_services or (request.verb == "get" and request.resource in _NEEDED_BY_PODS)):
            return await self._transport(request)
        question = request.path, *request.options.pairs()
        try:
            reply = await self._transport(request)
        except NotFound:
            self._keep(question, None)
            raise
        except ServiceUnavailable:
            if question not in self._answers:
                raise
            if (answer := self._answers[question]) is None:
                raise NotFound.of(request.resource, request.name) from None
            return answer
        if isinstance(reply, Single | Listing):
            self._keep(question, reply)
        return reply

    def _keep(self, question: object, answer: Single | Listing | None) -> None:
        if question in self._answers:
            self._bytes -= _size(self._answers.pop(question))
        self._answers[question] = answer
        self._bytes += _size(answer)
        while self._bytes > _MOST_BYTES:
            self._bytes -= _size(self._answers.pop(next(iter(self._answers))))


class ImpatientInformers(Informers):
    """A pod does not wait to see its own last status, if the servers were lost just after they took it."""

    def __init__(self, client: Client, clock: Clock, tasks: Tasks, lost: asyncio.Event) -> None:
        super().__init__(client, clock, tasks)
        self._lost = lost

    async def caught_up(self, writes: Sequence[Written]) -> None:
        if writes:
            await until_first(super().caught_up(writes), self._lost.wait())
