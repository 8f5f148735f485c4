"""What the plugins for webhooks and policies share."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from functools import cached_property
from typing import TYPE_CHECKING, Generic, TypeVar

from kubette.admission.dynamic.matching import Matcher
from kubette.admission.plugin import Plugin, Server
from kubette.api.status import Timeout
from kubette.control.reconciler import Context

if TYPE_CHECKING:
    from kubette.admission.dynamic.evaluation import Evaluator

_T = TypeVar("_T")

MOST_SECONDS = 60


class DynamicPlugin(Plugin):
    sees_connections = True

    def __init__(self, context: Context, server: Server) -> None:
        super().__init__(context, server)
        self.server, self.matcher = server, Matcher(server.catalog, server.storage.store)

    @cached_property
    def evaluator(self) -> "Evaluator":
        from kubette.admission.dynamic.evaluation import Evaluator

        return Evaluator(self.server.authorizer)

    @asynccontextmanager
    async def in_time(self) -> AsyncIterator[None]:
        """Each webhook and expression has its limit, but there may be any number of them."""
        try:
            async with asyncio.timeout(MOST_SECONDS):
                yield
        except TimeoutError:
            raise Timeout(f"Timeout: {self.name} did not complete within {MOST_SECONDS} seconds", {}) from None


class Compiled(Generic[_T]):
    """Expressions that are compiled when a request first needs them, in a thread."""

    def __init__(self, compile_all: Callable[[], _T]) -> None:
        self._compile_all = compile_all
        self._result: asyncio.Future[_T] | None = None

    async def get(self) -> _T:
        if self._result is None:
            self._result = asyncio.get_running_loop().run_in_executor(None, self._compile_all)
        return await asyncio.shield(self._result)
