"""Where a real node and its network meet. Neither imports the other."""

import asyncio
import socket
from collections.abc import Mapping, Sequence
from typing import Any, Protocol


class NetworkNamespace(Protocol):
    """A network namespace that this process works in without entering it. Every failure is an OSError."""

    async def open(self) -> int:
        """A descriptor of the namespace, which the caller closes."""

    async def new_socket(self, family: int, kind: int, protocol: int = 0) -> socket.socket: ...

    async def set_sysctls(self, values: Mapping[str, str]) -> None: ...

    async def run(self, command: Sequence[str], stdin: bytes) -> bytes:
        """Run a program inside, and return its output."""


class PodNetwork(Protocol):
    """Connects the pods of one node. Every failure is an OSError."""

    @property
    def node_address(self) -> str: ...

    @property
    def node_addresses(self) -> Sequence[str]:
        """One of each of the cluster's IP families, `node_address` first."""

    async def set_pod_cidrs(self, cidrs: Sequence[str]) -> None: ...

    async def attach(self, pod: NetworkNamespace) -> list[str]:
        """Give a pod its interface, and return its addresses."""

    def adopt(self, addresses: Sequence[str]) -> None:
        """Take note of a pod that an earlier run attached."""

    async def detach(self, addresses: Sequence[str]) -> None: ...


class NodeNetwork(Protocol):
    """What a real node's network does for a pod, beside connecting it."""

    async def name_servers(self) -> Sequence[str]:
        """The cluster DNS. Empty if there is none."""

    async def cover(self, pod: dict[str, Any], addresses: Sequence[str]) -> None:
        """Put a pod under its network policies, before a container starts. A failure is an OSError."""

    async def partition(self, cut: bool) -> None:
        """Stop or resume the node's packets, and what its network hears of the API."""


def family_of(address: str) -> socket.AddressFamily:
    return socket.AF_INET6 if ":" in address else socket.AF_INET


async def _socket_in(namespace: NetworkNamespace | None, address: str, kind: int) -> socket.socket:
    made = (
        await namespace.new_socket(family_of(address), kind) if namespace else socket.socket(family_of(address), kind)
    )
    made.setblocking(False)
    return made


async def listening_socket(
    namespace: NetworkNamespace | None, address: str, port: int, kind: int = socket.SOCK_STREAM
) -> socket.socket:
    """A bound, non-blocking socket, for `sock=` of asyncio's servers. Without a namespace it is the host's."""
    made = await _socket_in(namespace, address, kind)
    try:
        if kind == socket.SOCK_STREAM:
            made.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        made.bind((address, port))
        if kind == socket.SOCK_STREAM:
            made.listen(socket.SOMAXCONN)
    except BaseException:
        made.close()
        raise
    return made


async def connected_socket(
    namespace: NetworkNamespace | None, address: str, port: int, kind: int = socket.SOCK_STREAM
) -> socket.socket:
    """A connected, non-blocking socket. Without a namespace it is the host's."""
    made = await _socket_in(namespace, address, kind)
    try:
        await asyncio.get_running_loop().sock_connect(made, (address, port))
    except BaseException:
        made.close()
        raise
    return made
