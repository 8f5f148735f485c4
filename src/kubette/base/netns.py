"""Where a real node and its network meet. Neither imports the other."""

import socket
from collections.abc import Mapping, Sequence
from typing import Protocol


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

    async def set_pod_cidrs(self, cidrs: Sequence[str]) -> None: ...

    async def attach(self, pod: NetworkNamespace) -> list[str]:
        """Give a pod its interface, and return its addresses."""

    def adopt(self, addresses: Sequence[str]) -> None:
        """Take note of a pod that an earlier run attached."""

    async def detach(self, addresses: Sequence[str]) -> None: ...
