"""What passes between a caller and a running pod in exec, attach and port-forward."""

import socket
from collections.abc import Awaitable, Callable, Sequence
from typing import Literal, NamedTuple, Protocol, TypeAlias

Output: TypeAlias = Literal["stdout", "stderr"]


class ProtocolError(Exception):
    """The peer broke the protocol, which ends its connection."""


class Stdio(NamedTuple):
    """What the caller asked for. A terminal has no stderr of its own."""

    stdin: bool = False
    stdout: bool = False
    stderr: bool = False
    tty: bool = False


class TerminalSize(NamedTuple):
    columns: int
    rows: int


class Console(Protocol):
    """The caller's end of a process. Once the caller has left, stdin is at its end and output is dropped."""

    @property
    def stdio(self) -> Stdio: ...

    async def read(self) -> bytes:
        """The next piece of stdin. Empty at its end, and at once if there is none."""

    async def write(self, output: Output, data: bytes) -> None:
        """Waits for a slow caller. What the caller did not ask for is dropped."""

    async def next_size(self) -> TerminalSize:
        """Wait until the terminal has a size that was not yet returned."""


Run: TypeAlias = Callable[[Console], Awaitable[int]]
"""Returns the exit code, or raises ApiError. It is cancelled if the caller leaves."""

Connect: TypeAlias = Callable[[int], Awaitable[socket.socket]]
"""A non-blocking TCP connection to a port of one pod. Raises ApiError."""


class Session(NamedTuple):
    """The reply to exec and attach."""

    stdio: Stdio
    open: Callable[[], Awaitable[Run]]
    """Asks the node, which may refuse. Nothing has started yet when it returns."""


class Tunnel(NamedTuple):
    """The reply to port-forward."""

    ports: Sequence[int]
    """Only for protocols that name them up front."""
    open: Callable[[], Awaitable[Connect]]
