"""Work on files that belong to subordinate ids, which their user can touch only as root of a user namespace."""

import atexit
import errno
import os
import socket
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any, ParamSpec, Self, TypeVar, cast

from kubette.base.subordinate import USERS, enter_user_namespace, is_rootless, own_ranges
from kubette.base.trees import remove_sparing_mounts

_P = ParamSpec("_P")
_T = TypeVar("_T")

_BOOT = "import sys; sys.path[:] = sys.argv[1:]; from kubette.base.deputy import serve; serve()"
_GLANCE_SECONDS = 0.05


class Deputy:
    """A process in such a namespace, which starts with the first call and ends with this one at the latest.

    Calls block, and any number of threads may make them. A call fails at once when `abandoned` is set.
    """

    def __init__(self, abandoned: threading.Event | None = None) -> None:
        self._abandoned = abandoned or threading.Event()
        self._lock = threading.Lock()
        self._running: tuple[subprocess.Popen[bytes], socket.socket] | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        with self._lock:
            self._end()

    def call(self, function: Callable[_P, _T], /, *arguments: _P.args, **options: _P.kwargs) -> _T:
        """All that goes in and comes out is pickled. Root needs no deputy, and makes the call itself."""
        if not is_rootless():
            return function(*arguments, **options)
        import pickle
        import select

        ours, theirs = socket.socketpair()
        with ours, theirs, ours.makefile("rb") as answer:
            try:
                self._hand_over(theirs)
                theirs.close()
                ours.sendall(pickle.dumps(partial(function, *arguments, **options)))
                poll = select.poll()
                poll.register(ours, select.POLLIN)
                while not poll.poll(_GLANCE_SECONDS * 1000):
                    if self._abandoned.is_set():
                        raise OSError(errno.ECANCELED, "the work was abandoned")
                result, failure = pickle.load(answer)
            except (EOFError, ConnectionError):
                raise OSError(errno.ESRCH, "the process in the user namespace has ended") from None
        if failure:
            raise failure
        return cast("_T", result)

    def acting_for(self, target: _T, but: Collection[str] = ()) -> _T:
        """Something like `target` whose methods, but for these, the deputy calls on a copy of it."""
        return cast("_T", _StandIn(self, target, but)) if is_rootless() else target

    def _hand_over(self, line: socket.socket) -> None:
        with self._lock:
            if not self._running or self._running[0].poll() is not None:
                self._end()
                ours, theirs = socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET)
                with theirs:
                    command = [sys.executable, "-I", "-c", _BOOT, *sys.path]
                    # In a session of its own, since it is still needed after Ctrl-C.
                    child = subprocess.Popen(
                        command, stdin=theirs.fileno(), stdout=subprocess.DEVNULL, start_new_session=True
                    )
                self._running = child, ours
            socket.send_fds(self._running[1], [b"."], [line.fileno()])

    def _end(self) -> None:
        if self._running:
            (child, control), self._running = self._running, None
            control.close()
            child.kill()
            child.wait()


class _StandIn:
    def __init__(self, deputy: Deputy, target: object, but: Collection[str]) -> None:
        self._deputy, self._target, self._but = deputy, target, but

    def __getattr__(self, name: str) -> Any:
        found = getattr(self._target, name)
        return partial(self._deputy.call, found) if callable(found) and name not in self._but else found


def serve() -> None:
    """The deputy's side. Each call arrives on standard input as a socket of its own."""
    refusal = None
    try:
        enter_user_namespace()
    except OSError as error:
        refusal = error
    control = socket.socket(fileno=0)
    while lines := socket.recv_fds(control, 1, 1)[1]:
        threading.Thread(target=_answer, args=(socket.socket(fileno=lines[0]), refusal)).start()
    os._exit(0)


def _answer(line: socket.socket, refusal: OSError | None) -> None:
    import pickle

    outcome: tuple[object, Exception | None]
    with line, line.makefile("rb") as request, suppress(ConnectionError):
        try:
            job = pickle.load(request)
            outcome = (None, refusal) if refusal else (job(), None)
        except Exception as error:
            outcome = None, error
        line.sendall(pickle.dumps(outcome))


def remove_tree(path: Path, *, ignore_errors: bool = False) -> None:
    """All but what is mounted in it, also where containers have left files of their own users."""
    with suppress(*[OSError] * ignore_errors):
        try:
            remove_sparing_mounts(path)
        except OSError as error:
            if not (is_rootless() and os.path.lexists(path)):
                raise
            try:
                with Deputy() as deputy:
                    deputy.call(remove_sparing_mounts, path)
            except OSError:
                if own_ranges(USERS):
                    raise
                raise error from None  # This user may have no user namespaces at all.


@contextmanager
def temporary_directory(prefix: str | None = None, parent: Path | None = None) -> Iterator[Path]:
    """As tempfile's, for one in which something may come to be mounted."""
    path = Path(tempfile.mkdtemp(prefix=prefix, dir=parent))
    atexit.register(remove := partial(remove_tree, path, ignore_errors=True))
    try:
        yield path
    finally:
        atexit.unregister(remove)
        remove()


def move(path: Path, target: Path) -> None:
    """As a rename, which takes the right to write to a directory that changes its parent."""
    try:
        path.rename(target)
    except PermissionError:
        with Deputy() as deputy:
            deputy.call(os.rename, path, target)
