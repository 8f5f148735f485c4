"""Connects to a Service from outside the cluster's network, as the API server has to."""

import asyncio
import itertools
import socket

from kubette.api.dialer import Dialer
from kubette.api.ids import ENDPOINT_SLICES, SERVICES
from kubette.api.objects import Key, Object, dig
from kubette.api.status import ApiError
from kubette.client.client import Client


class ServiceDialer:
    def __init__(self, client: Client, nodes: Dialer) -> None:
        self._client, self._nodes = client, nodes
        self._turns = itertools.count()

    async def connect(self, namespace: str, name: str, port: int) -> socket.socket:
        """A TCP connection to the next ready endpoint. Raises OSError."""
        try:
            return await self._connect(namespace, name, port)
        except ApiError as error:
            raise OSError(error.message) from None

    async def _connect(self, namespace: str, name: str, port: int) -> socket.socket:
        spec = (await self._client.get(SERVICES, Key(namespace, name)))["spec"]
        if spec.get("type") == "ExternalName":
            return await _from_host(spec["externalName"], port)
        slices = await self._client.list(ENDPOINT_SLICES, namespace, f"kubernetes.io/service-name={name}")
        ports = [each for each in spec.get("ports", ()) if (each["port"], each["protocol"]) == (port, "TCP")]
        if not ports:
            raise OSError(f'no service port {port} found for service "{name}"')
        if not (ready := _ready_endpoints(slices, ports[0].get("name", ""))):
            raise OSError(f'no endpoints available for service "{name}"')
        endpoint, target_port = ready[next(self._turns) % len(ready)]
        if dig(endpoint, "targetRef", "kind") == "Pod" and endpoint.get("nodeName"):
            return await self._nodes.node(endpoint["nodeName"]).connect(endpoint["addresses"][0], target_port)
        return await _from_host(endpoint["addresses"][0], target_port)


def _ready_endpoints(slices: list[Object], port_name: str) -> list[tuple[Object, int]]:
    return [
        (endpoint, port["port"])
        for each in slices
        for port in each.get("ports") or ()
        if port.get("name", "") == port_name and port.get("port")
        for endpoint in each.get("endpoints") or ()
        if dig(endpoint, "conditions", "ready", default=True)
    ]


async def _from_host(host: str, port: int) -> socket.socket:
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
