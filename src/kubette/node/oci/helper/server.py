"""The helper's loop: it answers requests, starts programs and reports how they ended."""

import json
import os
import select
import signal
import socket
import struct
from contextlib import chdir, suppress
from pathlib import Path

from kubette.node.oci.helper import MAX_DESCRIPTORS, MAX_PACKET, PROTOCOL
from kubette.node.oci.helper.operations import OPERATIONS, inside

_PATIENCE = 5.0
_MOST_ORPHANS = 4096


class Server:
    def __init__(self, listener: socket.socket, lock: int, cgroups: dict[str, Path]) -> None:
        self._listener = listener
        self._lock = lock
        self._cgroups = {hierarchy: str(path) for hierarchy, path in cgroups.items()}
        self._waiting: dict[int, list[socket.socket]] = {}
        self._tagged: dict[str, int] = {}
        self._orphans: dict[int, int] = {}
        self._stopping = self._greeted = False

    def serve(self) -> None:
        woken, wake = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
        signal.signal(signal.SIGCHLD, lambda *_: None)
        signal.signal(signal.SIGTERM, lambda *_: self._stop())
        signal.set_wakeup_fd(wake, warn_on_full_buffer=False)
        poll = select.poll()
        poll.register(woken, select.POLLIN)
        poll.register(self._listener, select.POLLIN)
        # Once the node's directory is deleted, nobody can come back for the containers.
        while not self._stopping and os.fstat(self._lock).st_nlink:
            for descriptor, _ in poll.poll(_PATIENCE * 1000):
                if descriptor == woken:
                    os.read(woken, 4096)
                self._reap()  # Also before an answer, which must not call a child that has ended running.
                if descriptor != woken:
                    self._answer(self._listener.accept()[0])

    def _stop(self) -> None:
        self._stopping = True

    def _answer(self, caller: socket.socket) -> None:
        descriptors: list[int] = []
        try:
            _, user, _ = struct.unpack("iII", caller.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12))
            if user != os.geteuid():
                raise PermissionError("only the owner may use this node")
            caller.settimeout(_PATIENCE)
            packet, descriptors, _, _ = socket.recv_fds(caller, MAX_PACKET, MAX_DESCRIPTORS)
            for descriptor in descriptors:
                os.set_inheritable(descriptor, False)
            operation, arguments = json.loads(packet)
            if operation == "spawn":
                self._waiting[self._spawn(descriptors, **arguments)] = [caller]
            elif operation == "wait" and arguments["tag"] in self._tagged:
                self._waiting[self._tagged[arguments["tag"]]].append(caller)
            elif operation == "wait":
                _reply(caller, {})
            elif operation == "wait_for_orphan":
                self._wait_for_orphan(caller, **arguments)
            elif operation == "hello":
                state = {"cgroups": self._cgroups, "running": list(self._tagged), "unused": not self._greeted}
                self._greeted = True
                _reply(caller, {"protocol": PROTOCOL, **state})
            elif operation == "stop":
                self._stop()
                _reply(caller, {})
            else:
                _reply(caller, {}, OPERATIONS[operation](**arguments))
        except OSError as error:
            message = f"{error.filename}: {error.strerror}" if error.filename else error.strerror or str(error)
            _reply(caller, {"error": message, "errno": error.errno})
        except Exception as error:  # One bad request must not end every container.
            _reply(caller, {"error": repr(error), "errno": None})
        finally:
            for descriptor in descriptors:
                os.close(descriptor)

    def _spawn(
        self,
        descriptors: list[int],
        command: list[str],
        environment: dict[str, str],
        namespaces: dict[str, str],
        directory: str,
        tag: str,
    ) -> int:
        """Start a program with `descriptors` as its 0, 1, 2 and so on. A tag lets a later caller wait for it."""
        with inside(namespaces), chdir(directory):
            child = os.posix_spawnp(
                command[0],
                command,
                environment,
                file_actions=[(os.POSIX_SPAWN_DUP2, source, number) for number, source in enumerate(descriptors)],
                setsigdef=signal.valid_signals() - {signal.SIGKILL, signal.SIGSTOP},
            )
        if tag:
            self._tagged[tag] = child
        return child

    def _wait_for_orphan(self, caller: socket.socket, process: int) -> None:
        """A process whose parent has ended becomes our child. It may have ended too before anyone asks."""
        try:
            os.waitid(os.P_PID, process, os.WEXITED | os.WNOHANG | os.WNOWAIT)
        except ChildProcessError:
            _reply(caller, {"code": self._orphans.pop(process)})
        else:
            self._waiting.setdefault(process, []).append(caller)

    def _reap(self) -> None:
        with suppress(ChildProcessError):
            while (ended := os.waitpid(-1, os.WNOHANG))[0]:
                child, code = ended[0], os.waitstatus_to_exitcode(ended[1])
                self._orphans.pop(child, None)
                if child not in self._waiting:
                    self._orphans[child] = code
                if len(self._orphans) > _MOST_ORPHANS:
                    del self._orphans[next(iter(self._orphans))]
                self._tagged = {tag: other for tag, other in self._tagged.items() if other != child}
                for caller in self._waiting.pop(child, ()):
                    _reply(caller, {"code": code})


def _reply(caller: socket.socket, answer: dict[str, object], descriptor: int | None = None) -> None:
    with caller, suppress(OSError):  # The caller may have given up, or crashed.
        socket.send_fds(caller, [json.dumps(answer).encode()], [] if descriptor is None else [descriptor])
    if descriptor is not None:
        os.close(descriptor)
