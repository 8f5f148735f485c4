"""Notices nodes that fall silent, and taints nodes by their conditions."""

from collections.abc import Iterable
from contextlib import suppress

from kubette.api.conditions import condition_of, find_condition, set_condition
from kubette.api.ids import LEASES, NODES, PODS
from kubette.api.objects import Key, Object, dig, key_of
from kubette.api.status import NotFound
from kubette.base.clock import Deadline, Instant
from kubette.control.reconciler import Context, Reconciler
from kubette.control.triggers import Trigger, own
from kubette.controllers.cluster.node_taints import (
    ZoneHealth,
    by_health,
    is_being_emptied,
    is_unready,
    wanted_taints,
    zone_of,
)
from kubette.rules.pods import by_node, is_ready, node_name_of
from kubette.rules.taints import taints_of

GRACE_SECONDS, STARTUP_GRACE_SECONDS = 50, 60
_KUBELET_CONDITIONS = ("Ready", "MemoryPressure", "DiskPressure", "PIDPressure")


class NodeLifecycle(Reconciler):
    name = "node-lifecycle-controller"
    source = "node-controller"

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._nodes, self._pods = self.informers[NODES], self.informers[PODS]
        self._health, self._pods_by_node = self._nodes.index(by_health), self._pods.index(by_node)
        self._in_zone = self._nodes.index(lambda node: (zone_of(node),))
        # By this controller's own clock, since that of a node may be wrong.
        self._last_heard: dict[Key, Instant] = {}
        self._renewing: set[Key] = set()
        self._unready: dict[Key, None] = {}
        self._unswept: set[Key] = set()
        """Unready nodes that may have pods which still count as ready."""
        self._paces: dict[str | None, float | None] = {}
        self._last_eviction: dict[str, tuple[Instant, Key]] = {}

    def triggers(self) -> Iterable[Trigger]:
        self._nodes.observe(self._node_changed)
        # All Leases, since the garbage collector watches those anyway, and one watch costs half as much as two.
        self.informers[LEASES].maintain(self._lease_changed)
        self._pods.observe(self._pod_changed)
        return (own(NODES),)

    def _pod_changed(self, _: Object | None, new: Object | None) -> None:
        if self._unready and new and is_ready(new) and (key := Key("", node_name_of(new))) in self._unready:
            self._unswept.add(key)
            self.queue.add(key)

    def _lease_changed(self, name: Key, _: Object | None, lease: Object | None) -> None:
        if lease and name.namespace == "kube-node-lease" and (key := Key("", name.name)) in self._last_heard:
            self._renewing.add(key)
            self._last_heard[key] = self.clock.now()

    def _node_changed(self, old: Object | None, new: Object | None) -> None:
        key = key_of(new or old or {})
        self._unready.pop(key, None)
        self._unswept.discard(key)
        if new is None:
            del self._last_heard[key]
            self._renewing.discard(key)
        elif old is None or _heartbeat(old) != _heartbeat(new):
            self._last_heard[key] = self.clock.now()
        if new and is_unready(new):
            self._unready[key] = None
            self._unswept.add(key)
        # Whether they may be emptied depends on how many others are ready.
        paces = {zone: self._pace(zone) for node in (old, new) if node for zone in (None, zone_of(node))}
        if not paces.items() <= self._paces.items():
            self._paces |= paces
            for other in self._unready:
                self.queue.add(other)
        if old and not self._in_zone.count(zone := zone_of(old)):
            self._paces.pop(zone, None)
            self._last_eviction.pop(zone, None)

    def _pace(self, zone: str | None) -> float | None:
        """Seconds between the evictions of a zone's nodes, or None while there are none. No zone is the cluster."""
        health = ZoneHealth(self._health.count((zone, True)), self._health.count((zone, False)))
        if zone is None:
            # With no node ready, the fault is probably the control plane's.
            return None if health.unready and not health.ready else 0
        return health.eviction_interval()

    async def reconcile(self, key: Key) -> Instant | None:
        if (node := self._nodes.get(key)) is None:
            return None
        now, ready = self.clock.now(), condition_of(node, "Ready")
        silent_at = self._last_heard[key] + (GRACE_SECONDS if ready else STARTUP_GRACE_SECONDS)
        if key in self._renewing:
            silent_at = Deadline(silent_at)
        lost = dig(ready, "status") == "Unknown"
        if now >= silent_at and not lost:
            await self.client.update_status(NODES, node, _unknown(node, now))
            self.events.normal(node, "NodeNotReady", f"Node {key} status is now: NodeNotReady")
            return None
        turn = self._turn_to_evict(node, now) if is_unready(node) else None
        taints = wanted_taints(node, now, evict=turn is not None and turn <= now)
        if taints != taints_of(node):
            patch = {"metadata": {"resourceVersion": node["metadata"]["resourceVersion"]}, "spec": {"taints": taints}}
            if turn is not None and turn <= now and not is_being_emptied(node):
                self._last_eviction[zone_of(node)] = now, key
            await self.client.patch(NODES, key, patch)
        if key in self._unswept:
            await self._mark_pods_unready(key)
        return min((when for when in (None if lost else silent_at, turn) if when and when > now), default=None)

    def _turn_to_evict(self, node: Object, now: Instant) -> Instant | None:
        """None while its pods must stay."""
        if self._pace(None) is None:
            return None
        if is_being_emptied(node):
            return now
        if (interval := self._pace(zone := zone_of(node))) is None:
            return None
        last, whose = self._last_eviction.get(zone, (now, key_of(node)))
        # A node whose taint lost a race with another write keeps its turn.
        return last if whose == key_of(node) else last + interval

    async def _mark_pods_unready(self, key: Key) -> None:
        ready = [pod for pod in self._pods_by_node.objects(key.name) if is_ready(pod)]
        if not ready:
            self._unswept.discard(key)
        for pod in ready:
            status = dict(pod["status"])
            set_condition(status, "Ready", False, self.clock.now())
            with suppress(NotFound):
                await self.client.update_status(PODS, pod, status)
                self.events.warning(pod, "NodeNotReady", "Node is not ready")


def _heartbeat(node: Object) -> object:
    """Changes when the node's agent reports, and not when this controller does."""
    ready = condition_of(node, "Ready") or {}
    return ready.get("reason") != "NodeStatusNeverUpdated" and ready.get("lastHeartbeatTime")


def _unknown(node: Object, now: Instant) -> Object:
    status = dict(node["status"])
    for kind in _KUBELET_CONDITIONS:
        if last := find_condition(status, kind):
            why, heard = ("NodeStatusUnknown", "Kubelet stopped posting node status."), last.get("lastHeartbeatTime")
        else:
            why = ("NodeStatusNeverUpdated", "Kubelet never posted node status.")
            heard = node["metadata"]["creationTimestamp"]
        set_condition(status, kind, None, now, *why, lastHeartbeatTime=heard)
    return status
