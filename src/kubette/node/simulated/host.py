"""A simulated node: scripts decide how pulls, probes and hooks turn out."""

from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

from kubette.api.objects import Object
from kubette.base.clock import Instant
from kubette.node.host import Images, Purpose
from kubette.node.images import Credentials
from kubette.node.lifecycle import NEVER, containers_of
from kubette.node.placement.checkpoint import Checkpoint
from kubette.node.runtime import ImagePullFailure, ImageStatus
from kubette.node.simulated.runtime import SimulatedRuntime
from kubette.node.simulated.scripts import Scripts


class _ScriptedImages(NamedTuple):
    runtime: SimulatedRuntime
    pull_error: str
    preloaded: bool

    async def image_status(self, reference: str) -> ImageStatus | None:
        image = await (self.runtime.pull_image if self.preloaded else self.runtime.image_status)(reference)
        return None if self.pull_error else image

    async def pull_image(self, reference: str, credentials: Sequence[Credentials] = ()) -> ImageStatus:
        if self.pull_error:
            raise ImagePullFailure(f'failed to pull and unpack image "{reference}": {self.pull_error}')
        return await self.runtime.pull_image(reference)


class SimulatedHost:
    disk = None
    is_scripted = True

    def __init__(self, runtime: SimulatedRuntime, scripts: Scripts) -> None:
        self.runtime, self._scripts = runtime, scripts

    def checkpoint(self, name: str) -> Checkpoint:
        return self.runtime.checkpoints.setdefault(name, Checkpoint(None))

    def images_for(self, pod: Object, container: Object, failures: int) -> Images:
        role = next(role for each, role in containers_of(pod) if each["name"] == container["name"])
        pull_error = ""
        # A bad annotation is reported when the container is made.
        with suppress(ValueError):
            pull_error = self._scripts.behaviour(pod, container, role, failures).pull_error
        return _ScriptedImages(self.runtime, pull_error, preloaded=container.get("imagePullPolicy") == "Never")

    def unsupported(self, pod: Object, container: Object) -> list[str]:
        return []

    async def perform(self, container_id: str, purpose: Purpose, handler: Object, timeout: float | None) -> str | None:
        return self.runtime.container(container_id).problem(purpose, handler)

    def ready_from(self, container_id: str) -> Instant:
        container = self.runtime.container(container_id)
        return container.warm_at if container.behaviour.ready else NEVER
