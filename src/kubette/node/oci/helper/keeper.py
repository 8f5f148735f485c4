"""Starts the helper in new namespaces, and clears up after it. Its working directory is the node's."""

import json
import os
import resource
import signal
import socket
import sys
from pathlib import Path

from kubette.base.subordinate import enter_user_namespace, is_rootless
from kubette.node.oci.helper import SOCKET, cgroups, linux
from kubette.node.oci.helper.operations import mount_shared_memory
from kubette.node.oci.helper.server import Server

_CGROUP_RECORD = Path("cgroups")


def main() -> None:
    hostname, listener, lock = sys.argv[-3], int(sys.argv[-2]), int(sys.argv[-1])
    for descriptor in (listener, lock):
        os.set_inheritable(descriptor, False)
    try:
        _keep(hostname, listener, lock)
    except OSError as error:
        sys.exit(str(error))


def _keep(hostname: str, listener: int, lock: int) -> None:
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM, signal.SIGINT, signal.SIGCHLD])
    remove_cgroups(Path())  # Those of a keeper that was killed.
    name = f"kubette-{os.urandom(6).hex()}"
    parents = cgroups.parents()
    if is_rootless():
        parents = parents if _are_delegated(parents) else {}
        enter_user_namespace()
    own = {hierarchy: parent / name for hierarchy, parent in parents.items()}
    pending = _CGROUP_RECORD.with_suffix(".new")
    pending.write_text(json.dumps([str(path) for path in own.values()]))
    pending.replace(_CGROUP_RECORD)
    try:
        cgroups.create(own)
        linux.unshare("pid")
        if (helper := os.fork()) == 0:
            _become_helper(hostname, own, listener, lock)
        os.close(listener)
        while not os.waitpid(helper, os.WNOHANG)[0]:
            if signal.sigwait([signal.SIGTERM, signal.SIGINT, signal.SIGCHLD]) != signal.SIGCHLD:
                os.kill(helper, signal.SIGKILL)
    finally:
        Path(SOCKET).unlink(missing_ok=True)
        for cgroup in own.values():
            cgroups.remove(cgroup)
        _CGROUP_RECORD.unlink(missing_ok=True)


def _are_delegated(parents: dict[str, Path]) -> bool:
    """Whether a user who is not root can enforce limits below them."""
    if (parent := parents.get(cgroups.UNIFIED)) is None or not os.access(parent, os.W_OK):
        return False
    return {"cpu", "memory"} <= set((parent / "cgroup.subtree_control").read_text().split())


def remove_cgroups(directory: Path) -> None:
    if (record := directory / _CGROUP_RECORD).exists():
        # A power cut can leave the record empty, but it leaves no cgroup either.
        for path in json.loads(record.read_text() or "[]"):
            cgroups.remove(Path(path))


def _become_helper(hostname: str, own: dict[str, Path], listener: int, lock: int) -> None:
    try:
        linux.signal_when_orphaned(signal.SIGKILL)
        signal.pthread_sigmask(signal.SIG_SETMASK, [])
        os.umask(0o022)
        _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
        resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
        linux.unshare("mnt", "net", "uts", "ipc")
        # The host's later mounts still arrive here, and none of ours go there.
        linux.mount("none", "/", flags=linux.MS_REC | linux.MS_SLAVE)
        linux.mount("proc", "/proc", "proc", linux.MS_HARDENED)
        socket.sethostname(hostname[:63])
        if own:
            cgroups.enter(own)
        else:  # Finding none, crun and runc do without.
            linux.mount("none", str(cgroups.ROOT), "tmpfs", linux.MS_HARDENED | linux.MS_RDONLY)
        Path("shm").mkdir(exist_ok=True)
        mount_shared_memory("shm")
        Server(socket.socket(fileno=listener), lock, own).serve()
    except BaseException as error:
        print(error, file=sys.stderr, flush=True)
    finally:
        os._exit(0)
