"""The node agent: runs the pods that are bound to one node, and reports on them."""

import asyncio
import logging
from collections.abc import Iterable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from kubette.api.ids import NODES, PODS
from kubette.api.objects import Key, Object, dig, is_terminating, key_of, name_of, namespace_of, uid_of
from kubette.api.quantity import parse_quantity
from kubette.api.status import ApiError, Conflict, NotFound
from kubette.base.clock import Instant
from kubette.control.cache import Cache
from kubette.control.reconciler import Context, Reconciler
from kubette.control.triggers import Trigger
from kubette.node.admission import Claim, claim_of, is_critical, refusal, refusal_under_pressure
from kubette.node.allocation import as_allocated, reported_by, resize_refusal
from kubette.node.commons import Commons
from kubette.node.features import declared_features, feature_refusal
from kubette.node.heartbeat import Heartbeat
from kubette.node.host import Host
from kubette.node.kubelet_config import with_defaults
from kubette.node.lifecycle import NEVER, Waiting, container_statuses, grace_period
from kubette.node.node_status import NodeSpec, allocatable_of, capacity_of, check_reserved
from kubette.node.parts import Parts
from kubette.node.placement.assembly import placer_for
from kubette.node.pod_status import rejected_status
from kubette.node.references import References
from kubette.node.runtime import ContainerStatus, Machine, RuntimeFailure, SandboxStatus
from kubette.node.static_pods import ReadPod, StaticPods, mirrored_uid
from kubette.rules.pods import is_finished

if TYPE_CHECKING:
    from kubette.node.extensions import Extensions
    from kubette.node.health.monitor import Monitor
    from kubette.node.worker import PodWorker

log = logging.getLogger(__name__)

_REPORT_RETRY_SECONDS, _RUNTIME_RETRY_SECONDS = 10, 2


def _work_key(namespace: str, name: str, uid: str) -> Key:
    """A pod may still be ending here when another of its name arrives."""
    return Key(namespace, f"{name}_{uid}")


def _work_keys(pod: Object) -> tuple[Key]:
    return (_work_key(namespace_of(pod), name_of(pod), mirrored_uid(pod) or uid_of(pod)),)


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
        self._heartbeat = Heartbeat(context, spec, host.runtime, machine, self.hasten)
        self._heartbeat.features = declared_features(context.gates, spec.config, machine, is_real=bool(host.disk))
        self.placer = placer_for(spec, host, machine, context.gates, self._revisit)
        self.workers: dict[Key, PodWorker] = {}
        # A real node measures its whole machine, whatever share of it is offered to pods.
        self.memory_bytes = machine.memory_bytes if host.disk else parse_quantity(capacity["memory"]).units
        self._extensions, self._monitor = self._extensions_for(context), self._monitor_for(context)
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
            self._reallocate,
            self.placer,
            commons,
            machine.other_addresses,
            self._extensions.drivers if self._extensions else None,
        )
        self._static, self._read_pod = StaticPods(spec.name, self.client, self.clock, self._static_changed), read_pod
        self._left_over: dict[Key, list[SandboxStatus]] = {}
        self._claims: dict[Key, Claim] = {}
        self._awaiting_room: set[Key] = set()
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
        return (Trigger(PODS, _work_keys, fields=self._fields),)

    async def register(self) -> None:
        """From then on the Node is Ready."""
        if self._monitor:
            await self._monitor.begin()
        await self._heartbeat.register()

    async def take_over(self) -> None:
        """Adopt what runs on the node, and go to work."""
        self.host.runtime.on_exit(self._exited)
        for sandbox in await self.host.runtime.list_sandboxes():
            key = _work_key(sandbox.config.namespace, sandbox.config.name, sandbox.config.uid)
            self._left_over.setdefault(key, []).append(sandbox)
            self.queue.add(key)
        if disk := self.host.disk:
            for uid in disk.pods() - {each[0].config.uid for each in self._left_over.values()}:
                await asyncio.to_thread(disk.tear_down, uid)
        for each in self._parts.drivers.pods() if self._parts.drivers else ():
            self.queue.add(_work_key(*each))
        self.pods.observe(self._note_claim)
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
        return self.workers.get(_work_keys(found)[0]) if (found := self.pods.get(pod)) else None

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
            self.queue.add(*_work_keys(pod))
        self.hasten()

    async def reconcile(self, key: Key) -> Instant | None:
        await self._parts.commons.take_turn()
        try:
            return await self._advance(key)
        except RuntimeFailure as error:
            log.info("%s cannot go on with %s: %s", self.spec.name, key, error)
            if worker := self.workers.get(key):
                self.events.warning(worker.pod, "FailedKillPod" if worker.facts.ending else "FailedSync", str(error))
            return self.clock.now() + _RUNTIME_RETRY_SECONDS

    async def _advance(self, key: Key) -> Instant | None:
        if not self._has_swept:
            self._sweep()
        pod = self._pod(key)
        if (is_first_turn := key not in self.workers) and not await self._take_on(key, pod):
            return None
        worker = self.workers[key]
        wake = await worker.step(pod)
        # As a kubelet's reports do, the first one skips a state that is already over.
        if is_first_turn and await worker.starts_at_once():
            return None
        try:
            await self._report(key, worker)
            await self._mirror(key)
        except (Conflict, NotFound):
            # The watch is about to bring the news, and another turn with it.
            pass
        except ApiError as error:
            log.info("%s cannot report on %s: %s", self.spec.name, key, error)
            wake = min(wake, self.clock.now() + _REPORT_RETRY_SECONDS)
        return None if wake == NEVER else wake

    def _sweep(self) -> None:
        """Take back what was set aside for pods that ended while the agent was down."""
        self._has_swept = True
        alive = (pod for key in (*self._claims, *self._left_over) if (pod := self._pod(key)) and not is_finished(pod))
        for uid in self.placer.held().keys() - set(map(uid_of, alive)):
            self.placer.release(uid)

    def _pod(self, key: Key) -> Object | None:
        name, _, uid = key.name.rpartition("_")
        pod = self.pods.get(Key(key.namespace, name))
        if pod and uid_of(pod) == uid and mirrored_uid(pod) is None:
            return pod
        return self._static.find(Key(key.namespace, name), uid, pod)

    def _static_changed(self, old: Object | None, new: Object | None) -> None:
        self._note_claim(old, new)
        if pod := new or old:
            self.queue.add(*_work_keys(pod))

    async def _set_status(self, pod: Object, status: Object) -> bool:
        """Returns whether the API had it already."""
        if self._static.has(pod):
            self._static.note_status(key_of(pod), status)
            return False
        return _version(await self.client.update_status(PODS, pod, status)) == _version(pod)

    async def _mirror(self, key: Key) -> None:
        name = Key(key.namespace, key.name.rpartition("_")[0])
        await self._static.mirror(name, self.pods.get(name), lambda: self._heartbeat.node)

    async def _take_on(self, key: Key, pod: Object | None) -> bool:
        """Returns whether the pod is now in a worker's hands."""
        if pod is None:
            for sandbox in self._left_over.get(key, ()):
                await self.host.runtime.remove_sandbox(sandbox.id)
            if self._left_over.pop(key, None) and self.host.disk:
                await asyncio.to_thread(self.host.disk.tear_down, key.name.rpartition("_")[2])
            if self._parts.drivers:
                self._parts.drivers.release(key.name.rpartition("_")[2])
            await self._mirror(key)
            return False
        is_new = key not in self._claims and key not in self._left_over
        will_run = not (is_finished(pod) or is_terminating(pod))
        if is_new and will_run and (refused := await self._admit(key, pod) or await self._place(key, pod)):
            if is_critical(pod) and refused.reason.startswith("OutOf") and self._make_room(pod):
                self._awaiting_room.add(key)
                return False
            await self._set_status(pod, rejected_status(pod, refused, self.clock.now()))
            self.events.warning(pod, *refused)
            return False
        from kubette.node.worker import PodWorker

        self.workers[key] = PodWorker(self._parts, pod, self._left_over.pop(key, ()), partial(self.queue.add, key))
        if not is_new and will_run and (refused := await self._place(key, pod)):
            self.workers[key].evict(refused, grace_period(pod))
        return True

    async def _place(self, key: Key, pod: Object) -> Waiting | None:
        refused = await self.placer.admit(as_allocated(pod, reported_by(pod)))
        if refused and key not in self.workers:
            self._claims.pop(key, None)
        elif not (current := self._pod(key)) or is_finished(current):
            self.placer.release(uid_of(pod))
        return refused

    def _make_room(self, pod: Object) -> bool:
        from kubette.node.health.preemption import make_room

        claims = {self.workers[key]: claim for key, claim in self._claims.items() if key in self.workers}
        return make_room(pod, self._heartbeat.node, claims, self.spec.config.allowed_unsafe_sysctls)

    async def _admit(self, key: Key, pod: Object) -> Waiting | None:
        node, sysctls = self._heartbeat.node, self.spec.config.allowed_unsafe_sysctls
        if refused := feature_refusal(self.gates, pod, node):
            return refused
        pressures = self._monitor.pressure.conditions if self._monitor else ()
        if not is_critical(pod) and (refused := refusal_under_pressure(pod, pressures)):
            return refused
        claim = self._parts.commons.shared(claim_of(pod))
        if refusal(pod, claim, node, self._claims.values(), sysctls):
            # The scheduler may have seen a change to the Node that has not come here yet.
            node = await self.client.get(NODES, Key("", self.spec.name))
            if refused := refusal(pod, claim, node, self._claims.values(), sysctls):
                return refused
        if (current := self._pod(key)) and not is_finished(current):
            self._claims[key] = claim
        return None

    def _note_claim(self, old: Object | None, new: Object | None) -> None:
        """A pod holds its share of the node from its admission until the API shows that it has ended."""
        old, new = (pod if pod and mirrored_uid(pod) is None else None for pod in (old, new))
        ended = old and (new is None or is_finished(new) or uid_of(new) != uid_of(old))
        if old and ended:
            self.placer.release(uid_of(old))
        if old and ended and self._claims.pop(_work_keys(old)[0], None):
            self._retry_resizes()
            while self._awaiting_room:
                self.queue.add(self._awaiting_room.pop())
        if new and not is_finished(new) and dig(new, "status", "startTime") and _work_keys(new)[0] not in self._claims:
            self._claims[_work_keys(new)[0]] = self._parts.commons.shared(claim_of(as_allocated(new, reported_by(new))))

    def _reallocate(self, pod: Object) -> Waiting | None:
        (key,) = _work_keys(pod)
        others = [claim for each, claim in self._claims.items() if each != key]
        if refused := resize_refusal(pod, self._heartbeat.node, self._claims.get(key), others):
            return refused
        if key in self._claims:
            self._claims[key] = claim_of(pod)
            self._retry_resizes()
        return None

    def _retry_resizes(self) -> None:
        waiting = [key for key, worker in self.workers.items() if worker.awaits_room]
        for key in sorted(waiting, key=lambda key: -self.workers[key].pod["spec"].get("priority", 0)):
            self.queue.add(key)

    async def _report(self, key: Key, worker: "PodWorker") -> None:
        pod, ended = self._pod(key), worker.has_ended
        if pod and _version(pod) != _version(worker.pod):
            return
        if pod:
            document = None if self._static.has(pod) else self.pods.documents[key_of(pod)]
            # Once the API shows the end, there is nothing to add.
            is_over = ended and is_finished(pod) and not _shows_running(pod)
            if (is_over or await self._set_status(pod, self._status_of(worker))) and document:
                worker.rest(document)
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
