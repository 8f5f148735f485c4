"""The node agent: runs the pods that are bound to one node, and reports on them."""

import asyncio
import logging
from collections.abc import Iterable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from kubette.api.ids import PODS
from kubette.api.objects import Key, Object, dig, is_terminating, key_of, uid_of
from kubette.api.quantity import parse_quantity
from kubette.api.status import ApiError, Conflict, NotFound
from kubette.base.clock import Instant
from kubette.control.cache import Cache
from kubette.control.reconciler import Context, Reconciler
from kubette.control.triggers import Trigger
from kubette.node.commons import Commons
from kubette.node.features import declared_features
from kubette.node.heartbeat import Heartbeat
from kubette.node.host import Host
from kubette.node.kubelet_config import with_defaults
from kubette.node.lifecycle import NEVER, container_statuses, grace_period
from kubette.node.node_status import NodeSpec, allocatable_of, capacity_of, check_reserved
from kubette.node.occupancy import Occupancy
from kubette.node.parts import Parts
from kubette.node.placement.assembly import placer_for
from kubette.node.pod_status import rejected_status
from kubette.node.references import References
from kubette.node.runtime import ContainerStatus, Machine, RuntimeFailure, SandboxStatus
from kubette.node.static_pods import ReadPod, StaticPods, mirrored_uid
from kubette.node.work_keys import name_and_uid, work_key, work_key_of
from kubette.rules.pods import is_finished

if TYPE_CHECKING:
    from kubette.node.extensions import Extensions
    from kubette.node.health.monitor import Monitor
    from kubette.node.worker import PodWorker

log = logging.getLogger(__name__)

_REPORT_RETRY_SECONDS, _RUNTIME_RETRY_SECONDS = 10, 2


class Agent(Reconciler):
    name = "kubelet"
    width = 1 << 16
    """No pod waits for another."""

    def __init__(
        self, context: Context, spec: NodeSpec, host: Host, machine: Machine, read_pod: ReadPod, commons: Commons
    ) -> None:
        super().__init__(context)
        self.events.host = spec.name
        spec = spec._replace(config=with_defaults(spec.config, is_real=host.disk is not None))
        self.spec, self.host = spec, host
        capacity = capacity_of(spec, machine)
        check_reserved(capacity, spec)
        self._fields = f"spec.nodeName={spec.name}"
        self._heartbeat = Heartbeat(context, spec, host.runtime, machine, commons.heartbeats, self.hasten)
        self._heartbeat.features = declared_features(context.gates, spec.config, machine, is_real=bool(host.disk))
        self.placer = placer_for(spec, host, machine, context.gates, self._revisit)
        self.workers: dict[Key, PodWorker] = {}
        # A real node measures its whole machine, whatever share of it is offered to pods.
        self.memory_bytes = machine.memory_bytes if host.disk else parse_quantity(capacity["memory"]).units
        self._extensions, self._monitor = self._extensions_for(context), self._monitor_for(context)
        sysctls = spec.config.allowed_unsafe_sysctls
        self._occupancy = Occupancy(
            context, self._heartbeat, self.placer, commons, sysctls, self.workers, self._pod, self.queue.add
        )
        self._parts = Parts(
            spec,
            host,
            machine.address,
            allocatable_of(capacity, spec.config),
            self.client,
            self.clock,
            self.tasks,
            self.events,
            References(context),
            self._occupancy.reallocate,
            self.placer,
            commons,
            machine.other_addresses,
            self._extensions.drivers if self._extensions else None,
        )
        self._static, self._read_pod = StaticPods(spec.name, self.client, self.clock, self._static_changed), read_pod
        self._left_over: dict[Key, list[SandboxStatus]] = {}
        self._on_its_way: dict[Key, Object] = {}
        """The status that a running pod is being given."""
        self._has_swept = False

    def _extensions_for(self, context: Context) -> "Extensions | None":
        if not (disk := self.host.disk):
            return None
        from kubette.node.drivers import DriverSite
        from kubette.node.extensions import Extensions

        site = DriverSite(context, self.spec.name, disk.kubelet_dir, self.host.runtime.files, self.hasten)
        return Extensions(site, self.events, self.placer, self.workers, self._heartbeat.offer)

    def _monitor_for(self, context: Context) -> "Monitor | None":
        """A simulated node with no threshold has nothing to watch."""
        if not (self.host.disk or self.spec.config.eviction_hard or self.spec.config.eviction_soft):
            return None
        from kubette.node.health.monitor import Monitor

        return Monitor(context, self.spec, self.host, self.memory_bytes, self.workers, self._heartbeat)

    def triggers(self) -> Iterable[Trigger]:
        return (Trigger(PODS, lambda pod: (work_key_of(pod),), when=self._is_news, fields=self._fields),)

    def _is_news(self, old: Object, new: Object) -> bool:
        """The echo of its own report needs no turn, and tells that the worker may rest."""
        status = self._on_its_way.pop(key := work_key_of(new), None)
        if status is None or new != old | {
            "metadata": old["metadata"] | {"resourceVersion": _version(new)},
            "status": status,
        }:
            return True
        self.workers[key].rest(self.pods.documents[key_of(new)])
        return False

    async def register(self) -> None:
        """From then on the Node is Ready."""
        if self._monitor:
            await self._monitor.begin()
        await self._heartbeat.register()

    async def take_over(self) -> None:
        """Adopt what runs on the node, and go to work."""
        self.host.runtime.on_exit(self._exited)
        for sandbox in await self.host.runtime.list_sandboxes():
            key = work_key(sandbox.config.namespace, sandbox.config.name, sandbox.config.uid)
            self._left_over.setdefault(key, []).append(sandbox)
            self.queue.add(key)
        if disk := self.host.disk:
            for uid in disk.pods() - {each[0].config.uid for each in self._left_over.values()}:
                await asyncio.to_thread(disk.tear_down, uid)
        for each in self._parts.drivers.pods() if self._parts.drivers else ():
            self.queue.add(work_key(*each))
        self.pods.observe(self._occupancy.note)
        if path := self.spec.config.static_pod_path:
            self._static.scan(Path(path), self._read_pod)
            self.tasks.keep(partial(self._static.follow, Path(path), self._read_pod), "reading static pods")
        if files := self.host.runtime.files:
            self.tasks.keep(partial(files.rotate_logs, self.spec.config.log_limits), "rotating logs")
        if self._extensions:
            await self._extensions.start()
        self.start()
        if self._monitor:
            self._monitor.start()

    @property
    def pods(self) -> Cache:
        return self.informers.informer(PODS, fields=self._fields).cache

    def find_pod(self, key: Key) -> Object | None:
        return self._static.get(key) or self.pods.get(key)

    def worker_of(self, pod: Key) -> "PodWorker | None":
        return self.workers.get(work_key_of(found)) if (found := self.pods.get(pod)) else None

    def hasten(self) -> None:
        """Look at every pod again."""
        for worker in self.workers.values():
            worker.hasten()

    def _revisit(self) -> None:
        for key in self.workers:
            self.queue.add(key)

    def resume(self) -> None:
        """Report at once what could not be reported while the API server was out of reach."""
        self._heartbeat.resume()
        for pod in self.pods.all():
            self.queue.add(work_key_of(pod))
        self.hasten()

    async def reconcile(self, key: Key) -> Instant | None:
        await self._parts.commons.pods.take_turn()
        try:
            return await self._advance(key)
        except RuntimeFailure as error:
            log.info("%s cannot go on with %s: %s", self.spec.name, key, error)
            if worker := self.workers.get(key):
                self.events.warning(worker.pod, "FailedKillPod" if worker.facts.ending else "FailedSync", str(error))
            return self.clock.now() + _RUNTIME_RETRY_SECONDS

    async def _advance(self, key: Key) -> Instant | None:
        if not self._has_swept:
            self._has_swept = True
            self._occupancy.sweep(self._left_over)
        self._on_its_way.pop(key, None)
        pod, is_first_turn = self._pod(key), key not in self.workers
        if is_first_turn and pod is None:
            await self._clear_away(key)
        if is_first_turn and not (pod and await self._take_on(key, pod)):
            return None
        worker = self.workers[key]
        wake = await worker.step(pod)
        # As a kubelet's reports do, the first one skips a state that is already over.
        if is_first_turn and await worker.starts_at_once():
            wake = await worker.step(self._pod(key))
        try:
            await self._conclude(key, worker)
            await self._mirror(key)
        except (Conflict, NotFound):
            # The watch is about to bring the news, and another turn with it.
            pass
        except ApiError as error:
            log.info("%s cannot report on %s: %s", self.spec.name, key, error)
            wake = min(wake, self.clock.now() + _REPORT_RETRY_SECONDS)
        return None if wake == NEVER else wake

    def _pod(self, key: Key) -> Object | None:
        name, uid = name_and_uid(key)
        pod = self.pods.get(name)
        if pod and uid_of(pod) == uid and mirrored_uid(pod) is None:
            return pod
        return self._static.find(name, uid, pod)

    def _static_changed(self, old: Object | None, new: Object | None) -> None:
        self._occupancy.note(old, new)
        if pod := new or old:
            self.queue.add(work_key_of(pod))

    async def _set_status(self, pod: Object, status: Object) -> bool:
        """Returns whether the API had it already."""
        if self._static.has(pod):
            self._static.note_status(key_of(pod), status)
            return False
        return _version(await self.client.update_status(PODS, pod, status)) == _version(pod)

    async def _mirror(self, key: Key) -> None:
        name, _ = name_and_uid(key)
        await self._static.mirror(name, self.pods.get(name), lambda: self._heartbeat.node)

    async def _clear_away(self, key: Key) -> None:
        """What an earlier run of the agent has left of a pod that is gone."""
        _, uid = name_and_uid(key)
        for sandbox in self._left_over.get(key, ()):
            await self.host.runtime.remove_sandbox(sandbox.id)
        if self._left_over.pop(key, None) and self.host.disk:
            await asyncio.to_thread(self.host.disk.tear_down, uid)
        if self._parts.drivers:
            self._parts.drivers.release(uid)
        await self._mirror(key)

    async def _take_on(self, key: Key, pod: Object) -> bool:
        """Returns whether the pod is now in a worker's hands."""
        from kubette.node.worker import PodWorker

        is_new = key not in self._occupancy and key not in self._left_over
        will_run = not (is_finished(pod) or is_terminating(pod))
        if is_new and will_run and (refused := await self._occupancy.admit(key, pod)):
            if not self._occupancy.make_room(key, pod, refused):
                await self._set_status(pod, rejected_status(pod, refused, self.clock.now()))
                self.events.warning(pod, *refused)
            return False
        self.workers[key] = PodWorker(self._parts, pod, self._left_over.pop(key, ()), partial(self.queue.add, key))
        if not is_new and will_run and (refused := await self._occupancy.place(key, pod)):
            self.workers[key].evict(refused, grace_period(pod))
        return True

    async def _report(self, key: Key, worker: "PodWorker", pod: Object) -> None:
        is_static, status = self._static.has(pod), self._status_of(worker)
        document = None if is_static else self.pods.documents[key_of(pod)]
        if not (is_static or worker.facts.ending):
            self._on_its_way[key] = status
        try:
            if await self._set_status(pod, status) and document:
                self._on_its_way.pop(key, None)
                worker.rest(document)
        except ApiError:
            self._on_its_way.pop(key, None)
            raise

    async def _conclude(self, key: Key, worker: "PodWorker") -> None:
        """Report on the step, and remove a pod that was told to go and has ended."""
        pod, ended = self._pod(key), worker.has_ended
        if pod and _version(pod) != _version(worker.pod):
            return
        # Once the API shows the end, there is nothing to add.
        if pod and not (ended and is_finished(pod) and not _shows_running(pod)):
            await self._report(key, worker, pod)
        elif pod and not self._static.has(pod):
            worker.rest(self.pods.documents[key_of(pod)])
        if not (ended and worker.is_released) or (pod and not is_terminating(pod)):
            return
        await worker.runs.remove()
        if pod is None:
            del self.workers[key]
        elif self._static.has(pod):
            self._static.forget(key_of(pod))
        elif pod["metadata"].get("deletionGracePeriodSeconds"):
            await self.client.delete(PODS, key_of(pod), uid=uid_of(pod), grace=0)

    def _status_of(self, worker: "PodWorker") -> Object:
        status = worker.status()
        if self._extensions:
            self._extensions.devices.note_health(worker.pod, status)
        return status

    def _exited(self, run: ContainerStatus) -> None:
        for key, worker in self.workers.items():
            if not worker.has_ended and any(sandbox.id == run.sandbox_id for sandbox in worker.runs.sandboxes):
                self.queue.add(key)


def _version(pod: Object) -> str:
    return str(pod["metadata"]["resourceVersion"])


def _shows_running(pod: Object) -> bool:
    return any(dig(entry, "state", "running") for entry in container_statuses(pod["status"]))
