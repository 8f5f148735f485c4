"""Builds nodes that run real containers. Import it only where `why_unavailable` finds no reason against."""

import asyncio
from collections.abc import AsyncIterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from pathlib import Path
from typing import NamedTuple

from kubette.base.clock import Clock
from kubette.base.errors import UserError
from kubette.base.netns import NetworkNamespace
from kubette.network.fabric import Fabric
from kubette.network.pods import RoutedPodNetwork
from kubette.node.images import ImageStore
from kubette.node.oci.helper import SOCKET
from kubette.node.oci.helper_client import Helper
from kubette.node.oci.runtime import OciRuntime


class RealNode(NamedTuple):
    name: str
    runtime: OciRuntime
    namespace: NetworkNamespace
    """For the node's ServiceProxy."""


async def stop_other_nodes(directory: Path, keep: Sequence[str] = ()) -> None:
    """Stop what a crash left running on nodes that this run does not have."""
    for socket in directory.glob(f"*/{SOCKET}"):
        if socket.parent.name not in keep:
            async with Helper.running(socket.parent, socket.parent.name):
                pass


@asynccontextmanager
async def real_nodes(
    directory: Path,
    names: Sequence[str],
    images: ImageStore,
    clock: Clock,
    cidrs: Sequence[str],
    *,
    program: str | None = None,
) -> AsyncIterator[list[RealNode]]:
    """Start or adopt the nodes, each in a directory of its name. `cidrs` are the cluster's pod and Service ranges.

    On leaving, every container ends.
    """
    stacks = [AsyncExitStack() for _ in names]
    try:
        try:
            await stop_other_nodes(directory, names)
            helpers = [
                await stack.enter_async_context(Helper.running(directory / name, name))
                for stack, name in zip(stacks, names, strict=True)
            ]
            nodes = []
            for number, (stack, helper) in enumerate(zip(stacks, helpers, strict=True)):
                fabric = Fabric(await helpers[0].lasting_network("fabric"), cidrs)
                await fabric.connect(number, helper.network)
                network = RoutedPodNetwork(helper.network, fabric, number)
                running = OciRuntime.running(helper, network, images, clock, program=program)
                nodes.append(RealNode(helper.hostname, await stack.enter_async_context(running), helper.network))
        except OSError as error:
            raise UserError(f"cannot set up real nodes: {error}") from error
        yield nodes
    finally:
        # All at once, so that their containers share one grace period.
        for outcome in await asyncio.gather(*(stack.aclose() for stack in stacks), return_exceptions=True):
            if outcome:
                raise outcome
