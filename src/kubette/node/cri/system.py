"""What differs between operating systems on a CRI node."""

from collections.abc import Sequence
from pathlib import Path
from typing import Protocol

from kubette.base.clock import Instant
from kubette.node.logs import Watcher
from kubette.node.runtime import (
    ContainerConfig,
    ImageStatus,
    Machine,
    MachineStats,
    Mount,
    Resources,
    SandboxConfig,
    SandboxStatus,
)
from kubette.rpc.messages import Message


class System(Protocol):
    """A section is `{"linux": ...}` or `{"windows": ...}`. Methods may raise RuntimeFailure or OSError."""

    @property
    def watcher(self) -> Watcher | None:
        """Without one, logs are followed by polling."""

    def machine(self, directory: Path) -> Machine:
        """The runtime adds the address and the handlers."""

    def machine_stats(self, directory: Path, now: Instant) -> MachineStats: ...

    def sandbox_section(self, config: SandboxConfig) -> Message: ...

    def container_section(self, config: ContainerConfig, sandbox: SandboxConfig, image: ImageStatus) -> Message: ...

    def resources_section(self, resources: Resources) -> Message:
        """Of an update to a running container."""

    def mounts(self, config: ContainerConfig, sandbox: SandboxStatus, directory: Path) -> list[Mount]:
        """The container's, none of them pinned any more, and the hosts file. `directory` is for its use alone."""

    def release_mounts(self, directory: Path) -> None:
        """Undo `mounts`, however far it came. After that, all below the directory may be deleted."""

    def mount_memory(self, directory: Path, size: int, group: int | None) -> None: ...

    def mount_huge_pages(self, directory: Path, page_size: int, group: int | None) -> None: ...

    def limit_pod(self, config: SandboxConfig) -> None:
        """Apply the limits of a pod as a whole, once its sandbox runs and after each resize."""

    def release_pod(self, config: SandboxConfig) -> None:
        """Nothing of the pod runs any more. It may block for a moment."""

    def share_out(self, pods: Sequence[SandboxConfig]) -> None:
        """These are the pods that run now."""

    def processes(self, sandbox: SandboxConfig, container_id: str) -> int:
        """CRI's stats do not count them. Zero if unknown."""
