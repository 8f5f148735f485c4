"""A node that runs real containers."""

from collections.abc import Iterator

from kubette.api.objects import Object, dig
from kubette.base.clock import Instant
from kubette.node.handlers import check_health, reach, run_command
from kubette.node.host import Images, Purpose
from kubette.node.placement.checkpoint import Checkpoint
from kubette.node.runtime import Runtime
from kubette.node.security import security_context
from kubette.node.volumes.disk import Disk


class RealHost:
    is_scripted = False

    def __init__(self, runtime: Runtime, disk: Disk) -> None:
        self.runtime, self.disk = runtime, disk

    def checkpoint(self, name: str) -> Checkpoint:
        return Checkpoint(self.disk.directory / name)

    def images_for(self, pod: Object, container: Object, failures: int) -> Images:
        return self.runtime

    def unsupported(self, pod: Object, container: Object) -> list[str]:
        return list(unsupported(pod, container))

    async def perform(self, container_id: str, purpose: Purpose, handler: Object, timeout: float | None) -> str | None:
        if "exec" in handler:
            return await run_command(self.runtime, container_id, handler["exec"].get("command") or [], timeout)
        if "grpc" in handler:
            return await check_health(self.runtime, handler["grpc"], timeout)
        is_hook = purpose in ("postStart", "preStop")
        if is_hook and "httpGet" not in handler:
            return "a hook must be exec, httpGet or sleep"
        return await reach(self.runtime, handler, timeout, is_hook=is_hook)

    def ready_from(self, container_id: str) -> Instant:
        return 0


def unsupported(pod: Object, container: Object) -> Iterator[str]:
    security = security_context(pod, container)
    asked = {
        "volumeDevices": container.get("volumeDevices"),
        "appArmorProfile": dig(security, "appArmorProfile", "type", default="Unconfined") != "Unconfined",
    }
    return (what for what, wanted in asked.items() if wanted)
