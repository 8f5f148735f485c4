"""A thread with an event loop, an address and credentials: all that stays the same from one cluster to the next."""

import asyncio
import concurrent.futures
import threading
from collections.abc import Coroutine
from contextlib import AsyncExitStack
from typing import Any, TypeVar

from kubette.api.status import ServiceUnavailable
from kubette.apiserver import web
from kubette.apiserver.listener import Answering, listening
from kubette.apiserver.responses import error_response
from kubette.base.deputy import temporary_directory
from kubette.base.tasks import new_loop
from kubette.cluster.keys import load_keys
from kubette.cluster.kubeconfig import write_kubeconfig
from kubette.cluster.running import ADMIN
from kubette.cluster.serving import LOOPBACK, bind, serving_tls
from kubette.cluster.settings import Settings
from kubette.cluster.snapshots import Snapshot

_T = TypeVar("_T")


class Site:
    def __init__(self) -> None:
        self.keys = load_keys(None)
        self.tenants: list[Answering] = []
        """The last one answers."""
        self.revision = 0
        """No cluster here has used a later one."""
        self.bases: dict[str, Snapshot] = {}
        self._stack, self._closing = AsyncExitStack(), asyncio.Event()
        self.directory = self._stack.enter_context(temporary_directory("kubette-"))
        self.kubeconfig = self.directory / "kubeconfig"
        self._bound = self._stack.enter_context(bind(0))
        self.port: int = self._bound.getsockname()[1]
        self.url = f"https://{LOOPBACK}:{self.port}"
        credential = self.keys.authority.issue_client(ADMIN.name, ADMIN.groups)
        write_kubeconfig(self.kubeconfig, self.url, self.keys.authority.certificate, credential)
        self._loop = new_loop()
        self._thread = threading.Thread(target=self._work, name="kubette", daemon=True)
        self._thread.start()
        self.run(self._listen())

    def run(self, job: Coroutine[Any, Any, _T]) -> _T:
        """Run something on the site's loop, from any other thread."""
        future = asyncio.run_coroutine_threadsafe(job, self._loop)
        try:
            return future.result()
        except concurrent.futures.CancelledError:
            raise RuntimeError("the cluster stopped during this call") from None
        finally:
            # After Ctrl-C, or a test's time-out.
            future.cancel()

    def close(self) -> None:
        self._loop.call_soon_threadsafe(self._closing.set)
        self._thread.join()

    def _work(self) -> None:
        with asyncio.Runner(loop_factory=lambda: self._loop) as runner:
            runner.run(self._until_closed())

    async def _until_closed(self) -> None:
        async with self._stack:
            await self._closing.wait()

    async def _listen(self) -> None:
        tls = serving_tls(self.keys.authority, Settings())
        await self._stack.enter_async_context(listening(self._answer, self._bound, tls))

    async def _answer(self, http: web.BaseRequest) -> web.StreamResponse:
        if not self.tenants:
            return error_response(ServiceUnavailable("no cluster runs now: the test needs the kubette_cluster fixture"))
        return await self.tenants[-1](http)
