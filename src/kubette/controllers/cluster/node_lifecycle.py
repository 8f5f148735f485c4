"""Notices nodes that fall silent, and taints nodes by their conditions."""

from collections.abc import Iterable
from contextlib import suppress

from kubette.api.conditions import condition_of, find_condition, set_condition
from kubette.api.ids import LEASES, NODES, PODS
from kubette.api.objects import Key, Object, dig, key_of, name_of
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
        # By this controller's own clock, since that of a node may be wrong.
        self._last_heard: dict[Key, Instant] = {}
        self._renewing: set[Key] = set()
        self._unready: dict[Key, None] = {}
        self._last_eviction: dict[str, tuple[Instant, Key]] = {}

    def triggers(self) -> Iterable[Trigger]:
        self._nodes.observe(self._node_changed)
        self.informers.informer(LEASES, "kube-node-lease").cache.observe(self._lease_changed)
        return (own(NODES), Trigger(PODS, self._unready_node_of, lambda old, new: is_ready(new) and not is_ready(old)))

    def _unready_node_of(self, pod: Object) -> Iterable[Key]:
        return (key,) if (key := Key("", node_name_of(pod))) in self._unready else ()

    def _lease_changed(self, _: Object | None, lease: Object | None) -> None:
        if lease and (key := Key("", name_of(lease))) in self._last_heard:
            self._renewing.add(key)
            self._last_heard[key] = self.clock.now()

    def _node_changed(self, old: Object | None, new: Object | None) -> None:
        key = key_of(new or old or {})
        self._unready.pop(key, None)
        if new is None:
            del self._last_heard[key]
            self._renewing.discard(key)
        elif old is None or _heartbeat(old) != _heartbeat(new):
            self._last_heard[key] = self.clock.now()
        if new and is_unready(new):
            self._unready[key] = None
        if (old and by_health(old)) != (new and by_health(new)):
            # Whether they may be emptied depends on how many others are ready.
            for other in self._unready:
                self.queue.add(other)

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
        if is_unready(node):
            await self._mark_pods_unready(key.name)
        return min((when for when in (None if lost else silent_at, turn) if when and when > now), default=None)

    def _turn_to_evict(self, node: Object, now: Instant) -> Instant | None:
        """None while its pods must stay. With no node ready, the fault is probably the control plane's."""
        count, zone = self._health.count, zone_of(node)
        if count((None, False)) and not count((None, True)):
            return None
        if is_being_emptied(node):
            return now
        interval = ZoneHealth(count((zone, True)), count((zone, False))).eviction_interval()
        if interval is None:
            return None
        last, whose = self._last_eviction.get(zone, (now, key_of(node)))
        # A node whose taint lost a race with another write keeps its turn.
        return last if whose == key_of(node) else last + interval

    async def _mark_pods_unready(self, node_name: str) -> None:
        for pod in self._pods_by_node.objects(node_name):
            if is_ready(pod):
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
