"""`kubette up`."""

import argparse
import shlex
import shutil
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from kubette.base.errors import UserError
from kubette.cli.detach import announce, launch_detached
from kubette.cli.settings import server_settings
from kubette.cluster.data_dir import DataDir


def up(options: argparse.Namespace) -> None:
    settings = server_settings(options)
    if DataDir(options.data_dir).identity.exists():
        raise UserError(
            f"{options.data_dir} belongs to a joined node. Run `kubette join`, or choose another --data-dir"
        )
    if options.detach and not options.detached:
        launch_detached(options.words)
        return

    from kubette.base.clock import RealClock
    from kubette.cli.foreground import serve_until_stopped

    @asynccontextmanager
    async def running() -> AsyncIterator[None]:
        from kubette.cluster.running import running_cluster

        async with running_cluster(settings, RealClock()) as cluster:
            export = f"export KUBECONFIG={shlex.quote(str(settings.kubeconfig))}"
            first = f"{'kubectl' if shutil.which('kubectl') else 'kubette'} get namespaces"
            announce(options, f"kubette is ready at {cluster.url}. To use it:\n\n    {export}\n    {first}\n")
            yield

    serve_until_stopped(running)
