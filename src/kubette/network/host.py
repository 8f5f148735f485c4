"""The machine's own network, for a node whose pods are connected by its container runtime."""

import asyncio
import errno
import os
import socket
import subprocess
from collections.abc import Collection, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from ipaddress import ip_address

from kubette.api.ids import ENDPOINT_SLICES, SERVICES
from kubette.api.ips import Address
from kubette.api.objects import Key, key_of
from kubette.base.netns import NetworkNamespace, listening_socket
from kubette.control.reconciler import Context, Reconciler
from kubette.control.triggers import Trigger
from kubette.network.frontends import Backend, cluster_ips, endpoints_of, service_of
from kubette.network.interception import (
    DNS_TABLE,
    POLICY_TABLE,
    Diversion,
    interception,
    replace_table,
    replacing_table,
    run_script,
)
from kubette.network.relays import Relay
from kubette.network.settings import HOST_ADDRESSES, NetworkSettings
from kubette.network.table import TABLE

_KUBERNETES = Key("default", "kubernetes")
_API_TABLE = "kubette_api"


class HostNamespace:
    """The NetworkNamespace that this process is in."""

    def __init__(self, search_path: str) -> None:
        self._environment = {**os.environ, "PATH": search_path}
        # So that a change whose caller was cancelled cannot come after the tables have been removed.
        self._in_order = ThreadPoolExecutor(1)

    async def open(self) -> int:
        return os.open("/proc/self/ns/net", os.O_RDONLY)

    async def new_socket(self, family: int, kind: int, protocol: int = 0) -> socket.socket:
        return socket.socket(family, kind, protocol)

    async def set_sysctls(self, values: Mapping[str, str]) -> None:
        raise OSError(errno.EPERM, f"kubette does not change the machine's {', '.join(values)}")

    async def run(self, command: Sequence[str], stdin: bytes) -> bytes:
        def run() -> subprocess.CompletedProcess[bytes]:
            return subprocess.run(command, input=stdin, capture_output=True, env=self._environment, check=False)

        done = await asyncio.get_running_loop().run_in_executor(self._in_order, run)
        if done.returncode:
            said = done.stderr.decode(errors="replace").strip()
            raise OSError(errno.EIO, said or f"{command[0]} ended with code {done.returncode}")
        return done.stdout


class HostNode:
    """The `Nodes` of a machine that is a node itself."""

    def __init__(self, name: str, address: str, namespace: NetworkNamespace) -> None:
        self.namespace, self._address = namespace, ip_address(address)
        self.nodes, self.versions = {name: 0}, [self._address.version]
        self.cut_off: Collection[str] = ()

    def address_of(self, node: int, version: int = 4) -> Address:
        return self._address


async def remove_tables(namespace: NetworkNamespace) -> None:
    names = (TABLE.removeprefix("inet "), DNS_TABLE, POLICY_TABLE, _API_TABLE)
    await run_script(namespace, "".join(map(replacing_table, names)))


class LoopbackApi(Reconciler):
    """Lets pods reach an API server that listens on loopback, by a relay that answers only at the Service's address."""

    name = "api-access"

    def __init__(self, context: Context, namespace: NetworkNamespace, address: str, settings: NetworkSettings) -> None:
        super().__init__(context)
        self._namespace, self._address, self._loopback = namespace, address, ip_address(settings.api_loopback)
        self._services, self._slices = self.informers[SERVICES], self.informers[ENDPOINT_SLICES].index(service_of)
        self._relay: Relay | None = None
        self._servers: list[Backend] = []

    def triggers(self) -> Iterable[Trigger]:
        yield Trigger(SERVICES, lambda service: [_KUBERNETES] if key_of(service) == _KUBERNETES else [])
        yield Trigger(ENDPOINT_SLICES, lambda each: [key for key in service_of(each) if key == _KUBERNETES])

    async def reconcile(self, key: Key) -> None:
        version, service, rules = ip_address(self._address).version, self._services.get(key), ""
        backends = (each.backend for each in endpoints_of({"name": "https"}, self._slices.objects(key), version))
        self._servers = [Backend(self._loopback, port) for at, port in backends if str(at) == HOST_ADDRESSES[version]]
        if service and self._servers:
            if not self._relay:
                listener = await listening_socket(self._namespace, self._address, 0)
                self._relay = Relay(listener, None, lambda _: self._servers, self.tasks)
                self.tasks.on_close(self._relay.close)
            port, addresses = service["spec"]["ports"][0]["port"], cluster_ips(service)[:1]
            rules = interception([Diversion(each, port, self._address, self._relay.port) for each in addresses])
        await replace_table(self._namespace, _API_TABLE, rules)
