"""Lets the first real node make its namespaces on another core while the API server starts."""

from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, suppress

from kubette.cluster.data_dir import DataDir
from kubette.cluster.settings import Settings
from kubette.node.oci.support import why_unavailable

# On etcd, only the store knows what this server's nodes are called.
_FIRST_NODE = "node-0"


@asynccontextmanager
async def head_start(settings: Settings, data_dir: DataDir) -> AsyncIterator[None]:
    """The node's own start takes the helper over. That also meets any failure again, and reports it."""
    wanted = settings.runtime in ("auto", "oci") and settings.nodes and not (settings.api_only or settings.etcd)
    async with AsyncExitStack() as stack:
        if wanted and not why_unavailable(data_dir.path):
            from kubette.node.oci.helper_client import Helper

            with suppress(OSError):
                await stack.enter_async_context(Helper.launched(data_dir.real_nodes / _FIRST_NODE, _FIRST_NODE))
        yield
