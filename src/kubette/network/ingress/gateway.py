"""A node's listeners for Ingresses. They open with the first Ingress of a built-in class."""

import itertools
from collections.abc import Iterable, Iterator
from functools import cached_property, partial

from aiohttp.web_request import BaseRequest
from aiohttp.web_response import StreamResponse

from kubette.api.ids import ENDPOINT_SLICES, INGRESS_CLASSES, INGRESSES, SERVICES
from kubette.api.objects import Key, Object, key_of
from kubette.base.netns import NetworkNamespace
from kubette.client.relaying import normal_path
from kubette.control.reconciler import Context, Reconciler
from kubette.control.triggers import Trigger
from kubette.network.frontends import Backend, endpoints_of, in_use, service_of
from kubette.network.http import serve_http
from kubette.network.ingress.certificates import Certificates
from kubette.network.ingress.proxy import Proxy, refusal
from kubette.network.ingress.routes import Routes, Target
from kubette.network.interception import own_address
from kubette.rules.cluster_network import INGRESS_CONTROLLER, INGRESS_NODE_PORTS

_ALL = Key("", "ingresses")


class _Rotation:
    def __init__(self, backends: Iterable[Backend]) -> None:
        self._backends = list(backends)
        self._turns: Iterator[Backend] = itertools.cycle(self._backends)

    def next(self, failed: set[Backend]) -> Backend | None:
        return next((each for each in itertools.islice(self._turns, len(self._backends)) if each not in failed), None)


class Gateway(Reconciler):
    """An endpoint that leaves gets no new request, and those that it has run to their end."""

    name = "ingress-gateway"
    source = INGRESS_CONTROLLER

    def __init__(self, context: Context, namespace: NetworkNamespace) -> None:
        super().__init__(context)
        self._context, self._namespace = context, namespace
        self._ingresses, self._services = self.informers[INGRESSES], self.informers[SERVICES]
        self._slices = self.informers[ENDPOINT_SLICES].index(service_of)
        self._routes = Routes(self._ingresses, self.informers[INGRESS_CLASSES])
        self._rotations: dict[Key, dict[int | str, _Rotation]] = {}
        self._listening: set[tuple[str, int]] = set()

    def triggers(self) -> Iterable[Trigger]:
        yield Trigger(INGRESSES, lambda _: [_ALL])
        yield Trigger(INGRESS_CLASSES, lambda _: [_ALL])
        yield Trigger(SERVICES, lambda service: self._forget([key_of(service)]))
        yield Trigger(ENDPOINT_SLICES, lambda endpoint_slice: self._forget(service_of(endpoint_slice)))

    async def reconcile(self, key: Key) -> None:
        served = self._routes.secrets_by_ingress()
        if not (served or self._listening):
            return
        self._certificates.follow(set().union(*served.values()))
        if len(self._listening) == 2 * len(INGRESS_NODE_PORTS):
            return
        for address in filter(None, [await own_address(self._namespace, version) for version in (4, 6)]):
            for scheme, port in INGRESS_NODE_PORTS.items():
                if (address, port) not in self._listening:
                    tls = self._certificates.tls if scheme == "https" else None
                    await serve_http(self._namespace, address, port, self._handle, self.tasks, tls)
                    self._listening.add((address, port))

    @cached_property
    def _certificates(self) -> Certificates:
        return Certificates(self._context, self._routes.secrets, self._report_unusable)

    @cached_property
    def _proxy(self) -> Proxy:
        proxy = Proxy(self._namespace)
        self.tasks.spawn(proxy.close_at_end(), "connections to Ingress backends")
        return proxy

    def _report_unusable(self, secret: Key, why: str) -> None:
        for ingress, secrets in self._routes.secrets_by_ingress().items():
            if secret in secrets:
                message = f"tls.crt and tls.key of the Secret {secret.name} are not a certificate and its key: {why}"
                self.events.warning(self._ingresses[ingress], "BadCertificate", message)

    def _forget(self, services: Iterable[Key]) -> list[Key]:
        for service in services:
            self._rotations.pop(service, None)
        return []

    async def _handle(self, request: BaseRequest) -> StreamResponse:
        host = request.headers.get("Host", "").partition(":")[0]
        if request.method == "CONNECT" or not request.rel_url.raw_path.startswith("/"):
            return refusal(400, "the request has no path")
        if (target := self._routes.target(host, normal_path(request.rel_url.raw_path))) is None:
            return refusal(404, "no Ingress has a rule for this host and path")
        return await self._proxy.forward(request, partial(self._choose, target))

    def _choose(self, target: Target, failed: set[Backend]) -> Backend | None:
        if (service := self._services.get(target.service)) is None:
            return None
        rotations = self._rotations.setdefault(target.service, {})
        if target.port not in rotations:
            rotations[target.port] = _Rotation(self._backends(service, target.port))
        return rotations[target.port].next(failed)

    def _backends(self, service: Object, wanted: int | str) -> Iterable[Backend]:
        spec, slices = service["spec"], self._slices.objects(key_of(service))
        for port in spec.get("ports") or ():
            if wanted in (port.get("name"), port["port"]) and port.get("protocol", "TCP") == "TCP":
                for family in spec.get("ipFamilies") or ():
                    if backends := in_use(endpoints_of(port, slices, 6 if family == "IPv6" else 4)):
                        return backends
        return ()
