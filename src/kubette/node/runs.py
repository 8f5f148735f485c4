"""What the runtime holds of one pod: its sandboxes, and the last two runs of each container."""

from collections.abc import Iterable, Mapping

from kubette.api.dialer import LogOptions
from kubette.api.objects import Object
from kubette.node.host import Host
from kubette.node.lifecycle import Slot, containers_of
from kubette.node.runtime import ContainerStatus, SandboxStatus

_MESSAGE_BYTES_OF_POD = 12 * 1024
_LOG_LINES_IN_MESSAGE, _LOG_BYTES_IN_MESSAGE = 80, 2048


class Runs:
    def __init__(
        self, host: Host, uid: str, sandboxes: Iterable[SandboxStatus], reported: Iterable[ContainerStatus]
    ) -> None:
        self._host, self._runtime, self._uid = host, host.runtime, uid
        self.sandboxes = list(sandboxes)
        self._reported = {run.name: run for run in reported}
        self._messages: dict[str, str] = {}

    @property
    def sandbox(self) -> SandboxStatus | None:
        """The one in which containers can start."""
        return self.sandboxes[-1] if self.sandboxes and self.sandboxes[-1].ready else None

    async def slots(self, pod: Object, starting: Mapping[str, int]) -> list[Slot]:
        """The attempts in `starting` are left out, since their hooks have yet to end. Older runs are removed."""
        if (last := self.sandbox) and self._host.disk:  # A real one may end with its first process.
            self.sandboxes[-1] = next((s for s in await self._runtime.list_sandboxes() if s.id == last.id), last)
        known = {name: {run.attempt: run} for name, run in self._reported.items()}
        for sandbox in list(self.sandboxes):
            runs = await self._runtime.list_containers(sandbox.id)
            if not runs and sandbox is not self.sandboxes[-1]:
                await self._runtime.remove_sandbox(sandbox.id)
                self.sandboxes.remove(sandbox)
            for run in runs:
                if starting.get(run.name) == run.attempt:
                    continue
                if run.state == "created":
                    await self._runtime.remove_container(run.id)
                else:
                    known.setdefault(run.name, {})[run.attempt] = run
        present, slots = self.sandboxes[-1].id if self.sandboxes else None, []
        containers = list(containers_of(pod))
        room = _MESSAGE_BYTES_OF_POD // len(containers)
        for container, role in containers:
            runs = [run for _, run in sorted(known.get(container["name"], {}).items(), reverse=True)]
            for run in runs[2:]:
                self._messages.pop(run.id, None)
                await self._runtime.remove_container(run.id)
            current, previous = [*[await self._with_message(container, run, room) for run in runs[:2]], None, None][:2]
            here = bool(current and current.sandbox_id == present and self.sandbox)
            slots.append(Slot(container, role, current, previous, here))
        return slots

    async def bytes_written(self, slot: Slot) -> int:
        return await self._runtime.container_disk_usage(slot.current.id) if slot.current and slot.running else 0

    async def stop(self) -> None:
        for index, sandbox in enumerate(self.sandboxes):
            await self._runtime.stop_sandbox(sandbox.id)
            self.sandboxes[index] = sandbox._replace(ready=False)

    async def remove(self) -> None:
        while self.sandboxes:
            await self._runtime.remove_sandbox(self.sandboxes[-1].id)
            self.sandboxes.pop()

    async def _with_message(self, container: Object, run: ContainerStatus, room: int) -> ContainerStatus:
        """Adds the termination message."""
        if run.state != "exited" or run.message or not run.sandbox_id:
            return run
        if run.id not in self._messages:
            message = disk.termination_message(self._uid, run.name, run.attempt) if (disk := self._host.disk) else b""
            if not message and run.exit_code and container.get("terminationMessagePolicy") == "FallbackToLogsOnError":
                async for chunk in self._runtime.read_logs(run.id, LogOptions(tail_lines=_LOG_LINES_IN_MESSAGE)):
                    message = (message + chunk)[-_LOG_BYTES_IN_MESSAGE:]
            self._messages[run.id] = message[:room].decode(errors="replace")
        return run._replace(message=self._messages[run.id])
