"""What the sandboxes and containers of a node have in common."""

import asyncio
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from kubette.base.clock import Clock
from kubette.base.deputy import Deputy
from kubette.base.tasks import Tasks
from kubette.base.trees import remove_sparing_mounts
from kubette.node.oci.abilities import Abilities
from kubette.node.oci.bundle_mounts import BundleMounts
from kubette.node.oci.cgroups import NodeCgroups
from kubette.node.oci.engine import Engine, finishes
from kubette.node.oci.helper_client import Helper
from kubette.node.runtime import ContainerStatus


class Node(NamedTuple):
    helper: Helper
    engine: Engine
    cgroups: NodeCgroups
    abilities: Abilities
    clock: Clock
    tasks: Tasks
    exited: Callable[[ContainerStatus], None]
    deputy: Deputy
    cdi_directories: Sequence[Path] = ()

    async def release(self, bundle: Path) -> None:
        """Leave no process, cgroup or mount of a container."""
        await self.engine.delete(bundle)
        patience = 1
        # After a crash, conmon may still have been making it.
        while not await finishes(self.engine.wait(bundle), within=patience):
            await self.engine.delete(bundle)
            patience *= 2
        await BundleMounts(self.helper, bundle).remove()

    async def erase(self, directory: Path) -> None:
        """From outside the node, where none of its mounts can be seen, and so no file of a volume."""
        with suppress(FileNotFoundError):
            await asyncio.to_thread(self.deputy.call, remove_sparing_mounts, directory)
