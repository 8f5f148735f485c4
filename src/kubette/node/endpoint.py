"""What a node answers when the API server dials it."""

import socket
from collections.abc import AsyncGenerator, Sequence
from contextlib import suppress

import msgspec

from kubette.api.dialer import LogOptions, NodeUsage, Page, Usage
from kubette.api.ids import PODS
from kubette.api.objects import Key, Object, dig, key_of
from kubette.api.status import BadRequest, NotFound
from kubette.api.streams import Connect, Run
from kubette.api.timestamps import format_time
from kubette.node import streams
from kubette.node.agent import Agent
from kubette.node.lifecycle import container_statuses
from kubette.node.runtime import ContainerStats, RuntimeFailure

_WAITING_FOR = {"ErrImagePull": "image can't be pulled", "ImagePullBackOff": "trying and failing to pull image"}
# CPU use is the difference of two samples, which must be this far apart.
_SHORTEST_WINDOW, _LONGEST_WINDOW = 0.5, 60


def logged_run(status: Object, pod: str, container: str, *, previous: bool) -> str:
    """The id of the run whose log is meant."""
    entry = next((each for each in container_statuses(status) if each["name"] == container), None)
    subject = f'container "{container}" in pod "{pod}"'
    if entry is None:
        raise BadRequest(f"{subject} is not available")
    waiting, last = dig(entry, "state", "waiting", "reason"), dig(entry, "lastState", "terminated", "containerID")
    if previous and not last:
        raise BadRequest(f"previous terminated {subject} not found")
    if waiting and not last:
        raise BadRequest(f"{subject} is waiting to start: {_WAITING_FOR.get(waiting, waiting)}")
    if not (run := last if previous or waiting else entry.get("containerID")):
        raise BadRequest(f"{subject} is terminated")
    return str(run).rpartition("/")[2]


class Endpoint:
    def __init__(self, agent: Agent) -> None:
        self._agent, self._runtime, self._clock = agent, agent.host.runtime, agent.clock
        self._samples: dict[str, ContainerStats] = {}

    async def logs(
        self, pod: Key, container: str, options: LogOptions, *, previous: bool = False
    ) -> AsyncGenerator[bytes, None]:
        if pod not in self._agent.pods:
            raise NotFound.of(PODS, pod.name)
        worker = self._agent.worker_of(pod)
        status = worker.status() if worker and worker.facts.slots else {}
        return self._read(logged_run(status, pod.name, container, previous=previous), options)

    async def _read(self, run: str, options: LogOptions) -> AsyncGenerator[bytes, None]:
        chunks = self._runtime.read_logs(run, options)
        try:
            async for chunk in chunks:
                yield chunk
        except RuntimeFailure:
            yield f"unable to retrieve container logs for {self._runtime.name}://{run}".encode()
        finally:
            if isinstance(chunks, AsyncGenerator):
                await chunks.aclose()

    async def exec(self, pod: Key, container: str, command: Sequence[str]) -> Run:
        return streams.executor(self._runtime, self._agent.worker_of(pod), container, command)

    async def attach(self, pod: Key, container: str) -> Run:
        return streams.attacher(self._runtime, self._agent.worker_of(pod), container)

    async def port_forward(self, pod: Key) -> Connect:
        return streams.forwarder(self._runtime, self._agent.worker_of(pod))

    async def connect(self, address: str, port: int) -> socket.socket:
        return await self._runtime.connect(address, port)

    async def page(self, path: str) -> Page:
        match path:
            case "/healthz":
                return Page("text/plain", b"ok")
            case "/configz":
                return _json({"kubeletconfig": self._agent.spec.config})
            case "/stats/summary":
                return _json(_summary(self._agent.spec.name, await self.usage()))
        raise NotFound(f"a kubette node does not serve {path}")

    async def usage(self) -> NodeUsage:
        running = {
            slot.current.id: (key_of(worker.pod), slot.name)
            for worker in self._agent.workers.values()
            for slot in worker.facts.slots
            if slot.current and slot.running
        }
        before, after = self._samples, await self._sample(list(running))
        if not all(_rate(before.get(run), stats) is not None for run, stats in after.items()):
            await self._clock.sleep(_SHORTEST_WINDOW)
            before, after = after, await self._sample(list(after))
        self._samples = after
        pods: dict[Key, dict[str, Usage]] = {}
        for run, stats in after.items():
            pod, name = running[run]
            pods.setdefault(pod, {})[name] = Usage(_rate(before.get(run), stats) or 0, stats.memory_working_set_bytes)
        total = Usage(*map(sum, zip(*(usage for each in pods.values() for usage in each.values()), strict=True)))
        spans = [stats.at - before[run].at for run, stats in after.items() if stats.cpu_nanocores is None]
        return NodeUsage(self._clock.now(), max(spans, default=_SHORTEST_WINDOW), total, pods)

    async def _sample(self, runs: list[str]) -> dict[str, ContainerStats]:
        samples = {}
        for run in runs:
            # It may just have ended.
            with suppress(RuntimeFailure, OSError):
                samples[run] = await self._runtime.container_stats(run)
        return samples


def _json(value: object) -> Page:
    return Page("application/json", msgspec.json.encode(value))


def _summary(name: str, usage: NodeUsage) -> Object:
    def stats(used: Usage) -> Object:
        time = format_time(usage.at)
        cpu = {"time": time, "usageNanoCores": used.cpu_nanocores}
        return {"cpu": cpu, "memory": {"time": time, "workingSetBytes": used.memory_bytes}}

    pods = [
        {"podRef": pod._asdict(), "containers": [{"name": each, **stats(used)} for each, used in containers.items()]}
        for pod, containers in usage.pods.items()
    ]
    return {"node": {"nodeName": name, **stats(usage.total)}, "pods": pods}


def _rate(before: ContainerStats | None, after: ContainerStats) -> int | None:
    if after.cpu_nanocores is not None:
        return after.cpu_nanocores
    if before and _SHORTEST_WINDOW <= (span := after.at - before.at) <= _LONGEST_WINDOW:
        return max(0, int((after.cpu_nanoseconds - before.cpu_nanoseconds) / span))
    return None
