"""Mounts that `mount` alone cannot make, and the user namespaces that some of them are for."""

import ctypes
import errno
import os
import signal
import socket
import struct
from contextlib import suppress
from pathlib import Path

from kubette.node.oci.helper import linux

STAGE = Path("/proc/fs/nfsd")
"""Every kernel keeps this directory empty for a mount, and the node's /proc is its own. So a user of a pod's
namespace can reach what is mounted there, while the node's directory stays closed to all but its owner."""
IDS_PER_POD = 65_536

_OPEN_TREE, _MOVE_MOUNT, _MOUNT_SETATTR = 428, 429, 442
_AT_FDCWD, _AT_EMPTY_PATH, _AT_RECURSIVE = -100, 0x1000, 0x8000
_OPEN_TREE_CLONE, _MOVE_MOUNT_F_EMPTY_PATH = 0x1, 0x4
_ATTR_READ_ONLY, _ATTR_IDMAP = 0x1, 0x100000
_MS_PRIVATE, _MS_SHARED = 0x40000, 0x100000
_CLONE_NEWUSER = 0x10000000


def _call(action: str, *arguments: int | bytes) -> int:
    words = (ctypes.c_long(each) if isinstance(each, int) else each for each in arguments)
    return linux.checked(linux.libc.syscall(*words), action)


def _place_for(source: str, target: str) -> None:
    if Path(source).is_dir():
        Path(target).mkdir()
    else:
        Path(target).touch()


def bind(source: str, target: str) -> None:
    """`target` is made."""
    _place_for(source, target)
    linux.mount(source, target, flags=linux.MS_BIND | linux.MS_REC)


def bind_changed(source: str, target: str, read_only: bool, user_namespace: str | None) -> None:
    """Like `bind`, with every mount below it read-only, or with its files' owners shifted into a user namespace."""
    _place_for(source, target)
    flags = _OPEN_TREE_CLONE | _AT_RECURSIVE | os.O_CLOEXEC
    tree = _call(f"opening {source}", _OPEN_TREE, _AT_FDCWD, os.fsencode(source), flags)
    try:
        with Path(user_namespace or os.devnull).open("rb") as users:
            changes = _ATTR_READ_ONLY * read_only | _ATTR_IDMAP * bool(user_namespace)
            attributes = struct.pack("4Q", changes, 0, 0, users.fileno() if user_namespace else 0)
            needs = "hostUsers: false needs a kernel and a file system that can shift the owners of"
            action = f"{needs if user_namespace else 'recursiveReadOnly needs Linux 5.12 for'} {source}"
            _call(action, _MOUNT_SETATTR, tree, b"", _AT_EMPTY_PATH | _AT_RECURSIVE, attributes, len(attributes))
        _call(f"mounting {source}", _MOVE_MOUNT, tree, b"", _AT_FDCWD, os.fsencode(target), _MOVE_MOUNT_F_EMPTY_PATH)
    finally:
        os.close(tree)


def share_mounts() -> None:
    """Let mounts pass between the node and the containers that ask for it. They still never reach the machine."""
    linux.mount("none", "/", flags=linux.MS_REC | _MS_SHARED)


def unmount(targets: list[str]) -> None:
    """Leave no mount on any of them. What was mounted over the source of a bind lies on its target too."""
    for target in targets:
        try:
            while True:
                # Or the mounts below it would also vanish from where it was bound from.
                linux.mount("none", target, flags=linux.MS_REC | _MS_PRIVATE)
                linux.unmount(target)
        except OSError as error:
            if error.errno not in (errno.EINVAL, errno.ENOENT):
                raise


def stage(bundle: str) -> None:
    if not os.path.ismount(STAGE):
        linux.mount("stage", str(STAGE), "tmpfs", linux.MS_HARDENED, "mode=711")
    bind(bundle, str(STAGE / Path(bundle).name))


def unstage(bundle: str) -> None:
    if (place := STAGE / Path(bundle).name).exists():
        unmount([str(place)])
        place.rmdir()


def make_user_namespace(namespaces: dict[str, str], first_id: int, hostname: str) -> None:
    """Mount a new one on its file, and on theirs the other namespaces, which it owns."""
    ours, theirs = socket.socketpair()
    with ours, theirs:
        if (child := os.fork()) == 0:  # No process can come back from a user namespace.
            try:
                flags = _CLONE_NEWUSER | sum(linux.NAMESPACES[kind] for kind in namespaces if kind != "user")
                if not (code := linux.libc.unshare(flags) and ctypes.get_errno()):
                    socket.sethostname(hostname)
                theirs.send(bytes([code]))
                signal.pause()
            finally:
                os._exit(0)
        try:
            theirs.close()
            if code := (ours.recv(1) or bytes([errno.ESRCH]))[0]:
                raise OSError(code, f"hostUsers: false needs a user namespace: {os.strerror(code)}")
            for name in ("uid_map", "gid_map"):
                Path(f"/proc/{child}/{name}").write_text(f"0 {first_id} {IDS_PER_POD}")
            for kind, path in namespaces.items():
                bind(f"/proc/{child}/ns/{kind}", path)
        finally:
            os.kill(child, signal.SIGKILL)
            with suppress(ChildProcessError):
                os.waitpid(child, 0)
