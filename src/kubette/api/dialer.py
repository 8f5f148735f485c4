"""How the API server reaches a node."""

import socket
from collections.abc import AsyncGenerator, Mapping, Sequence
from typing import NamedTuple, Protocol

from kubette.api.objects import Key
from kubette.api.streams import Connect, Run
from kubette.base.clock import Instant


class LogOptions(NamedTuple):
    follow: bool = False
    """Go on until the container has exited."""
    tail_lines: int | None = None
    since: Instant | None = None
    timestamps: bool = False
    limit_bytes: int | None = None


class Usage(NamedTuple):
    cpu_nanocores: int = 0
    memory_bytes: int = 0
    """The working set."""


class NodeUsage(NamedTuple):
    at: Instant
    window: float
    """The seconds over which CPU use was averaged, at most."""
    total: Usage
    """Of the whole machine."""
    pods: Mapping[Key, Mapping[str, Usage]]
    """The running containers of each pod that has some, by name."""


class Page(NamedTuple):
    content_type: str
    body: bytes


class NodeEndpoint(Protocol):
    """What a kubelet serves. Failures are the errors of `kubette.api.status`."""

    async def logs(
        self, pod: Key, container: str, options: LogOptions, *, previous: bool = False
    ) -> AsyncGenerator[bytes, None]: ...

    async def exec(self, pod: Key, container: str, command: Sequence[str]) -> Run: ...

    async def attach(self, pod: Key, container: str) -> Run: ...

    async def port_forward(self, pod: Key) -> Connect: ...

    async def usage(self) -> NodeUsage: ...

    async def page(self, path: str) -> Page:
        """What a plain GET of a path such as `/stats/summary` gives. Raises NotFound for one that is not served."""

    async def connect(self, address: str, port: int) -> socket.socket:
        """A TCP connection from the node to one of its pods. Raises OSError."""


class Dialer(Protocol):
    def node(self, name: str) -> NodeEndpoint:
        """Raises ServiceUnavailable for a node that cannot be reached."""
