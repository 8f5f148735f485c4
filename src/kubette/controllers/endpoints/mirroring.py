"""The EndpointSlice mirroring controller."""

from collections.abc import Iterable

from kubette.api.ids import ENDPOINT_SLICES, ENDPOINTS, SERVICES
from kubette.api.objects import Key, Object, annotations_of, labels_of
from kubette.control.reconciler import Context, Reconciler
from kubette.control.triggers import Trigger, own
from kubette.controllers.endpoints.backends import TRIGGER_TIME, Port, family_of
from kubette.controllers.endpoints.packing import Shape, SliceWriter, by_manager, slices_managed_by

_MANAGER = "endpointslicemirroring-controller.k8s.io"
_MOST_PER_SUBSET = 1000
_NOT_COPIED = (TRIGGER_TIME, "kubectl.kubernetes.io/last-applied-configuration")


def _is_mirrored(endpoints: Object, service: Object) -> bool:
    return not (
        "selector" in service["spec"]
        or service["spec"]["type"] == "ExternalName"
        or labels_of(endpoints).get("endpointslice.kubernetes.io/skip-mirror") == "true"
        or "control-plane.alpha.kubernetes.io/leader" in annotations_of(endpoints)
    )


def _mirrored(endpoints: Object) -> dict[Shape, list[Object]]:
    found: dict[Shape, list[Object]] = {}
    for subset in endpoints.get("subsets", ()):
        ports = tuple(sorted(map(Port.of, subset.get("ports", ()))))
        addresses = [(address, True) for address in subset.get("addresses", ())]
        addresses += [(address, False) for address in subset.get("notReadyAddresses", ())]
        for address, ready in addresses[:_MOST_PER_SUBSET]:
            endpoint = {"addresses": [address["ip"]], "conditions": {"ready": ready}}
            endpoint |= {name: address[name] for name in ("hostname", "nodeName", "targetRef") if name in address}
            found.setdefault(Shape(family_of(address["ip"]), ports), []).append(endpoint)
    return found


class EndpointSliceMirroring(Reconciler):
    """Copies the Endpoints that users write for a Service without a selector into EndpointSlices."""

    name = "endpointslice-mirroring-controller"

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._services, self._endpoints = self.informers[SERVICES], self.informers[ENDPOINTS]
        self._slices = self.informers[ENDPOINT_SLICES].index(by_manager)
        self._writer = SliceWriter(self.client, _MANAGER, _MOST_PER_SUBSET)

    def triggers(self) -> Iterable[Trigger]:
        return own(SERVICES), own(ENDPOINTS), slices_managed_by(_MANAGER)

    async def reconcile(self, key: Key) -> None:
        service, stored = self._services.get(key), self._slices.objects((_MANAGER, key))
        if service and (endpoints := self._endpoints.get(key)) and _is_mirrored(endpoints, service):
            notes = {name: text for name, text in annotations_of(endpoints).items() if name not in _NOT_COPIED}
            await self._writer.write(endpoints, stored, _mirrored(endpoints), labels_of(endpoints), notes)
        else:
            await self._writer.delete(stored)
