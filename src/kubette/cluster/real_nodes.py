"""Builds nodes that run real containers. Import it only where `why_unavailable` finds no reason against."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Iterable, Mapping, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from pathlib import Path
from typing import NamedTuple, TypeVar

from kubette.base.clock import Clock
from kubette.base.netns import NetworkNamespace
from kubette.network.fabric import Fabric
from kubette.network.pods import RoutedPodNetwork
from kubette.node.images import ImageStore
from kubette.node.oci.helper import SOCKET
from kubette.node.oci.helper_client import Helper
from kubette.node.oci.runtime import OciRuntime
from kubette.node.oci.support import Unavailable

_T = TypeVar("_T")


class RealNode(NamedTuple):
    name: str
    runtime: OciRuntime
    namespace: NetworkNamespace
    fabric: Fabric
    """Shared by the nodes of the machine."""


async def stop_other_nodes(directory: Path, keep: Sequence[str] = ()) -> bool:
    """Stop what a crash left running on nodes that this run does not have, and tell whether there were any."""
    others = [socket.parent for socket in directory.glob(f"*/{SOCKET}") if socket.parent.name not in keep]
    for other in others:
        async with Helper.running(other, other.name):
            pass
    return bool(others)


async def _all_at_once(jobs: Iterable[Awaitable[_T]]) -> list[_T]:
    """A failure is raised only once every job has ended."""
    results = []
    for outcome in await asyncio.gather(*jobs, return_exceptions=True):
        if isinstance(outcome, BaseException):
            raise outcome
        results.append(outcome)
    return results


@asynccontextmanager
async def real_nodes(
    directory: Path,
    names: Sequence[str],
    images: ImageStore,
    clock: Clock,
    cidrs: Sequence[str],
    *,
    program: str | None = None,
    numbers: Mapping[str, int] = {},
    cdi: Sequence[Path] = (),
) -> AsyncIterator[list[RealNode]]:
    """Start or adopt the nodes, each in a directory of its name. `cidrs` are the cluster's pod and Service ranges.

    On leaving, every container ends.
    """
    stacks = [AsyncExitStack() for _ in names]
    try:
        try:
            await stop_other_nodes(directory, names)
            helpers = await _all_at_once(
                stack.enter_async_context(Helper.running(directory / name, name))
                for stack, name in zip(stacks, names, strict=True)
            )
            nodes = []
            fabric = Fabric(await helpers[0].lasting_network("fabric"), cidrs)
            if helpers[0].adopted:
                await fabric.enforce_partitions()  # Those of the run that crashed are over.
            for position, (stack, helper) in enumerate(zip(stacks, helpers, strict=True)):
                number = numbers.get(helper.hostname, position)
                await fabric.connect(number, helper.network, helper.hostname)
                network = RoutedPodNetwork(helper.network, fabric, number)
                running = OciRuntime.running(helper, network, images, clock, program=program, cdi=cdi)
                runtime = await stack.enter_async_context(running)
                nodes.append(RealNode(helper.hostname, runtime, helper.network, fabric))
        except OSError as error:
            raise Unavailable(f"real nodes cannot be set up: {error}") from error
        yield nodes
    finally:
        await _all_at_once(stack.aclose() for stack in stacks)  # Their containers share one grace period.
