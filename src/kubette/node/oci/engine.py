"""Drives crun or runc, and conmon, on one node."""

import asyncio
import json
import os
import signal
import socket
from collections.abc import Callable, Coroutine, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from io import FileIO
from pathlib import Path
from typing import Any

from kubette.base.errors import UserError
from kubette.base.sockets import short_path
from kubette.node.oci.helper_client import Helper, memory_file, receive, text_of
from kubette.node.oci.spec import ContainerStdio
from kubette.node.oci.support import find_program
from kubette.node.runtime import ExecResult, ExecTimeout, RuntimeFailure

_PROGRAMS = ("crun", "runc")
_MAKER = "made-by"
MAX_EXEC_OUTPUT = 1 << 20
"""Of each stream. The rest is dropped."""


class Engine:
    """A container's bundle is a directory that has its id for a name."""

    def __init__(self, helper: Helper, program: str | None = None) -> None:
        self._helper = helper
        runtime, conmon = find_program(*([program] if program else _PROGRAMS)), find_program("conmon")
        if not runtime or not conmon:
            raise UserError(f"real containers need conmon and {program or 'crun or runc'}")
        self._runtime, self._conmon = runtime, conmon
        self.state = helper.directory / "state"

    async def _run(self, *arguments: str) -> bytes:
        return await self._helper.run([self._runtime, "--root", self.state, *arguments])

    async def version(self) -> str:
        return (await self._run("--version")).decode().splitlines()[0].split()[-1]

    async def create(self, bundle: Path, stdio: ContainerStdio) -> None:
        """Have conmon make the container's process, which then waits for `start`."""
        (bundle / _MAKER).write_text(self._runtime)
        options: dict[str, str | Path] = {
            "api-version": "1",
            "cid": bundle.name,
            "cuuid": bundle.name,
            "name": bundle.name,
            "bundle": bundle,
            "persist-dir": bundle,
            "container-pidfile": bundle / "pid",
            "log-path": "k8s-file:log",  # Relative, since conmon cuts a path at a colon.
            "runtime": self._runtime,
            "runtime-arg": f"--root={self.state}",
        }
        command = [self._conmon, "--sync", "--full-attach", "--no-sync-log"]
        command += ["--terminal"] * stdio.tty + ["--stdin"] * stdio.stdin
        command += ["--leave-stdin-open"] * (not stdio.closes_stdin)
        command += [f"--{name}={value}" for name, value in options.items()]
        ours, theirs = socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        with ours, theirs, Path(os.devnull).open("r+b") as null, memory_file() as errors:
            descriptors = [null.fileno(), null.fileno(), errors.fileno(), theirs.fileno()]
            environment = {"_OCI_SYNCPIPE": "3", "LC_ALL": "C.UTF-8"}
            with self._helper.spawn(command, descriptors, environment=environment, directory=bundle, tag=bundle.name):
                theirs.close()
                ours.setblocking(False)
                packet = await asyncio.get_running_loop().sock_recv(ours, 1 << 16)
            report = json.loads(packet.decode(errors="replace") or "{}", strict=False)
            if report.get("data", -1) < 0:
                raise RuntimeFailure((report.get("message") or text_of(errors)).strip() or "conmon did not start")

    async def start(self, bundle: Path) -> None:
        await self._run("start", bundle.name)

    async def wait(self, bundle: Path) -> None:
        """Return once conmon has ended, having written all of the log and the exit code."""
        await self._helper.call("wait", tag=bundle.name)

    async def signal(self, bundle: Path, name: str) -> None:
        with suppress(OSError):  # It has just exited, or the image names no real signal and is killed later.
            await self._run("kill", "--", bundle.name, name.upper())

    async def heeds_signals(self, bundle: Path) -> bool:
        """The first process of a PID namespace never gets a signal for which it has made no arrangement."""
        try:
            status = await self._helper.descriptor(
                "open_path", path=f"/proc/{int((bundle / 'pid').read_text())}/status"
            )
            with os.fdopen(status, errors="replace") as lines:
                masks = [int(line.split()[1], 16) for line in lines if line.startswith(("SigCgt", "SigBlk"))]
        except (OSError, ValueError):
            return False
        stop_signals = (signal.SIGTERM, signal.SIGQUIT)
        return any(mask >> (number - 1) & 1 for mask in masks for number in stop_signals)

    async def delete(self, bundle: Path) -> None:
        """Kill what is left of the container, and remove its cgroup."""
        if (self.state / bundle.name).exists():
            # Neither program can read the other's state, and a crash may leave no other record of the handler.
            maker = self._runtime
            with suppress(FileNotFoundError):
                maker = find_program(Path((bundle / _MAKER).read_text()).name) or maker
            await self._helper.run([maker, "--root", self.state, "delete", "--force", bundle.name])

    @contextmanager
    def _exec_command(self, bundle: Path, process: Mapping[str, Any]) -> Iterator[tuple[list[str], Path]]:
        """The runtime's command, which lacks only the container's id, and where it writes the process id."""
        name = f"exec-{os.urandom(8).hex()}"
        process_file, pid_file = bundle / f"{name}.json", bundle / f"{name}.pid"
        command = [self._runtime, f"--root={self.state}", "exec", f"--process={process_file}", f"--pid-file={pid_file}"]
        try:
            process_file.write_text(json.dumps(process))
            yield command, pid_file
        finally:
            process_file.unlink(missing_ok=True)
            pid_file.unlink(missing_ok=True)

    async def launch(
        self,
        bundle: Path,
        process: Mapping[str, Any],
        descriptors: Sequence[int],
        complaint: Callable[[], bytes],
        *options: str,
    ) -> int:
        """Start a further process, and return its id. `complaint` reads what came out of the third descriptor."""
        with self._exec_command(bundle, process) as (command, pid_file):
            call = self._helper.spawn([*command, "--detach", *options, bundle.name], descriptors, directory=bundle)
            if code := (await receive(call))["code"]:
                raise RuntimeFailure(complaint().decode(errors="replace").strip() or f"exec failed with code {code}")
            return int(pid_file.read_text())

    async def launch_on_terminal(self, bundle: Path, process: Mapping[str, Any]) -> tuple[int, FileIO]:
        """The id of the process, and our end of its terminal."""
        path = bundle / f"console-{os.urandom(8).hex()}"
        with ExitStack() as stack:
            listener, errors = stack.enter_context(socket.socket(socket.AF_UNIX)), stack.enter_context(memory_file())
            listener.bind(stack.enter_context(short_path(path)))
            stack.callback(path.unlink, missing_ok=True)
            listener.listen()
            listener.setblocking(False)
            null = stack.enter_context(Path(os.devnull).open("r+b")).fileno()
            descriptors, options = [null, null, errors.fileno()], ["--tty", f"--console-socket={path.name}"]

            def complaint() -> bytes:
                # crun makes it on the terminal, once there is one.
                with suppress(OSError), _sent_terminal(listener) as terminal:
                    return text_of(errors).encode() or terminal.read(4096) or b""
                return text_of(errors).encode()

            pid = await self.launch(bundle, {**process, "terminal": True}, descriptors, complaint, *options)
            return pid, _sent_terminal(listener)

    async def exit_code(self, pid: int) -> int:
        """Wait for a process that was launched."""
        return _as_a_shell_says((await self._helper.call("wait_for_orphan", process=pid))["code"])

    async def execute(self, bundle: Path, process: Mapping[str, Any], timeout: float | None) -> ExecResult:
        stdout, stderr = bytearray(), bytearray()
        with self._exec_command(bundle, process) as (command, pid_file):
            name = pid_file.stem
            with Path(os.devnull).open("rb") as null, _collecting(stdout) as output, _collecting(stderr) as errors:
                call = self._helper.spawn([*command, bundle.name], [null.fileno(), output, errors], tag=name)
                try:
                    async with asyncio.timeout(timeout):
                        code = (await receive(call))["code"]
                except TimeoutError:
                    await self._abort(name, pid_file)
                    raise ExecTimeout(f"command timed out after {timeout:g}s") from None
                except asyncio.CancelledError:
                    await self._abort(name, pid_file)
                    raise
            if not pid_file.exists():
                raise RuntimeFailure(stderr.decode(errors="replace").strip() or f"exec failed with code {code}")
        return ExecResult(_as_a_shell_says(code), bytes(stdout), bytes(stderr))

    async def _abort(self, tag: str, pid_file: Path) -> None:
        # The process may be so new that its id is not written yet.
        for _ in range(20):
            with suppress(FileNotFoundError, ValueError):
                await self._helper.call("kill_group", leader=int(pid_file.read_text()), number=signal.SIGKILL)
            if await finishes(self._helper.call("wait", tag=tag), within=0.1):
                return


def handlers() -> list[str]:
    """Those that a RuntimeClass may name."""
    return [name for name in _PROGRAMS if find_program(name)]


def handled_by(helper: Helper, handler: str) -> Engine:
    if handler not in handlers():
        raise RuntimeFailure(f'no runtime for "{handler}" is configured: this node has {" and ".join(handlers())}')
    return Engine(helper, handler)


def _sent_terminal(listener: socket.socket) -> FileIO:
    """What the runtime sent before it ended. It does not block."""
    with listener.accept()[0] as sender:
        sender.setblocking(False)
        descriptors = socket.recv_fds(sender, 4096, 1)[1]
    if not descriptors:
        raise OSError("the runtime sent no terminal")
    os.set_inheritable(descriptors[0], False)
    os.set_blocking(descriptors[0], False)
    return FileIO(descriptors[0], "r+")


def _as_a_shell_says(code: int) -> int:
    return code if code >= 0 else 128 - code


async def finishes(job: Coroutine[Any, Any, object], *, within: float) -> bool:
    """Processes run in real time, whatever the cluster's clock says."""
    try:
        await asyncio.wait_for(job, within)
    except TimeoutError:
        return False
    return True


@contextmanager
def _collecting(output: bytearray) -> Iterator[int]:
    """A pipe to write to. It is not read to its end, which a process in the background could put off for ever."""
    loop = asyncio.get_running_loop()
    source, sink = os.pipe()
    os.set_blocking(source, False)

    def drain() -> None:
        with suppress(BlockingIOError):
            output.extend(os.read(source, MAX_EXEC_OUTPUT)[: MAX_EXEC_OUTPUT - len(output)])

    loop.add_reader(source, drain)
    try:
        yield sink
    finally:
        loop.remove_reader(source)
        drain()
        os.close(source)
        os.close(sink)
