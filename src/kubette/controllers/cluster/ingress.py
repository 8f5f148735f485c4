"""The objects of the built-in Ingress: its class, the load balancer before the nodes' proxies, and each status."""

from collections.abc import Callable, Iterable
from contextlib import suppress

from kubette.api.conditions import is_true
from kubette.api.ids import ENDPOINT_SLICES, INGRESS_CLASSES, INGRESSES, NODES, SERVICES
from kubette.api.ips import family_of, parse_ip
from kubette.api.objects import Key, Object, controller_reference, dig, key_of, name_of
from kubette.api.status import AlreadyExists
from kubette.control.reconciler import Context, Reconciler
from kubette.control.triggers import Trigger
from kubette.rules.cluster_network import (
    INGRESS_CONTROLLER,
    INGRESS_NODE_PORTS,
    INGRESS_SERVICE,
    IS_DEFAULT_INGRESS_CLASS,
    built_in_class_names,
    class_name_of,
    is_built_in_class,
    is_default_class,
)

_CLASS, _BALANCER = Key("", "kubette"), Key("", "balancer")
_PORTS = {"http": 80, "https": 443}


def _class_name(ingress: Object) -> list[str]:
    return [class_name_of(ingress)]


def _endpoints(node: Object) -> dict[str, Object]:
    """By IP family."""
    ready = is_true(node, "Ready")
    listed = dig(node, "status", "addresses", default=())
    return {
        family_of(address): {"addresses": [str(address)], "conditions": {"ready": ready}, "nodeName": name_of(node)}
        for each in reversed(listed)
        if each["type"] == "InternalIP" and (address := parse_ip(each["address"]))
    }


class BuiltInIngress(Reconciler):
    """A key with a namespace is an Ingress's. The balancer holds the host's ports only while an Ingress needs it."""

    name = "ingress-controller"

    def __init__(self, context: Context, is_real: Callable[[Object], bool]) -> None:
        super().__init__(context)
        self._real_nodes = self.informers[NODES].select(lambda _, node: _endpoints(node) if is_real(node) else None)
        self._ingresses, self._classes = self.informers[INGRESSES], self.informers[INGRESS_CLASSES]
        self._services = self.informers[SERVICES]
        self._offered = False
        self._written: dict[Key, Object] = {}

    def triggers(self) -> Iterable[Trigger]:
        def everything(_: Object) -> list[Key]:
            return [_CLASS, _BALANCER, *self._ingresses]

        self._real_nodes.on_change(self._nodes_changed)
        if self._real_nodes:
            self._nodes_changed()
        yield Trigger(INGRESS_CLASSES, everything)
        yield Trigger(INGRESSES, lambda ingress: [key_of(ingress), _BALANCER])
        yield Trigger(SERVICES, lambda service: everything(service) if key_of(service) == INGRESS_SERVICE else [])

    def _nodes_changed(self, *_: object) -> None:
        self.queue.add(_CLASS)
        self.queue.add(_BALANCER)

    async def reconcile(self, key: Key) -> None:
        if key == _CLASS:
            await self._keep_class()
        elif key == _BALANCER:
            await self._keep_balancer()
        else:
            await self._report(key)

    async def _keep_class(self) -> None:
        """Offered once at each start, so that users can delete it. It stops being the default if another is."""
        rival = any(is_default_class(each) and not is_built_in_class(each) for each in self._classes.all())
        if ours := self._classes.get(_CLASS):
            self._offered = True
            if rival and is_built_in_class(ours) and is_default_class(ours):
                patch = {"metadata": {"annotations": {IS_DEFAULT_INGRESS_CLASS: None}}}
                await self.client.patch(INGRESS_CLASSES, _CLASS, patch)
        elif not self._offered and self._real_nodes:
            metadata = {"name": _CLASS.name, "annotations": {} if rival else {IS_DEFAULT_INGRESS_CLASS: "true"}}
            with suppress(AlreadyExists):
                await self.client.create(
                    INGRESS_CLASSES, {"metadata": metadata, "spec": {"controller": INGRESS_CONTROLLER}}
                )
            self._offered = True

    async def _keep_balancer(self) -> None:
        service, nodes = self._services.get(INGRESS_SERVICE), list(self._real_nodes.values())
        by_class = self._ingresses.index(_class_name)
        if not (nodes and any(map(by_class.count, built_in_class_names(self._classes.all())))):
            if service:
                await self.client.delete(SERVICES, INGRESS_SERVICE)
            return
        if not service:
            ports = [
                {"name": name, "port": port, "targetPort": INGRESS_NODE_PORTS[name]} for name, port in _PORTS.items()
            ]
            spec = {"type": "LoadBalancer", "ipFamilyPolicy": "PreferDualStack", "ports": ports}
            service = await self.client.create(SERVICES, {"metadata": INGRESS_SERVICE._asdict(), "spec": spec})
        labels = {"kubernetes.io/service-name": name_of(service), "endpointslice.kubernetes.io/managed-by": self.name}
        for family in service["spec"]["ipFamilies"]:
            key = INGRESS_SERVICE._replace(name=f"{INGRESS_SERVICE.name}-{family.lower()}")
            owner = controller_reference(service) | {"blockOwnerDeletion": False}
            endpoint_slice = {
                "apiVersion": ENDPOINT_SLICES.api_version,
                "kind": "EndpointSlice",
                "metadata": {**key._asdict(), "labels": labels, "ownerReferences": [owner]},
                "addressType": family,
                "ports": [{"name": name, "port": port} for name, port in INGRESS_NODE_PORTS.items()],
                "endpoints": [found[family] for found in nodes if family in found],
            }
            await self.client.apply(ENDPOINT_SLICES, endpoint_slice, self.name)

    async def _report(self, key: Key) -> None:
        if (ingress := self._ingresses.get(key)) is None:
            self._written.pop(key, None)
            return
        current, name = dig(ingress, "status", "loadBalancer", default={}), class_name_of(ingress)
        is_ours = name in built_in_class_names(self._classes.all())
        # Another controller may serve Ingresses without a class too, or have taken this one over.
        if not (is_ours and name) and current and current != self._written.get(key):
            return
        points = dig(self._services.get(INGRESS_SERVICE), "status", "loadBalancer", "ingress", default=())
        shown = [{field: each[field] for field in ("ip", "hostname") if field in each} for each in points if is_ours]
        wanted = {"ingress": shown} if shown else {}
        if wanted != current:
            await self.client.update_status(INGRESSES, ingress, {"loadBalancer": wanted})
        self._written[key] = wanted
