"""Registers a node, and keeps its Lease and status fresh."""

import logging
from collections.abc import Callable, Iterable, Mapping

from kubette.api.ids import LEASES, NODES
from kubette.api.objects import Key, Object, dig, put, uid_of
from kubette.api.quantity import Quantity
from kubette.api.replies import Document
from kubette.api.status import ApiError, Conflict
from kubette.api.timestamps import format_micro_time
from kubette.base.clock import Instant, Renewal
from kubette.control.reconciler import Context, Reconciler
from kubette.control.triggers import Trigger
from kubette.node.commons import Turnstile
from kubette.node.node_status import PRESSURES, Health, NodeSpec, last_heartbeat, new_node, node_status
from kubette.node.runtime import Machine, Runtime, RuntimeFailure

log = logging.getLogger(__name__)

RENEW_SECONDS, LEASE_SECONDS, REPORT_SECONDS = 10, 40, 300


def _after(last: Instant, period: float) -> Renewal:
    return Renewal.at(last + period, period)


class Heartbeat(Reconciler):
    """Its two keys are the Node's and the Lease's. As upstream, a deleted Node stays so until the next start."""

    name = "kubelet"

    def __init__(
        self,
        context: Context,
        spec: NodeSpec,
        runtime: Runtime,
        machine: Machine,
        turnstile: Turnstile,
        connected: Callable[[], None],
    ) -> None:
        """`connected` is called when the node has got its pod ranges, and when its runtime goes or comes back."""
        super().__init__(context)
        self.events.host = spec.name
        self._spec, self._runtime, self._machine, self._connected = spec, runtime, machine, connected
        self._key, self._lease_key = Key("", spec.name), Key("kube-node-lease", spec.name)
        self._fields = f"metadata.name={spec.name}"
        self._turnstile, self._version = turnstile, ""
        self._lease: Object | None = None
        """Its metadata, as it was last written."""
        self._renewed: Instant = 0
        self.health = Health()
        self._cidrs: list[str] = []
        self._devices: Mapping[str, tuple[int, int]] = {}
        self.features: list[str] = []
        self._node: Document | None = None
        self._uid = ""

    @property
    def node(self) -> Object:
        """As it was last seen. Empty until it is registered."""
        return self._node.decode() if self._node else {}

    def triggers(self) -> Iterable[Trigger]:
        return (Trigger(NODES, lambda _: (self._key, self._lease_key), fields=self._fields),)

    async def register(self) -> None:
        """On return the Node is Ready, unless it was there before and may not be changed now."""
        self._version = f"{self._runtime.name}://{await self._runtime.version()}"
        wanted = new_node(self._spec, self._machine, self._runtime.name)
        known = await self.client.find(NODES, self._key)
        first_status = {"status": self._status({}, self.clock.now())}
        self._see(Document.of(known or await self.client.create(NODES, wanted | first_status)))
        try:
            if known:
                known = await self.client.patch(NODES, self._key, {"metadata": wanted["metadata"]})
                status = self._status(known.get("status") or {}, self.clock.now())
                self._see(Document.of(await self.client.patch(NODES, self._key, {"status": status}, "status")))
            await self._renew()
        except ApiError as error:
            # The admission webhook that is down may be waiting for this very node to run it.
            log.warning("%s cannot report yet: %s", self._spec.name, error)
        await self._take_cidrs(self.node)
        self.start()

    def _see(self, node: Document) -> None:
        if node is not self._node:
            self._node, self._uid = node, uid_of(node.decode())

    def publish(self, health: Health) -> None:
        before, self.health = self.health, health
        for kind in {*health.pressures} - {*before.pressures}:
            log.warning("%s has %s, so it refuses new pods and may evict some", self._spec.name, kind)
        if self._node and health != before:
            self.queue.add(self._key)
            for kind in sorted({*health.pressures} ^ {*before.pressures}):
                reason = f"NodeHas{PRESSURES[kind][kind in before.pressures]}"
                self.events.normal(self.node, reason, f"Node {self._spec.name} status is now: {reason}")
        if self._node and bool(health.trouble) != bool(before.trouble):
            reason = "NodeNotReady" if health.trouble else "NodeReady"
            self.events.normal(self.node, reason, f"Node {self._spec.name} status is now: {reason}")
            self._connected()

    def offer(self, devices: Mapping[str, tuple[int, int]]) -> None:
        """Of each resource that a plugin offers, all devices and the healthy ones."""
        before, self._devices = self._devices, devices
        if self._node and devices != before:
            self.queue.add(self._key)

    def resume(self) -> None:
        self.queue.add(self._key)
        self.queue.add(self._lease_key)

    async def reconcile(self, key: Key) -> Instant | None:
        await self._turnstile.take_turn()
        nodes = self.informers.informer(NODES, fields=self._fields).cache
        if (node := nodes.documents.get(self._key)) is None:
            return None
        self._see(node)
        try:
            return await (self._report() if key == self._key else self._renew())
        except Conflict:
            raise
        except (ApiError, RuntimeFailure) as error:
            # A growing back-off would keep the node NotReady long after a partition has healed.
            log.info("%s: %s", self._spec.name, error)
            return _after(self.clock.now(), RENEW_SECONDS)

    def _status(self, old: Object, heartbeat: Instant) -> Object:
        status = node_status(old, self._spec, self._machine, self._version, self.health, heartbeat)
        for resource, counts in self._devices.items():
            status["capacity"][resource], status["allocatable"][resource] = (str(Quantity.of(n)) for n in counts)
        put(status, "declaredFeatures", self.features)
        return status

    async def _report(self) -> Instant:
        await self._take_cidrs(node := self.node)
        old, now = node.get("status") or {}, self.clock.now()
        last = last_heartbeat(old)
        if now < last + REPORT_SECONDS and self._status(old, last) == old:
            return _after(last, REPORT_SECONDS)
        await self.client.update_status(NODES, node, self._status(old, now))
        return _after(now, REPORT_SECONDS)

    async def _take_cidrs(self, node: Object) -> None:
        if (cidrs := dig(node, "spec", "podCIDRs", default=[])) != self._cidrs:
            await self._runtime.set_pod_cidrs(cidrs)
            self._cidrs = cidrs
            self._connected()

    async def _renew(self) -> Instant:
        now, name = self.clock.now(), self._spec.name
        if self._lease and now < self._renewed + RENEW_SECONDS:
            return _after(self._renewed, RENEW_SECONDS)
        # After any failure it is read anew.
        held, self._lease = self._lease or dig(await self.client.find(LEASES, self._lease_key), "metadata"), None
        owner = {"apiVersion": "v1", "kind": "Node", "name": name, "uid": self._uid}
        lease = {
            "metadata": (held or self._lease_key._asdict()) | {"ownerReferences": [owner]},
            "spec": {
                "holderIdentity": name,
                "leaseDurationSeconds": LEASE_SECONDS,
                "renewTime": format_micro_time(now),
            },
        }
        written = await (self.client.update(LEASES, lease) if held else self.client.create(LEASES, lease))
        # An update that leaves them out keeps them.
        written["metadata"].pop("managedFields", None)
        self._lease, self._renewed = written["metadata"], now
        return _after(now, RENEW_SECONDS)
