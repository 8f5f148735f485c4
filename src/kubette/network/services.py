"""Keeps a node's nftables in step with Services, their EndpointSlices and the hostPorts of its pods."""

import os
from collections.abc import Iterable

from kubette.api.ids import ENDPOINT_SLICES, NODES, PODS, SERVICES
from kubette.api.objects import Key, Object, dig, key_of, labels_of
from kubette.base.netns import NetworkNamespace
from kubette.control.reconciler import Context, Reconciler
from kubette.control.triggers import Trigger
from kubette.network.conntrack import forget_stale_flows
from kubette.network.frontends import Backend, Frontend, Place, addresses_in, host_ports, routes_of, service_of
from kubette.network.interception import run_script
from kubette.network.ruleset import Ruleset
from kubette.network.settings import NetworkSettings

_TABLE = Key("", "nftables")
_ZONE = "topology.kubernetes.io/zone"
# Only the machine's root may enlarge the buffer that a transaction has to fit in.
MOST_ELEMENTS_WITHOUT_ROOT = 800


def place_of(node: Object) -> Place:
    listed = (each["address"] for each in dig(node, "status", "addresses") or () if each["type"].endswith("IP"))
    return Place(key_of(node).name, labels_of(node).get(_ZONE, ""), tuple(addresses_in(listed)))


class ServiceProxy(Reconciler):
    """Its one key is the whole table, so all that changed while nft ran goes into the next transaction together.

    The first replaces the table of an earlier run in one step, and open connections do not notice.
    """

    name = "kube-proxy"

    def __init__(self, context: Context, node: str, namespace: NetworkNamespace, settings: NetworkSettings) -> None:
        super().__init__(context)
        self._place, self._namespace = Place(node, routes_loopback=not settings.shares_host), namespace
        most_elements = MOST_ELEMENTS_WITHOUT_ROOT if os.geteuid() else None
        self._ruleset = Ruleset(settings.service_cidrs, settings.pod_cidrs, most_elements)
        self._services = self.informers[SERVICES]
        self._slices = self.informers[ENDPOINT_SLICES].index(service_of)
        self._own_node, self._own_pods = f"metadata.name={node}", f"spec.nodeName={node}"
        self._nodes = self.informers.informer(NODES, fields=self._own_node).cache
        self._pods = self.informers.informer(PODS, fields=self._own_pods).cache
        self._changed_services: set[Key] = set()
        self._changed_pods: set[Key] = set()
        self._stale: dict[Frontend, set[Backend]] = {}
        self.queue.add(_TABLE)

    def triggers(self) -> Iterable[Trigger]:
        yield Trigger(SERVICES, lambda service: _note(self._changed_services, [key_of(service)]))
        yield Trigger(ENDPOINT_SLICES, lambda each: _note(self._changed_services, service_of(each)))
        yield Trigger(NODES, lambda _: [_TABLE], lambda old, new: place_of(old) != place_of(new), self._own_node)
        yield Trigger(PODS, self._note_pod, fields=self._own_pods)

    def _note_pod(self, pod: Object) -> list[Key]:
        containers = (*pod["spec"].get("initContainers", ()), *pod["spec"]["containers"])
        wanted = any(port.get("hostPort") for container in containers for port in container.get("ports") or ())
        return _note(self._changed_pods, [key_of(pod)] if wanted else [])

    async def reconcile(self, key: Key) -> None:
        node = self._nodes.get(Key("", self._place.name))
        if node and (place := place_of(node)._replace(routes_loopback=self._place.routes_loopback)) != self._place:
            self._place = place
            self._changed_services.update(self._services)
            self._changed_pods.update(self._pods)
        while self._changed_services:
            service = self._services.get(name := self._changed_services.pop())
            routes = routes_of(service, self._slices.objects(name), self._place) if service else {}
            self._ruleset.set_routes((SERVICES, name), routes)
        while self._changed_pods:
            pod = self._pods.get(name := self._changed_pods.pop())
            self._ruleset.set_routes((PODS, name), host_ports(pod, self._place) if pod else {})

        changes = self._ruleset.next_changes()
        self._stale |= changes.udp
        try:
            for script in changes.scripts:
                await run_script(self._namespace, script)
        except OSError:
            self._ruleset.start_over()
            raise
        if self._stale:
            await forget_stale_flows(self._namespace, self._stale)
            self._stale = {}


def _note(changed: set[Key], keys: list[Key]) -> list[Key]:
    changed.update(keys)
    return [_TABLE] if keys else []
