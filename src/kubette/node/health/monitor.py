"""Watches a node's memory, disk and processes, and reclaims them when they run short."""

import logging
import math
from collections.abc import Iterable, Mapping

from kubette.api.objects import Key
from kubette.api.timestamps import parse_duration
from kubette.base.clock import Instant, Renewal
from kubette.control.reconciler import Context, Reconciler
from kubette.control.triggers import Trigger
from kubette.node.health.image_collector import ImageCollector
from kubette.node.health.meter import Meter
from kubette.node.health.pressure import Pressure
from kubette.node.health.thresholds import MEMORY, PIDS, POD_MEMORY, RESOURCES, Observation, Threshold, thresholds_of
from kubette.node.health.victims import eviction_message, next_victim
from kubette.node.heartbeat import Heartbeat
from kubette.node.host import Host
from kubette.node.lifecycle import Waiting, grace_period
from kubette.node.node_status import Health, NodeSpec, reserved_by
from kubette.node.runtime import MachineStats, RuntimeFailure
from kubette.node.worker import PodWorker
from kubette.rules.pods import is_finished

log = logging.getLogger(__name__)

PERIOD = 2
_HARD_GRACE, _CLEAN_UP_SECONDS = 1, 30


class Monitor(Reconciler):
    """It has one key, and evicts one pod at a time."""

    name = "kubelet"

    def __init__(
        self,
        context: Context,
        spec: NodeSpec,
        host: Host,
        memory_bytes: int,
        workers: Mapping[Key, PodWorker],
        heartbeat: Heartbeat,
    ) -> None:
        """`memory_bytes` is the node's capacity."""
        super().__init__(context)
        self.events.host, config = spec.name, spec.config
        self._config, self._runtime, self._workers, self._heartbeat = config, host.runtime, workers, heartbeat
        self._memory_bytes = memory_bytes
        self._reserved_bytes = reserved_by(config)["memory"].units
        thresholds = thresholds_of(
            config.eviction_hard or {},
            config.eviction_soft,
            config.eviction_soft_grace_period,
            config.eviction_minimum_reclaim,
        )
        self.pressure = Pressure(thresholds, parse_duration(config.eviction_pressure_transition_period))
        self._meter = Meter(host, self.clock, workers.values)
        self._images = ImageCollector(host.runtime, config)
        self._observed: dict[str, Observation] = {}
        self._victim: PodWorker | None = None
        self._victim_gone_by: Instant = 0

    def triggers(self) -> Iterable[Trigger]:
        return ()

    async def begin(self) -> None:
        """The first look comes before the Node is registered, so that it never claims to be well when it is not."""
        await self._look()

    def start(self) -> None:
        super().start()
        self.queue.add(Key("", "health"))

    async def reconcile(self, key: Key) -> Instant:
        try:
            await self._images.tidy((await self._look()).disk, self.clock.now())
            if self.pressure.due and not self._is_evicting():
                await self._relieve()
        except RuntimeFailure as error:
            log.warning("%s cannot check its health: %s", self.events.host, error)
        soon = self.clock.now() + PERIOD
        if self._victim or self.pressure.changes_at:
            return min(soon, self.pressure.changes_at or soon)
        return Renewal.at(soon, PERIOD)

    async def _look(self) -> MachineStats:
        machine = await self._runtime.machine_stats()
        self._observed = await self._observe(machine)
        self.pressure.observe(self._observed, self.clock.now())
        if not machine.trouble:
            await self._images.look(self.clock.now())
        self._heartbeat.publish(Health(self.pressure.conditions, self._images.images, trouble=machine.trouble))
        if not self._is_evicting():
            self._victim = None
        return machine

    async def _observe(self, machine: MachineStats) -> dict[str, Observation]:
        """All files of a node are on one file system. Some file systems count no inodes."""
        disk, used = machine.disk, machine.used
        files = {"ephemeral-storage": Observation(disk.available_bytes, disk.capacity_bytes)}
        if disk.inodes:
            files["inodes"] = Observation(disk.free_inodes, disk.inodes)
        observed = {signal: files[resource] for signal, resource in RESOURCES.items() if resource in files}
        observed[MEMORY] = Observation(max(0, self._memory_bytes - used.memory_working_set_bytes), self._memory_bytes)
        observed[PIDS] = Observation(max(0, machine.most_processes - used.processes), machine.most_processes)
        if self._reserved_bytes:
            room, taken = (
                self._memory_bytes - self._reserved_bytes,
                sum(p.memory_bytes for p in await self._meter.pods()),
            )
            observed[POD_MEMORY] = Observation(max(0, room - taken), room)
        return observed

    def _is_evicting(self) -> bool:
        """Until the last victim has ended and the API shows it, what it holds says nothing about the others."""
        if (victim := self._victim) is None or self.clock.now() >= self._victim_gone_by:
            return False
        return not (victim.has_ended and (is_finished(victim.pod) or victim not in self._workers.values()))

    async def _relieve(self) -> None:
        resource = self.pressure.due[0].resource
        self.events.warning(self._heartbeat.node, "EvictionThresholdMet", f"Attempting to reclaim {resource}")
        if resource in ("ephemeral-storage", "inodes"):
            await self._remove_dead_containers()
            await self._images.look(self.clock.now())
            await self._images.free(math.inf, self.clock.now())
            await self._look()
        if self.pressure.due:
            await self._evict(self.pressure.due[0])

    async def _remove_dead_containers(self) -> None:
        """Those of pods that are over, with their logs."""
        for worker in [each for each in self._workers.values() if each.has_ended and is_finished(each.pod)]:
            for sandbox in list(worker.runs.sandboxes):
                await self._runtime.remove_sandbox(sandbox.id)

    async def _evict(self, threshold: Threshold) -> None:
        pods = [pod for pod in await self._meter.pods() if pod.worker.facts.slots and not pod.worker.facts.failure]
        if threshold.resource == "ephemeral-storage":
            pods = [await self._meter.with_disk(pod) for pod in pods]
        if (victim := next_victim(threshold.resource, pods)) is None:
            return
        most = self._config.eviction_max_pod_grace_period if threshold.grace else _HARD_GRACE
        grace = min(grace_period(victim.worker.pod), math.inf if most < 0 else most)
        message = eviction_message(threshold, self._observed[threshold.signal], victim)
        victim.worker.evict(Waiting("Evicted", message), grace)
        self._victim, self._victim_gone_by = victim.worker, self.clock.now() + grace + _CLEAN_UP_SECONDS
