"""The Endpoints controller."""

from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from kubette.api.ids import ENDPOINTS, SERVICES
from kubette.api.objects import Key, Object, annotations_of, labels_of, put, uid_of
from kubette.control.reconciler import Context, Reconciler
from kubette.control.triggers import Trigger, own
from kubette.controllers.endpoints.backends import (
    TRIGGER_TIME,
    Backend,
    Backends,
    Port,
    inherited_labels,
    ports_of,
    selector_of,
    trigger_time,
)

_MANAGED_BY, _MANAGER = "endpoints.kubernetes.io/managed-by", "endpoint-controller"
_OVER_CAPACITY = "endpoints.kubernetes.io/over-capacity"
_MOST_ADDRESSES = 1000
# Each change rewrites every address.
_REST_PER_ADDRESS = 1e-3


def _address(service: Object, backend: Backend) -> Object:
    address = {"ip": backend.ip_of(service["spec"]["ipFamilies"][0]), "targetRef": backend.reference()}
    put(address, "hostname", backend.hostname_in(service))
    put(address, "nodeName", backend.node)
    return address


def _listed(service: Object, backends: Sequence[Backend]) -> list[Backend]:
    """The ready ones first, since those past the limit are left out."""
    spec = service["spec"]
    reachable = [backend for backend in backends if backend.ip_of(spec["ipFamilies"][0])]
    if spec.get("publishNotReadyAddresses"):
        listed = [replace(backend, serving=True) for backend in reachable]
    else:
        listed = [backend for backend in reachable if not backend.terminating]
    return sorted(listed, key=lambda backend: (not backend.serving, backend.ips, backend.uid))


def _subsets(service: Object, backends: Sequence[Backend]) -> list[Object]:
    """One for each set of ports that the same pods offer."""
    ports_on = ports_of(service)
    offering: dict[Port, list[int]] = {}
    for position, backend in enumerate(backends):
        for port in ports_on(backend):
            offering.setdefault(port, []).append(position)
    groups: dict[tuple[int, ...], list[Port]] = {}
    for port, positions in offering.items():
        groups.setdefault(tuple(positions), []).append(port)
    if backends and "ports" not in service["spec"]:
        groups[tuple(range(len(backends)))] = []
    return [_subset(service, [backends[at] for at in positions], ports) for positions, ports in groups.items()]


def _subset(service: Object, backends: Sequence[Backend], ports: Sequence[Port]) -> Object:
    subset: Object = {}
    put(subset, "addresses", [_address(service, backend) for backend in backends if backend.serving])
    put(subset, "notReadyAddresses", [_address(service, backend) for backend in backends if not backend.serving])
    put(subset, "ports", [{name: value for name, value in port.written().items() if value} for port in ports])
    return subset


class EndpointsController(Reconciler):
    """Keeps the Endpoints object that EndpointSlices have replaced, for the clients that still read it."""

    name = "endpoints-controller"
    width = 32

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._services, self._endpoints = self.informers[SERVICES], self.informers[ENDPOINTS]
        self._backends = Backends(self.informers, self.queue.add)

    def triggers(self) -> Iterable[Trigger]:
        return own(SERVICES), own(ENDPOINTS)

    async def reconcile(self, key: Key) -> None:
        service, stored = self._services.get(key), self._endpoints.get(key)
        if service is None:
            # A user's own may be waiting for their Service.
            if stored and labels_of(stored).get(_MANAGED_BY) == _MANAGER:
                await self.client.delete(ENDPOINTS, key, uid=uid_of(stored))
        elif selector_of(service):
            await self._write(key, service, stored)

    async def _write(self, key: Key, service: Object, stored: Object | None) -> None:
        backends = _listed(service, self._backends.of(service))
        self.queue.rest(key, _REST_PER_ADDRESS * len(backends))
        subsets = _subsets(service, backends[:_MOST_ADDRESSES])
        labels = inherited_labels(service) | {_MANAGED_BY: _MANAGER}
        before = annotations_of(stored) if stored else {}
        notes = dict(before)
        put(notes, _OVER_CAPACITY, len(backends) > _MOST_ADDRESSES and "truncated")
        if stored and (stored.get("subsets", []), labels_of(stored), before) == (subsets, labels, notes):
            return
        notes[TRIGGER_TIME] = trigger_time(service, backends)
        metadata = (stored["metadata"] if stored else key._asdict()) | {"labels": labels, "annotations": notes}
        write = self.client.update if stored else self.client.create
        await write(ENDPOINTS, {"metadata": metadata, "subsets": subsets})
