"""`kubette join`."""

import argparse
import os
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager

from kubette.base.clock import RealClock
from kubette.cli.detach import announce, launch_detached
from kubette.cli.foreground import serve_until_stopped
from kubette.cli.settings import node_settings
from kubette.cluster.data_dir import DataDir
from kubette.cluster.settings import Settings

_VARIABLE = "KUBETTE_TOKEN"
_TOKEN_FLAGS = ("--token", "--token-file")
_MOST_TOKEN_BYTES = 4096


def _token_text(options: argparse.Namespace) -> str:
    # Taken out, so that no program that the node starts inherits it.
    inherited = os.environ.pop(_VARIABLE, "")
    if not options.token_file:
        return str(options.token or inherited)
    with options.token_file.open("rb") as file:
        return str(file.read(_MOST_TOKEN_BYTES).decode("utf-8-sig", "replace").replace("\0", ""))


def _without_token(words: list[str]) -> Iterator[str]:
    for before, word in zip(["", *words], words, strict=False):
        if before not in _TOKEN_FLAGS and word.partition("=")[0] not in _TOKEN_FLAGS:
            yield word


def join(options: argparse.Namespace) -> None:
    data_dir, token = DataDir(options.data_dir), _token_text(options)
    if options.detach and not options.detached:
        os.environ[_VARIABLE] = token
        launch_detached([*_without_token(options.words)])
        return
    settings = Settings(data_dir=data_dir.path, **node_settings(options))

    @asynccontextmanager
    async def running() -> AsyncIterator[None]:
        from kubette.cluster.joining.running import Joining, joined_node
        from kubette.cluster.joining.token import Token

        parsed = Token.parse(token) if token else None
        joining = Joining(data_dir, options.server, parsed, options.name, dict(options.labels), options.address or "")
        async with joined_node(
            settings, joining, RealClock(), lambda why: announce(options, f"The node is waiting for a server: {why}")
        ) as node:
            announce(options, f"{node.name} has joined the cluster at {node.server}")
            yield

    serve_until_stopped(running)
