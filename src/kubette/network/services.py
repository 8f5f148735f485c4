"""Keeps a node's nftables in step with Services and their EndpointSlices."""

from collections.abc import Iterable, Iterator, Sequence
from ipaddress import IPv4Address, IPv4Network

from kubette.api.ids import ENDPOINT_SLICES, SERVICES
from kubette.api.objects import Key, Object, dig, key_of, labels_of, namespace_of
from kubette.base.netns import NetworkNamespace
from kubette.control.reconciler import Context, Reconciler
from kubette.control.triggers import Trigger
from kubette.network.ruleset import Backend, Frontend, Protocol, Routes, Ruleset

_SERVICE_NAME = "kubernetes.io/service-name"
_OTHER_PROXY = "service.kubernetes.io/service-proxy-name"
_TABLE = Key("", "nftables")


def _routable(texts: Iterable[str]) -> Iterator[IPv4Address]:
    for text in texts:
        try:
            address = IPv4Address(text)
        except ValueError:
            continue
        if not (address.is_loopback or address.is_unspecified):
            yield address


def _is_port(number: object) -> bool:
    return type(number) is int and 0 < number < 65536


def _backends(port: Object, slices: Sequence[Object], only_node: str | None) -> tuple[Backend, ...]:
    """A slice names its ports as the Service does, and has resolved named target ports for its own endpoints."""
    ready, draining = set(), set()
    wanted = port.get("name", ""), port.get("protocol", "TCP")
    for each in slices:
        ports = {(offer.get("name", ""), offer.get("protocol", "TCP")): offer for offer in each.get("ports") or ()}
        number = ports.get(wanted, {}).get("port", 0)
        if each.get("addressType") != "IPv4" or not _is_port(number):
            continue
        for endpoint in each.get("endpoints") or ():
            if only_node is not None and endpoint.get("nodeName") != only_node:
                continue
            conditions = endpoint.get("conditions") or {}
            for address in _routable(endpoint.get("addresses", ())[:1]):
                if conditions.get("ready") is not False:
                    ready.add(Backend(address, number))
                elif conditions.get("terminating") and conditions.get("serving") is not False:
                    draining.add(Backend(address, number))
    return tuple(sorted(ready or draining))


def routes_of(service: Object, slices: Sequence[Object], node: str) -> Routes:
    spec = dig(service, "spec", default={})
    if _OTHER_PROXY in labels_of(service):
        return {}
    only_node = node if spec.get("internalTrafficPolicy") == "Local" else None
    return {
        Frontend(address, Protocol[port.get("protocol", "TCP")], port["port"]): _backends(port, slices, only_node)
        for address in _routable(spec.get("clusterIPs") or [spec.get("clusterIP", "")])
        for port in spec.get("ports") or ()
        if _is_port(port.get("port"))
    }


def _service_of(endpoint_slice: Object) -> list[Key]:
    name = labels_of(endpoint_slice).get(_SERVICE_NAME)
    return [Key(namespace_of(endpoint_slice), name)] if name else []


class ServiceProxy(Reconciler):
    """Its one key is the whole table, so all that changed while nft ran goes into the next transaction together.

    The first replaces the table of an earlier run in one step, and open connections do not notice.
    """

    name = "kube-proxy"

    def __init__(self, context: Context, node: str, namespace: NetworkNamespace, service_cidr: str) -> None:
        super().__init__(context)
        self._node = node
        self._namespace = namespace
        self._ruleset = Ruleset(IPv4Network(service_cidr, strict=False))
        self._services = self.informers[SERVICES]
        self._slices = self.informers[ENDPOINT_SLICES].index(_service_of)
        self._changed: set[Key] = set()
        self.queue.add(_TABLE)

    def triggers(self) -> Iterable[Trigger]:
        yield Trigger(SERVICES, lambda service: self._note([key_of(service)]))
        yield Trigger(ENDPOINT_SLICES, lambda endpoint_slice: self._note(_service_of(endpoint_slice)))

    def _note(self, services: Iterable[Key]) -> list[Key]:
        self._changed.update(services)
        return [_TABLE]

    async def reconcile(self, key: Key) -> None:
        while self._changed:
            service = self._services.get(name := self._changed.pop())
            routes = routes_of(service, self._slices.objects(name), self._node) if service else {}
            self._ruleset.set_routes(name, routes)
        if script := self._ruleset.next_script():
            try:
                await self._namespace.run(["nft", "-f", "-"], script.encode())
            except OSError:
                self._ruleset.start_over()
                raise
