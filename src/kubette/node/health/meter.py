"""Measures what a node and its pods use."""

import asyncio
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from typing import NamedTuple

from kubette.base.clock import Clock
from kubette.node.host import Host
from kubette.node.runtime import ContainerStats, ContainerStatus, MachineStats, RuntimeFailure
from kubette.node.storage_limits import empty_dirs
from kubette.node.worker import PodWorker

# CPU use is the difference of two samples, which must be this far apart.
SHORTEST_WINDOW, _LONGEST_WINDOW = 0.5, 60


class ContainerSample(NamedTuple):
    run: ContainerStatus
    stats: ContainerStats
    disk_bytes: int = 0
    """In its log and its own files."""


class PodSample(NamedTuple):
    worker: PodWorker
    containers: list[ContainerSample]
    """Those that run."""
    volumes: Mapping[str, int] = {}
    """The bytes in each emptyDir."""

    @property
    def memory_bytes(self) -> int:
        return sum(each.stats.memory_working_set_bytes for each in self.containers)

    @property
    def processes(self) -> int:
        return sum(each.stats.processes for each in self.containers)

    @property
    def disk_bytes(self) -> int:
        on_disk = (name for name, source in empty_dirs(self.worker.pod).items() if not source.get("medium"))
        return sum(each.disk_bytes for each in self.containers) + sum(self.volumes.get(name, 0) for name in on_disk)


class Sample(NamedTuple):
    machine: MachineStats
    pods: list[PodSample]
    window: float = SHORTEST_WINDOW
    """The seconds over which CPU use was averaged."""


class Meter:
    def __init__(self, host: Host, clock: Clock, workers: Callable[[], Iterable[PodWorker]]) -> None:
        self._host, self._clock, self._workers = host, clock, workers
        self._earlier: Sample | None = None

    async def pods(self) -> list[PodSample]:
        """Those that have not ended."""
        return [await self._pod(worker) for worker in list(self._workers()) if not worker.has_ended]

    async def sample(self) -> Sample:
        return Sample(await self._host.runtime.machine_stats(), await self.pods())

    async def with_rates(self) -> Sample:
        """A sample in which every `cpu_nanocores` is set. That may take a moment."""
        before, after = self._earlier, await self.sample()
        if after.machine.used.cpu_nanocores is not None:
            return after
        span = after.machine.used.at - before.machine.used.at if before else 0
        if not (before and SHORTEST_WINDOW <= span <= _LONGEST_WINDOW and _runs(after).keys() <= _runs(before).keys()):
            await self._clock.sleep(SHORTEST_WINDOW)
            before, after = after, await self.sample()
        self._earlier, known = after, _runs(before)
        pods = [
            pod._replace(containers=[c._replace(stats=_rated(known.get(c.run.id), c.stats)) for c in pod.containers])
            for pod in after.pods
        ]
        machine = after.machine._replace(used=_rated(before.machine.used, after.machine.used))
        return Sample(machine, pods, after.machine.used.at - before.machine.used.at)

    async def with_disk(self, pod: PodSample) -> PodSample:
        """This walks the pod's files."""
        containers, volumes = list(pod.containers), pod.volumes
        for index, each in enumerate(containers):
            with suppress(RuntimeFailure, OSError):
                containers[index] = each._replace(disk_bytes=await self._host.runtime.container_disk_usage(each.run.id))
        if self._host.disk and empty_dirs(pod.worker.pod):
            with suppress(OSError):
                volumes = await asyncio.to_thread(self._host.disk.scratch_bytes, pod.worker.pod)
        return PodSample(pod.worker, containers, volumes)

    async def _pod(self, worker: PodWorker) -> PodSample:
        containers = []
        for run in worker.running:
            # It may just have ended.
            with suppress(RuntimeFailure, OSError):
                containers.append(ContainerSample(run, await self._host.runtime.container_stats(run.id)))
        return PodSample(worker, containers)


def _runs(sample: Sample) -> dict[str, ContainerStats]:
    return {each.run.id: each.stats for pod in sample.pods for each in pod.containers}


def _rated(before: ContainerStats | None, after: ContainerStats) -> ContainerStats:
    if after.cpu_nanocores is not None:
        return after
    rate = (after.cpu_nanoseconds - before.cpu_nanoseconds) / (after.at - before.at) if before else 0
    return after._replace(cpu_nanocores=max(0, int(rate)))
