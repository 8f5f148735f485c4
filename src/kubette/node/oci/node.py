"""What the sandboxes and containers of a node have in common."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

from kubette.base.clock import Clock
from kubette.base.tasks import Tasks
from kubette.node.oci.abilities import Abilities
from kubette.node.oci.bundle_mounts import BundleMounts
from kubette.node.oci.cgroups import NodeCgroups
from kubette.node.oci.engine import Engine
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
    cdi_directories: Sequence[Path] = ()

    async def release(self, bundle: Path) -> None:
        """Leave no process, cgroup or mount of a container."""
        await self.engine.delete(bundle)
        await self.engine.wait(bundle)
        await BundleMounts(self.helper, bundle).remove()
