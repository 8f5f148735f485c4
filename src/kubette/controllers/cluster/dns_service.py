"""Keeps the Service whose address pods ask for names. Each real node answers at that address itself."""

import logging
from collections.abc import Callable, Iterable
from ipaddress import ip_network

from kubette.api.ids import NODES, SERVICE_CIDRS, SERVICES
from kubette.api.objects import Key, Object, key_of
from kubette.api.status import Invalid
from kubette.control.reconciler import Context, Reconciler
from kubette.control.triggers import Trigger
from kubette.rules.cluster_network import DNS_LABELS, DNS_PORTS, DNS_SERVICE

log = logging.getLogger(__name__)

_USUAL_PLACE = 10


class DnsService(Reconciler):
    """A Service of that name that users made is left as it is."""

    name = "cluster-dns-controller"

    def __init__(self, context: Context, is_real: Callable[[Object], bool]) -> None:
        super().__init__(context)
        self._is_real = is_real
        self._real_nodes = self.informers[NODES].select(lambda _, node: is_real(node) or None)
        self._services = self.informers[SERVICES]

    def triggers(self) -> Iterable[Trigger]:
        yield Trigger(NODES, lambda node: [DNS_SERVICE] if self._is_real(node) else [])
        yield Trigger(SERVICES, lambda service: [DNS_SERVICE] if key_of(service) == DNS_SERVICE else [])

    async def reconcile(self, key: Key) -> None:
        if key in self._services or not self._real_nodes:
            return
        ranges = map(ip_network, (await self.client.get(SERVICE_CIDRS, Key("", "kubernetes")))["spec"]["cidrs"])
        usual = [str(each.network_address + _USUAL_PLACE) for each in ranges]
        metadata = {**key._asdict(), "labels": DNS_LABELS}
        spec = {"ports": list(DNS_PORTS), "ipFamilyPolicy": "PreferDualStack"}
        try:
            await self.client.create(
                SERVICES, {"metadata": metadata, "spec": spec | {"clusterIP": usual[0], "clusterIPs": usual}}
            )
        except Invalid:
            made = await self.client.create(SERVICES, {"metadata": metadata, "spec": spec})
            log.warning("the cluster DNS is at %s, because %s is not free", made["spec"]["clusterIP"], usual[0])
