"""Lets pods reach the API servers, wherever they run, and whether or not pods have egress.

The fabric hands what is meant for an endpoint of the `kubernetes` Service to a relay, which connects from the host.
"""

from collections.abc import Iterable
from ipaddress import ip_address

from kubette.api.ids import ENDPOINT_SLICES
from kubette.api.objects import Key, Object
from kubette.base.netns import listening_socket
from kubette.control.reconciler import Context, Reconciler
from kubette.control.triggers import Trigger
from kubette.network.fabric import Fabric
from kubette.network.frontends import Backend, endpoints_of, service_of
from kubette.network.interception import NFT_FAMILIES, replace_table
from kubette.network.relays import Relay
from kubette.network.settings import HOST_ADDRESSES, NetworkSettings

_KUBERNETES = Key("default", "kubernetes")


def _concerns_us(endpoint_slice: Object) -> list[Key]:
    return [key for key in service_of(endpoint_slice) if key == _KUBERNETES]


class ApiAccess(Reconciler):
    name = "api-access"

    def __init__(self, context: Context, fabric: Fabric, settings: NetworkSettings) -> None:
        super().__init__(context)
        self._fabric, self._loopback = fabric, ip_address(settings.api_loopback)
        self._slices = self.informers[ENDPOINT_SLICES].index(service_of)
        self._relays: dict[Backend, Relay] = {}
        self.tasks.on_close(lambda: self._close_all_but(()))

    def triggers(self) -> Iterable[Trigger]:
        yield Trigger(ENDPOINT_SLICES, _concerns_us)

    def _close_all_but(self, servers: Iterable[Backend]) -> None:
        for server in self._relays.keys() - servers:
            self._relays.pop(server).close()

    async def reconcile(self, key: Key) -> None:
        fabric, slices = self._fabric, self._slices.objects(key)
        servers = {each.backend for v in fabric.versions for each in endpoints_of({"name": "https"}, slices, v)}
        rules = ""
        for server in servers:
            router, ip = fabric.router(server.address.version), NFT_FAMILIES[server.address.version]
            if server not in self._relays:
                self._relays[server] = await self._relay(server, str(router))
            to = f"{router if router.version == 4 else f'[{router}]'}:{self._relays[server].port}"
            rules += f"{ip} daddr {server.address} tcp dport {server.port} dnat {ip} to {to}; "
        chain = f"chain to_relays {{ type nat hook prerouting priority -100; {rules}}}"
        await replace_table(fabric.namespace, "api_access", chain)
        self._close_all_but(servers)

    async def _relay(self, server: Backend, address: str) -> Relay:
        if str(server.address) in HOST_ADDRESSES.values():
            server = server._replace(address=self._loopback)
        listener = await listening_socket(self._fabric.namespace, address, 0)
        return Relay(listener, None, lambda _: [server], self.tasks)
