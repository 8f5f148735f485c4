"""What differs between a real and a simulated node, beside the container runtime."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Literal, Protocol, TypeAlias

from kubette.api.objects import Object
from kubette.base.clock import Instant
from kubette.node.placement.checkpoint import Checkpoint
from kubette.node.runtime import ImageStatus, Runtime

if TYPE_CHECKING:
    from kubette.node.images import Credentials
    from kubette.node.volumes.disk import Disk

Purpose: TypeAlias = Literal["startup", "liveness", "readiness", "postStart", "preStop"]


class Errored(str):
    """What went wrong where a probe could not be run at all, which says nothing about its container."""


class Images(Protocol):
    """The part of `Runtime` that is about images."""

    async def image_status(self, reference: str) -> ImageStatus | None: ...

    async def pull_image(self, reference: str, credentials: Sequence["Credentials"] = ()) -> ImageStatus: ...


class Host(Protocol):
    @property
    def runtime(self) -> Runtime: ...

    @property
    def disk(self) -> "Disk | None":
        """Where volumes are kept. A simulated node keeps none."""

    @property
    def is_scripted(self) -> bool:
        """Whether a probe that passes goes on passing until its pod changes, or the agent is told to look again."""

    def checkpoint(self, name: str) -> Checkpoint:
        """It lasts as long as the containers may."""

    def images_for(self, pod: Object, container: Object, failures: int) -> Images:
        """`failures` counts the tries in a row that have not started the container."""

    def unsupported(self, pod: Object, container: Object) -> list[str]:
        """What the container asks for that this node cannot give."""

    async def perform(self, container_id: str, purpose: Purpose, handler: Object, timeout: float | None) -> str | None:
        """Run a probe or hook whose `host` and `port` are filled in. Returns what went wrong, if anything did."""

    def ready_from(self, container_id: str) -> Instant:
        """When a running container that has no readiness probe counts as ready."""
