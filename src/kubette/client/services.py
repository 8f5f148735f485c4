"""Connects to a Service from outside the cluster's network, as the API server has to."""

import asyncio
import itertools
import socket
from typing import NamedTuple

from kubette.api.dialer import Dialer
from kubette.api.ids import ENDPOINT_SLICES, SERVICES
from kubette.api.objects import Key, Object, dig
from kubette.api.status import ApiError
from kubette.client.client import Client


class _Backend(NamedTuple):
    node: str
    """The node that reaches it, if it is a pod."""
    address: str
    port: int


class ServiceDialer:
    def __init__(self, client: Client, nodes: Dialer) -> None:
        self._client, self._nodes = client, nodes
        self._turns = itertools.count()

    async def connect(self, namespace: str, name: str, port: int, *, pods_only: bool = False) -> socket.socket:
        """A TCP connection to the next ready endpoint. Raises OSError.

        Whoever may edit a Service can point it anywhere. `pods_only` keeps them from reaching the host that way.
        """
        try:
            ready = [each for each in await self._backends(namespace, name, port) if each.node or not pods_only]
            if not ready:
                raise OSError(f'no endpoints available for service "{name}"')
            node, address, target_port = ready[next(self._turns) % len(ready)]
            return await (self._nodes.node(node).connect if node else from_host)(address, target_port)
        except ApiError as error:
            raise OSError(error.message) from None

    async def has_endpoints(self, namespace: str, name: str, port: int) -> bool:
        try:
            return bool(await self._backends(namespace, name, port))
        except (ApiError, OSError):
            return False

    async def _backends(self, namespace: str, name: str, port: int) -> list[_Backend]:
        spec = (await self._client.get(SERVICES, Key(namespace, name)))["spec"]
        if spec.get("type") == "ExternalName":
            return [_Backend("", spec["externalName"], port)]
        slices = await self._client.list(ENDPOINT_SLICES, namespace, f"kubernetes.io/service-name={name}")
        ports = [each for each in spec.get("ports", ()) if (each["port"], each["protocol"]) == (port, "TCP")]
        if not ports:
            raise OSError(f'no service port {port} found for service "{name}"')
        return _ready_endpoints(slices, ports[0].get("name", ""))


def _ready_endpoints(slices: list[Object], port_name: str) -> list[_Backend]:
    return [
        _Backend(_pod_node(endpoint), endpoint["addresses"][0], port["port"])
        for each in slices
        for port in each.get("ports") or ()
        if port.get("name", "") == port_name and port.get("port")
        for endpoint in each.get("endpoints") or ()
        if dig(endpoint, "conditions", "ready", default=True)
    ]


def _pod_node(endpoint: Object) -> str:
    return str(endpoint.get("nodeName", "")) if dig(endpoint, "targetRef", "kind") == "Pod" else ""


async def from_host(host: str, port: int) -> socket.socket:
    loop, failure = asyncio.get_running_loop(), OSError(f"{host} has no address")
    for family, kind, protocol, _, address in await loop.getaddrinfo(host, port, type=socket.SOCK_STREAM):
        connection = socket.socket(family, kind, protocol)
        connection.setblocking(False)
        try:
            await loop.sock_connect(connection, address)
        except BaseException as error:
            connection.close()
            if not isinstance(error, OSError):
                raise
            failure = error
        else:
            return connection
    raise failure
