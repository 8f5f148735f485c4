"""The EndpointSlice controller."""

from collections.abc import Iterable

from kubette.api.ids import ENDPOINT_SLICES, NODES, PODS, SERVICES
from kubette.api.objects import Key, Object, name_of, put
from kubette.control.reconciler import Context, Reconciler
from kubette.control.triggers import Trigger, own
from kubette.controllers.endpoints.backends import (
    TRIGGER_TIME,
    Backend,
    Backends,
    inherited_labels,
    ports_of,
    selector_of,
    trigger_time,
)
from kubette.controllers.endpoints.packing import Shape, SliceWriter, by_manager, slices_managed_by
from kubette.controllers.endpoints.topology import capacity_of, wants_automatic_hints, zone_of, zones_served
from kubette.rules.pods import by_node

_MANAGER = "endpointslice-controller.k8s.io"
_MOST_PER_SLICE = 100
_REST_PER_ENDPOINT = 500e-6


def _by_mode(service: Object) -> tuple[bool]:
    return (wants_automatic_hints(service),)


def _hints(distribution: str, node: str, zone: str) -> Object:
    hints: Object = {}
    put(hints, "forZones", zone and [{"name": zone}])
    if distribution == "PreferSameNode":
        put(hints, "forNodes", node and [{"name": node}])
    return hints


def _endpoint(service: Object, backend: Backend, ip: str, zone: str, distribution: str | None) -> Object:
    ready = bool(service["spec"].get("publishNotReadyAddresses")) or (backend.serving and not backend.terminating)
    endpoint = {
        "addresses": [ip],
        "conditions": {"ready": ready, "serving": backend.serving, "terminating": backend.terminating},
        "targetRef": backend.reference(),
    }
    put(endpoint, "hostname", backend.hostname_in(service))
    put(endpoint, "nodeName", backend.node)
    put(endpoint, "zone", zone)
    if distribution:
        put(endpoint, "hints", _hints(distribution, backend.node, zone))
    return endpoint


class EndpointSliceController(Reconciler):
    """Lists the pods of each Service that has a selector. The garbage collector removes a deleted Service's slices."""

    name = "endpointslice-controller"
    width = 32

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._services, self._backends = self.informers[SERVICES], Backends(self.informers, self.queue.add)
        self._slices = self.informers[ENDPOINT_SLICES].index(by_manager)
        self._pods_on = self.informers[PODS].index(by_node)
        self._zones = self.informers[NODES].view(zone_of)
        self._capacities, self._by_mode = self.informers[NODES].view(capacity_of), self._services.index(_by_mode)
        self._writer = SliceWriter(self.client, _MANAGER, _MOST_PER_SLICE)

    def triggers(self) -> Iterable[Trigger]:
        rezoned = Trigger(NODES, self._services_on, lambda old, new: zone_of(old) != zone_of(new))
        resized = Trigger(
            NODES, lambda _: self._by_mode.keys(True), lambda old, new: capacity_of(old) != capacity_of(new)
        )
        return own(SERVICES), slices_managed_by(_MANAGER), rezoned, resized

    def _services_on(self, node: Object) -> list[Key]:
        return self._backends.services_of(self._pods_on.keys(name_of(node)))

    async def reconcile(self, key: Key) -> None:
        service = self._services.get(key)
        if service is None or not selector_of(service):
            return
        backends, wanted = self._backends.of(service), dict[Shape, list[Object]]()
        self.queue.rest(key, _REST_PER_ENDPOINT * len(backends))
        for family in service["spec"]["ipFamilies"]:
            wanted |= self._endpoints(service, backends, family) or {Shape(family, ()): []}
        notes = {TRIGGER_TIME: trigger_time(service, backends)}
        stored = self._slices.objects((_MANAGER, key))
        await self._writer.write(service, stored, wanted, inherited_labels(service), notes)

    def _endpoints(self, service: Object, backends: list[Backend], family: str) -> dict[Shape, list[Object]]:
        ports_on, automatic = ports_of(service), wants_automatic_hints(service)
        distribution = None if automatic else service["spec"].get("trafficDistribution")
        found: dict[Shape, list[Object]] = {}
        for backend in backends:
            zone = self._zones.get(Key("", backend.node))
            # A pod whose node is gone is about to be collected.
            if (ip := backend.ip_of(family)) and (zone is not None or service["spec"].get("publishNotReadyAddresses")):
                shape = Shape(family, ports_on(backend))
                found.setdefault(shape, []).append(_endpoint(service, backend, ip, zone or "", distribution))
        if automatic:
            self._share_out([each for endpoints in found.values() for each in endpoints if each["conditions"]["ready"]])
        return found

    def _share_out(self, endpoints: list[Object]) -> None:
        zones = zones_served([each.get("zone", "") for each in endpoints], filter(None, self._capacities.values()))
        for endpoint, zone in zip(endpoints, zones, strict=False):
            endpoint["hints"] = {"forZones": [{"name": zone}]}
