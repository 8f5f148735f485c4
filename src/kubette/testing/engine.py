"""The life of one test cluster, on its site's loop: it starts, is saved and restored, and stops."""

import asyncio
import zlib
from collections import deque
from contextlib import AsyncExitStack, suppress
from dataclasses import replace
from functools import partial

import msgspec

from kubette.api.ids import EVENTS, LEASES
from kubette.api.objects import Key, Object
from kubette.api.replies import Single
from kubette.apiserver import web
from kubette.base.clock import Clock, Instant, RealClock, VirtualClock, system_time
from kubette.cluster.hosted import Machines, hosted_cluster
from kubette.cluster.running import RunningCluster
from kubette.cluster.serving import frontend_of
from kubette.cluster.snapshots import Snapshot, pour, revision_of, take_snapshot, time_of
from kubette.node.kubelet_config import read_kubelet_config
from kubette.node.simulated.scripts import Scripts
from kubette.store.contract import Change
from kubette.store.memory import MemoryStore
from kubette.testing.manifests import FOUNDATIONS, apply_request
from kubette.testing.names import Served, resource_of
from kubette.testing.options import Options
from kubette.testing.site import Site
from kubette.testing.traffic import NotingFrontend, Traffic

_MANAGER = "kubette"
_MOST_CHANGES = 200
_MOST_BASES = 32
_CATCH_UP_SECONDS = 2
_UNREMARKABLE = (str(EVENTS), str(LEASES))
_PRISTINE: dict[str, Snapshot] = {}
"""Only a memo: a snapshot never changes, and these follow from the options alone."""


class _RememberingStore(MemoryStore):
    """Keeps its last changes, whatever a jump in time compacts."""

    def __init__(self, revision: int) -> None:
        super().__init__(revision)
        self.recent: deque[Change] = deque(maxlen=_MOST_CHANGES)

    def _publish(self, change: Change) -> None:
        super()._publish(change)
        if change.resource not in _UNREMARKABLE:
            self.recent.append(change)


class _Saved(Snapshot):
    """While it stays in memory, a snapshot also holds the containers and scripts."""

    def __init__(self, objects: Snapshot, machines: Machines) -> None:
        super().__init__(objects._content)
        self._machines = machines


class Engine:
    running: RunningCluster
    clock: Clock
    store: _RememberingStore

    def __init__(self, site: Site, options: Options) -> None:
        self.site, self.options = site, options
        self.traffic = Traffic(options.quiet)
        self.partitioned: set[str] = set()
        self.moving = asyncio.Lock()
        """Held while time moves or the cluster is replaced."""
        self._stack = AsyncExitStack()
        self._up = asyncio.Event()
        """Outside requests wait for it, so that none gets into a base or meets half a cluster."""
        self._answering: dict[int, asyncio.Transport | None] = {}

    async def start(self) -> None:
        """From a snapshot of the first cluster that had these options, which takes half the time."""
        options = self.options
        # A base may hold what this site's keys have signed.
        bases = self.site.bases if options.base else _PRISTINE
        plain = options._replace(base=()).with_settings(kubelet_config=None)
        name = (
            repr(plain)
            + msgspec.json.encode([options.base, read_kubelet_config(options.settings.kubelet_config)]).decode()
        )
        self.site.tenants.append(self._answer)
        try:
            if options.real:  # No snapshot holds real containers, or what they write.
                await self._boot(None, None)
                self._up.set()  # The base's own pods may need the API.
                await self.apply(list(options.base), "default")
                return
            if (base := bases.get(name)) is None:
                await self._boot(None, options.start)
                await self.apply(list(options.base), "default")
                if len(bases) >= _MOST_BASES:
                    bases.clear()
                base = bases[name] = await self.snapshot()
                await self._halt()
            await self._boot(base, options.start)
            self._up.set()
        except BaseException:
            await self.stop()
            raise

    async def stop(self) -> None:
        self.site.tenants.remove(self._answer)
        await self._halt()

    async def catch_up(self) -> None:
        """Settle after a change. With real containers that could last as long as a pull or a grace period."""
        if not self.options.real:
            await self.clock.settle()
            return
        with suppress(TimeoutError):
            await self.clock.settle(_CATCH_UP_SECONDS)

    async def snapshot(self) -> Snapshot:
        await self.catch_up()
        objects = take_snapshot(self.store, self.clock.now())
        return objects if self.options.real else _Saved(objects, Machines.of(self.running.nodes))

    async def restore(self, snapshot: Snapshot) -> None:
        async with self.moving:
            await self._halt()
            await self._boot(snapshot, time_of(snapshot))
            self._up.set()

    async def _boot(self, snapshot: Snapshot | None, now: Instant | None) -> None:
        site, options = self.site, self.options
        settings = replace(options.settings, port=site.port)
        self.clock = VirtualClock(int(system_time()) if now is None else now) if options.virtual else RealClock()
        self.store = _RememberingStore(max(site.revision, revision_of(snapshot) if snapshot else 0) + 1)
        self.traffic.expired_before = self.store.revision
        if snapshot:
            uids = await pour(snapshot, self.store)
            # The seed alone would make the UIDs that the snapshot holds once more.
            if settings.seed is not None:
                settings = replace(settings, seed=zlib.crc32(repr((settings.seed, uids)).encode()))
        machines = snapshot._machines if isinstance(snapshot, _Saved) and not options.real else self._new_machines()
        hosted = hosted_cluster(settings, self.clock, self.store, site.keys, machines)
        self.running = await self._stack.enter_async_context(hosted)
        self.running.plane.intercept(lambda handle: self.traffic.guarding(handle, self.clock))
        self._frontend = frontend_of(self.running.plane, partial(NotingFrontend, self.traffic))
        self._stack.push_async_callback(self._send_clients_away)
        await self.catch_up()
        self.store.recent.clear()

    def _new_machines(self) -> Machines:
        scripts = Scripts()
        scripts.short_time = self.options.short_time
        return Machines([(spec, None) for spec in self.options.nodes], scripts)

    async def _halt(self) -> None:
        self._up.clear()
        self.partitioned.clear()
        self.traffic.faults.clear()
        await self._stack.aclose()
        if hasattr(self, "store"):
            self.site.revision = max(self.site.revision, self.store.revision)

    async def _send_clients_away(self) -> None:
        """Watches learn that they must list again. Whatever else does not end at once is cut off."""
        self.traffic.expire(self.store.revision + 1)
        for _ in range(10):
            await asyncio.sleep(0)
        for transport in filter(None, self._answering.values()):
            transport.abort()

    async def _answer(self, http: web.BaseRequest) -> web.StreamResponse:
        await self._up.wait()
        self._answering[id(http)] = http.transport
        try:
            return await self._frontend(http)
        finally:
            del self._answering[id(http)]

    def served(self) -> list[Served]:
        return [
            Served(each.id, each.kind, each.namespaced, (*each.short_names, each.singular or each.id.plural))
            for each in self.running.plane.catalog
        ]

    async def apply(self, objects: list[Object], namespace: str) -> list[Object]:
        applied: dict[int, Object] = {}
        for first in (True, False):
            served = self.served()
            for index, obj in enumerate(objects):
                if (obj["kind"] in FOUNDATIONS) == first:
                    request = apply_request(obj, resource_of(served, obj), namespace, _MANAGER)
                    reply = await self.running.client.send(request)
                    assert isinstance(reply, Single)
                    applied[index] = reply.document.decode()
            await self.catch_up()
        return [applied[index] for index in range(len(objects))]

    def partition(self, node: str) -> None:
        self.running.nodes.partition(node)
        self.partitioned.add(node)

    def heal(self, node: str) -> None:
        self.running.nodes.heal(node)
        self.partitioned.discard(node)

    async def expire_versions(self) -> None:
        # A revision that no client has seen, so that those which list again get one that has not expired.
        mark = await self.store.swap("marks.kubette.dev", Key("", "expiry"), 0, {"metadata": {}})
        await self.store.swap("marks.kubette.dev", mark.key, mark.revision, None)
        self.store.compact(self.store.revision)
        self.traffic.expire(self.store.revision)

    async def advance_to(self, end: Instant) -> None:
        assert isinstance(self.clock, VirtualClock)
        await self.clock.advance_to(end, self._let_clients_act)

    async def _let_clients_act(self) -> None:
        if await self.traffic.pause():
            await self.catch_up()
