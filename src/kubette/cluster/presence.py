"""How the nodes of this process are reached: by API servers, by pods that scrape them, and by other machines."""

import asyncio
import errno
import logging
import socket
import ssl
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from functools import cached_property, partial
from ipaddress import ip_address
from typing import TYPE_CHECKING

from kubette.api.dialer import NodeEndpoint
from kubette.apiserver.listener import listening, tls_context
from kubette.base.errors import UserError
from kubette.base.netns import NetworkNamespace, listening_socket
from kubette.base.pki import Credential, present
from kubette.base.tasks import Tasks
from kubette.client.client import Client
from kubette.cluster.addresses import host_and_port, listen_at
from kubette.cluster.dialer import RENEW_SECONDS
from kubette.cluster.settings import Settings
from kubette.control.node_numbers import reserve_numbers
from kubette.control.reconciler import Context
from kubette.node.node_status import NodeSpec
from kubette.rules import machines

if TYPE_CHECKING:
    from kubette.cluster.control_plane import ControlPlane
    from kubette.cluster.real_nodes import RealNode
    from kubette.cluster.remote.server import NodePages

log = logging.getLogger(__name__)


def bind_node_port(settings: Settings) -> socket.socket:
    """Unless one was chosen, the port is upstream's, or any other if that is taken. The Node says which."""
    host, chosen = settings.bind, settings.kubelet_port
    try:
        try:
            return listen_at(host, machines.NODE_PORT if chosen is None else chosen)
        except OSError as error:
            if chosen is not None or error.errno != errno.EADDRINUSE:
                raise
            return listen_at(host, 0)
    except OSError as error:
        advice = "an address of this machine" if error.errno == errno.EADDRNOTAVAIL else "another --kubelet-port"
        raise UserError(f"the node cannot listen on {host}: {error.strerror}. Choose {advice}") from None


class Presence(AsyncExitStack):
    def __init__(self, settings: Settings, authority: bytes, credential: Callable[[], Credential]) -> None:
        """`credential` gives the serving certificate."""
        super().__init__()
        self._settings, self._authority, self._credential = settings, authority, credential
        self.numbers: Mapping[str, int] = {}
        """Of each node, where the cluster has several machines."""
        self.address = ""
        self._port, self._overlay = 0, ""
        self._pages: dict[str, NodePages] = {}
        self._namespaces: dict[str, NetworkNamespace] = {}

    @cached_property
    def _tls(self) -> ssl.SSLContext:
        return tls_context(self._credential(), self._authority)

    def renew(self) -> None:
        if self._pages:
            present(self._tls, self._credential())

    async def open_to_machines(self, address: str, bound: socket.socket) -> None:
        from kubette.cluster.remote.server import dispatch

        self.address, self._port = address, bound.getsockname()[1]
        await self.enter_async_context(listening(partial(dispatch, self._pages), bound, self._tls))

    async def connect(self, context: Context, nodes: Sequence["RealNode"]) -> None:
        """Take note of the real nodes, and link them to those of other machines."""
        self._namespaces = {node.name: node.namespace for node in nodes}
        if not self.address:
            return
        from kubette.network.overlay import Overlay, format_end, new_end, why_no_overlay

        if reason := await why_no_overlay():
            log.warning("the pods here reach none on other machines: %s", reason)
            return
        fabric, end = nodes[0].fabric, new_end(self.address, self._settings.overlay_port)
        ranges = [*self._settings.pod_cidrs, *fabric.ranges.values()]
        self._overlay = format_end(end)
        Overlay(context, fabric.namespace, end, self._namespaces, ranges).start()

    def describe(self, spec: NodeSpec) -> NodeSpec:
        port = machines.NODE_PORT if spec.name in self._namespaces else self._port
        if not self.address:
            return spec._replace(port=port)
        annotations = {machines.ENDPOINT: host_and_port(self.address, self._port), machines.OVERLAY: self._overlay}
        if spec.name in self.numbers:
            annotations[machines.NUMBER] = str(self.numbers[spec.name])
        return spec._replace(port=port, annotations={**spec.annotations, **annotations})

    async def serve(self, name: str, address: str, endpoint: Callable[[], NodeEndpoint], client: Client) -> None:
        """A real node also listens at its own `address`, which pods can reach."""
        if self.address or name in self._namespaces:
            from kubette.cluster.remote.server import NodePages

            self._pages[name] = NodePages(name, endpoint(), client)
        if name in self._namespaces:
            try:
                bound = await listening_socket(self._namespaces[name], address, machines.NODE_PORT)
            except OSError as error:  # A pod on the node's network may have taken it meanwhile.
                log.warning("%s cannot listen on port %d: %s", name, machines.NODE_PORT, error)
            else:
                await self.enter_async_context(listening(self._pages[name], bound, self._tls))


@asynccontextmanager
async def server_presence(plane: "ControlPlane", admin: Client, names: Sequence[str]) -> AsyncIterator[Presence]:
    """Only where another machine or server can be part of the cluster is a port of the host opened."""
    settings, authority, (address, _) = plane.settings, plane.keys.authority, plane.address
    issue = partial(authority.issue_server, "kubette-nodes", [f"*.{machines.TLS_DOMAIN}"])

    async def keep_renewed() -> None:
        while True:
            await asyncio.sleep(RENEW_SECONDS)
            presence.renew()

    async with Presence(settings, authority.certificate, issue) as presence, Tasks() as tasks:
        if names and settings.etcd:
            presence.numbers = dict(zip(names, await reserve_numbers(admin, names), strict=True))
        if names and (settings.etcd or not ip_address(address).is_loopback):
            await presence.open_to_machines(address, presence.enter_context(bind_node_port(settings)))
        tasks.keep(keep_renewed, "the renewal of the nodes' certificate")
        yield presence
