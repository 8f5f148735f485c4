"""What a node answers when the API server dials it."""

import socket
from collections.abc import AsyncGenerator, Sequence

import msgspec

from kubette.api.dialer import LogOptions, NodeUsage, Page
from kubette.api.ids import PODS
from kubette.api.objects import Key, Object, dig
from kubette.api.status import BadRequest, NotFound
from kubette.api.streams import Connect, Run
from kubette.node import streams
from kubette.node.agent import Agent
from kubette.node.health.meter import Meter
from kubette.node.health.reports import node_usage, resource_metrics, summary
from kubette.node.lifecycle import container_statuses
from kubette.node.runtime import RuntimeFailure

_PROMETHEUS_TEXT = "text/plain; version=0.0.4; charset=utf-8"
_WAITING_FOR = {"ErrImagePull": "image can't be pulled", "ImagePullBackOff": "trying and failing to pull image"}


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
        self._agent, self._runtime = agent, agent.host.runtime
        self._meter = Meter(agent.host, agent.clock, agent.workers.values)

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
            case "/pods":
                pods = [
                    w.pod | {"status": w.status()} if w.facts.slots else w.pod for w in self._agent.workers.values()
                ]
                return _json({"kind": "PodList", "apiVersion": "v1", "metadata": {}, "items": pods})
            case "/stats/summary":
                return _json(await self._summary())
            case "/metrics/resource":
                return Page(_PROMETHEUS_TEXT, resource_metrics(await self._meter.sample()).encode())
        raise NotFound(f"a kubette node does not serve {path}")

    async def usage(self) -> NodeUsage:
        return node_usage(await self._meter.with_rates())

    async def _summary(self) -> Object:
        sample = await self._meter.with_rates()
        sample = sample._replace(pods=[await self._meter.with_disk(pod) for pod in sample.pods])
        image_bytes = sum(image.size for image in await self._runtime.list_images())
        return summary(self._agent.spec.name, sample, self._agent.memory_bytes, image_bytes)


def _json(value: object) -> Page:
    return Page("application/json", msgspec.json.encode(value))
