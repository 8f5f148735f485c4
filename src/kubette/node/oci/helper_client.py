"""kubette's side of a node's helper process."""

import asyncio
import errno
import fcntl
import json
import os
import socket
import subprocess
import sys
import tempfile
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import AsyncExitStack, ExitStack, aclosing, asynccontextmanager, suppress
from pathlib import Path
from typing import IO, Any, Self

import kubette
from kubette.base.errors import UserError
from kubette.node.oci.helper import LOCK, MAX_DESCRIPTORS, MAX_PACKET, PROTOCOL, SOCKET, cgroups
from kubette.node.oci.support import Unavailable, search_path

_BOOT = "import sys; sys.path.append(sys.argv[1]); from kubette.node.oci.helper.keeper import main; main()"
_LOG = "helper.log"
_STOP_LIMIT = 30


class HelperGone(OSError):
    def __init__(self) -> None:
        super().__init__(errno.ESRCH, "the node's helper process has ended: start kubette again")


class Helper:
    """Every failure of a request is an OSError."""

    def __init__(self, directory: Path, hostname: str) -> None:
        directory.mkdir(parents=True, exist_ok=True)
        directory.chmod(0o700)
        self.directory = directory.resolve()
        self.hostname = hostname
        self.network = Namespace(self, None)
        self.adopted = False
        """Whether the helper was there already, with all that it held."""
        self.cgroups: dict[str, Path] = {}
        self.running_at_start: frozenset[str] = frozenset()
        self._keeper: subprocess.Popen[bytes] | None = None
        self._directory_descriptor = os.open(self.directory, os.O_PATH)

    @property
    def _address(self) -> str:
        # A socket's path may have only 107 bytes.
        return f"/proc/self/fd/{self._directory_descriptor}/{SOCKET}"

    @classmethod
    @asynccontextmanager
    async def running(cls, directory: Path, hostname: str) -> AsyncIterator[Self]:
        """Adopt the directory's helper or start one. On leaving, stop it with all that runs on the node."""
        async with aclosing(cls(directory, hostname)) as helper:
            await helper._adopt_or_start()
            yield helper

    @classmethod
    @asynccontextmanager
    async def launched(cls, directory: Path, hostname: str) -> AsyncIterator[None]:
        """Start one for `running` to find, without waiting for it. One that may be there already is left alone."""
        async with AsyncExitStack() as stack:
            if not (directory / SOCKET).exists():
                helper = await stack.enter_async_context(aclosing(cls(directory, hostname)))
                with await helper._stop() as lock:
                    helper._start(lock)
            yield

    async def aclose(self) -> None:
        try:
            (await self._stop()).close()
        finally:
            os.close(self._directory_descriptor)
            self._directory_descriptor = -1

    async def _adopt_or_start(self) -> None:
        hello: dict[str, Any] = {}
        with suppress(HelperGone):
            hello = await self.call("hello")
        if hello.get("protocol") == PROTOCOL:
            self.adopted = not hello.get("unused")
        else:
            with await self._stop() as lock:
                self._start(lock)
            try:
                hello = await self.call("hello")
            except HelperGone:
                (await self._stop()).close()
                reason = (self.directory / _LOG).read_text().strip()
                raise Unavailable(f"the node {self.hostname} cannot have namespaces of its own: {reason}") from None
        self.cgroups = {hierarchy: Path(path) for hierarchy, path in hello["cgroups"].items()}
        self.running_at_start = frozenset(hello["running"])

    def _start(self, lock: IO[bytes]) -> None:
        cgroups.claim_controllers()
        (self.directory / SOCKET).unlink(missing_ok=True)
        with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as listener, (self.directory / _LOG).open("w") as log:
            listener.bind(self._address)
            (self.directory / SOCKET).chmod(0o600)
            listener.listen(socket.SOMAXCONN)
            inherited = (listener.fileno(), lock.fileno())
            packages = Path(kubette.__file__).absolute().parents[1]
            self._keeper = subprocess.Popen(
                [sys.executable, "-I", "-S", "-c", _BOOT, packages, self.hostname, *map(str, inherited)],
                cwd=self.directory,
                env={**os.environ, "PATH": search_path()},
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                pass_fds=inherited,
                start_new_session=True,
            )

    async def _stop(self) -> IO[bytes]:
        """End the helper if there is one, and return the lock that it held until it had cleared up."""
        with suppress(HelperGone):
            await self.call("stop")
        lock = (self.directory / LOCK).open("ab")
        for _ in range(_STOP_LIMIT * 200):
            with suppress(BlockingIOError):
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                if self._keeper:
                    self._keeper.wait()
                return lock
            await asyncio.sleep(0.005)
        lock.close()
        raise UserError(f"the helper process of {self.directory} has not ended after {_STOP_LIMIT} s")

    def _send(self, operation: str, arguments: Mapping[str, object], descriptors: Sequence[int] = ()) -> socket.socket:
        connection = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        try:
            connection.connect(self._address)
            socket.send_fds(connection, [json.dumps([operation, arguments], default=os.fspath).encode()], descriptors)
        except OSError as error:
            connection.close()
            if isinstance(error, ConnectionError | FileNotFoundError):
                raise HelperGone from None
            raise
        return connection

    async def call(self, operation: str, **arguments: object) -> dict[str, Any]:
        return await receive(self._send(operation, arguments))

    async def descriptor(self, operation: str, **arguments: object) -> int:
        descriptor: int = (await self.call(operation, **arguments))["descriptor"]
        return descriptor

    def spawn(
        self,
        command: Sequence[str | Path],
        descriptors: Sequence[int],
        *,
        environment: Mapping[str, str] | None = None,
        namespaces: Mapping[str, Path] | None = None,
        directory: Path | None = None,
        tag: str = "",
    ) -> socket.socket:
        """Start a program on the node. Pass the result to `receive`, which returns its `code` when it has ended."""
        arguments = {
            "command": command,
            "environment": {"PATH": search_path(), **(environment or {})},
            "namespaces": namespaces or {},
            "directory": directory or "/",
            "tag": tag,
        }
        return self._send("spawn", arguments, descriptors)

    async def run(
        self, command: Sequence[str | Path], stdin: bytes = b"", namespaces: Mapping[str, Path] | None = None
    ) -> bytes:
        """Run a program of the node to its end, and return its output. If it fails, raise what it said."""
        with ExitStack() as stack:
            source, output, errors = files = [stack.enter_context(memory_file()) for _ in range(3)]
            source.write(stdin)
            source.seek(0)
            ended = await receive(self.spawn(command, [file.fileno() for file in files], namespaces=namespaces))
            if ended["code"]:
                raise OSError(errno.EIO, text_of(errors) or f"{command[0]} ended with code {ended['code']}")
            output.seek(0)
            return output.read()

    async def lasting_network(self, name: str) -> "Namespace":
        """A further network namespace, which lives as long as the helper."""
        path = self.directory / f"{name}.net"
        await self.call("make_namespaces", namespaces={"net": path})
        return Namespace(self, path)


def memory_file() -> IO[bytes]:
    # conda's Pythons have no os.memfd_create.
    return tempfile.TemporaryFile(dir="/dev/shm")


def text_of(file: IO[bytes]) -> str:
    file.seek(0)
    return file.read().decode(errors="replace").strip()


async def receive(connection: socket.socket) -> dict[str, Any]:
    """Wait for the answer to a request, and close its connection."""
    loop = asyncio.get_running_loop()
    readable = asyncio.Event()
    with connection:
        loop.add_reader(connection.fileno(), readable.set)
        try:
            await readable.wait()
        finally:
            loop.remove_reader(connection.fileno())
        try:
            packet, descriptors, _, _ = socket.recv_fds(connection, MAX_PACKET, MAX_DESCRIPTORS)
        except ConnectionError:
            raise HelperGone from None
    if not packet:
        raise HelperGone
    answer: dict[str, Any] = json.loads(packet)
    if "error" in answer:
        raise OSError(answer["errno"] or errno.EIO, answer["error"])
    for descriptor in descriptors:
        os.set_inheritable(descriptor, False)
        answer["descriptor"] = descriptor
    return answer


class Namespace:
    """A NetworkNamespace that a helper holds: the node's own, or one that is mounted on a file."""

    def __init__(self, helper: Helper, path: Path | None) -> None:
        self._helper = helper
        self._visit = {"net": path} if path else {}

    async def open(self) -> int:
        return await self._helper.descriptor("open_path", path=self._visit.get("net", "/proc/self/ns/net"))

    async def new_socket(self, family: int, kind: int, protocol: int = 0) -> socket.socket:
        descriptor = await self._helper.descriptor(
            "new_socket", namespaces=self._visit, family=family, kind=kind, protocol=protocol
        )
        return socket.socket(family, kind, protocol, descriptor)

    async def set_sysctls(self, values: Mapping[str, str]) -> None:
        paths = {name.replace(".", "/"): value for name, value in values.items()}
        await self._helper.call("set_sysctls", namespaces=self._visit, values=paths)

    async def run(self, command: Sequence[str], stdin: bytes) -> bytes:
        return await self._helper.run(command, stdin, self._visit)
