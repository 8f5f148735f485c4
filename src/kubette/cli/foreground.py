"""Runs a server or a joined node in this process, until it is asked to stop."""

import asyncio
import gc
import importlib
import os
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager

from kubette.base.garbage import collect_regularly
from kubette.base.tasks import Tasks, new_loop
from kubette.cli.stopping import on_stop_request


def serve_until_stopped(running: Callable[[], AbstractAsyncContextManager[None]]) -> None:
    with asyncio.Runner(loop_factory=new_loop) as runner:
        try:
            runner.run(_serve(running))
        except asyncio.CancelledError:
            print("kubette was stopped before it was ready")


def _import_aiohttp_quickly() -> None:
    """On import it reads the system's CAs twice, a sixth of start-up, for contexts that kubette never uses."""
    chosen, os.environ["SSL_CERT_FILE"] = os.environ.get("SSL_CERT_FILE"), os.devnull
    importlib.import_module("aiohttp")
    del os.environ["SSL_CERT_FILE"]
    os.environ.update({"SSL_CERT_FILE": chosen} if chosen else {})


async def _serve(running: Callable[[], AbstractAsyncContextManager[None]]) -> None:
    loop, stopping = asyncio.get_running_loop(), asyncio.Event()
    starting = asyncio.current_task()

    def stop() -> None:
        if starting and not stopping.is_set():
            starting.cancel()
        stopping.set()

    on_stop_request(lambda: None if loop.is_closed() else loop.call_soon_threadsafe(stop))
    _import_aiohttp_quickly()
    async with Tasks() as tasks, running():
        starting = None
        # Start-up, for which `main` turned the collector off, makes only objects that stay.
        gc.freeze()
        # Decoded objects come and go by the ten thousand and hold no cycles, so the regular collections are enough.
        gc.set_threshold(200_000)
        gc.enable()
        tasks.keep(collect_regularly, "collecting garbage")
        await stopping.wait()
