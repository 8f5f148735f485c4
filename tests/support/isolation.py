"""A network with nothing but loopback."""

import contextlib
import ctypes
import subprocess
from pathlib import Path

from tests.support.programs import require, unavailable

_CLONE_NEWNET = 0x40000000


@contextlib.contextmanager
def private_network():
    """Moves this thread, and so all that it starts, into a new network namespace with no route out."""
    libc = ctypes.CDLL(None, use_errno=True)
    with Path("/proc/thread-self/ns/net").open("rb") as outside:
        if libc.unshare(_CLONE_NEWNET):
            unavailable("cannot make a network namespace: run the tests as root")
        try:
            subprocess.run([require("ip"), "link", "set", "lo", "up"], check=True)
            yield
        finally:
            assert libc.setns(outside.fileno(), _CLONE_NEWNET) == 0
