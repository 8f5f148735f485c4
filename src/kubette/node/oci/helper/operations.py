"""What the helper does at once when asked. Those that return a descriptor hand it to the caller."""

import errno
import os
import socket
import stat
from collections.abc import Callable, Iterator
from contextlib import ExitStack, chdir, contextmanager, suppress
from pathlib import Path

from kubette.base.sub_paths import place_within
from kubette.base.subordinate import in_user_namespace
from kubette.node.oci.helper import linux, mounts

_SHARED_MEMORY_SIZE = "64m"


@contextmanager
def _returning(*kinds: str) -> Iterator[None]:
    """Come back to the node's namespaces afterwards."""
    homes = [os.open(f"/proc/self/ns/{kind}", os.O_RDONLY) for kind in kinds]
    try:
        yield
    finally:
        for home in homes:
            linux.setns(home)
            os.close(home)


@contextmanager
def inside(namespaces: dict[str, str]) -> Iterator[None]:
    """Visit namespaces, given as the kind and the file of each."""
    with _returning(*namespaces):
        for path in namespaces.values():
            with Path(path).open("rb") as namespace:
                linux.setns(namespace.fileno())
        yield


def make_namespaces(namespaces: dict[str, str], hostname: str = "") -> None:
    """Mount new namespaces on files, which keeps them alive without a process. Those that are there stay."""
    nsfs = Path("/proc/self/ns/net").stat().st_dev
    for kind, path in namespaces.items():
        if not Path(path).exists():
            Path(path).touch()
        elif Path(path).stat().st_dev == nsfs:
            continue
        with _returning(kind):
            linux.unshare(kind)
            linux.mount(f"/proc/self/ns/{kind}", path, flags=linux.MS_BIND)
            if kind == "uts":
                socket.sethostname(hostname)


def _write_sysctl(path: Path, value: str, owner: int) -> None:
    try:
        path.write_text(value)
    except PermissionError:
        if not owner:
            raise
        # Newer kernels leave those of IPC to the owner alone. The helper itself must stay who it is.
        if (child := os.fork()) == 0:
            code = errno.EINVAL
            try:
                os.setuid(owner)
                path.write_text(value)
                code = 0
            except OSError as error:
                code = error.errno or code
            finally:
                os._exit(code)
        if code := os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]):
            raise OSError(code, os.strerror(code)) from None


def set_sysctls(namespaces: dict[str, str], values: dict[str, str], owner: int = 0) -> None:
    """Each name is a path below /proc/sys. `owner` is the root of the user namespace that owns the others."""
    with inside(namespaces):
        for name, value in values.items():
            try:
                _write_sysctl(Path("/proc/sys", name), value, owner)
            except OSError as error:
                raise OSError(error.errno, f"setting sysctl {name} to {value!r}: {error.strerror}") from None


def new_socket(namespaces: dict[str, str], family: int, kind: int, protocol: int) -> int:
    with inside(namespaces):
        return socket.socket(family, kind, protocol).detach()


def open_path(path: str) -> int:
    return os.open(path, os.O_RDONLY)


def mount_shared_memory(target: str) -> None:
    linux.mount("shm", target, "tmpfs", linux.MS_HARDENED, f"mode=1777,size={_SHARED_MEMORY_SIZE}")


def mount_memory(target: str, size: int, group: int | None) -> None:
    """One that is there already gets the new size."""
    if os.path.ismount(target):
        linux.mount("tmpfs", target, "tmpfs", linux.MS_REMOUNT, f"size={size}")
    else:
        owners = "mode=1777" if group is None else f"mode=3777,gid={group}"
        linux.mount("tmpfs", target, "tmpfs", options=f"size={size},{owners}")


def mount_huge_pages(target: str, page_size: int, group: int | None) -> None:
    if not os.path.ismount(target):
        owners = "mode=777" if group is None else f"mode=777,gid={group}"
        linux.mount("nodev", target, "hugetlbfs", options=f"pagesize={page_size},{owners}")


def mount_overlay(target: str, layers: list[str], upper: str, work: str) -> None:
    """`layers` has the top one first."""
    top = Path(layers[0]).stat()
    os.chown(upper, top.st_uid, top.st_gid)
    Path(upper).chmod(stat.S_IMODE(top.st_mode))
    with ExitStack() as stack:
        # Options must fit a page and give meaning to commas and colons, so directories go by their descriptors.
        names = []
        for path in (upper, work, *layers):
            descriptor = os.open(path, os.O_PATH)
            stack.callback(os.close, descriptor)
            names.append(str(descriptor))
        options = f"upperdir={names[0]},workdir={names[1]},lowerdir={':'.join(names[2:])}"
        options += ",userxattr" * in_user_namespace()
        stack.enter_context(chdir("/proc/self/fd"))
        try:
            # A container's root does not outlive a power cut, so unmounting need not flush the whole disk.
            linux.mount("overlay", target, "overlay", options=f"{options},volatile")
        except OSError as error:
            if error.errno != errno.EINVAL:
                raise
            linux.mount("overlay", target, "overlay", options=options)  # Before Linux 5.10.


def pin(source: str, target: str, inside: str = "") -> None:
    """Mount what `source` is now on a new `target`, following no link on the way to it."""
    if inside:
        source = str(place_within(Path(source), inside))
    with ExitStack() as stack:
        descriptor = None
        for name in Path(source).parts:
            descriptor = os.open(name, os.O_PATH | os.O_NOFOLLOW, dir_fd=descriptor)
            stack.callback(os.close, descriptor)
            if stat.S_ISLNK(mode := os.fstat(descriptor).st_mode):
                raise OSError(errno.ELOOP, f"cannot mount {source}: {name} has become a link")
        if stat.S_ISDIR(mode):
            Path(target).mkdir()
        else:
            Path(target).touch()
        linux.mount(f"/proc/self/fd/{descriptor}", target, flags=linux.MS_BIND | linux.MS_REC)


def kill_group(leader: int, number: int) -> None:
    for send in (os.killpg, os.kill):
        with suppress(ProcessLookupError):
            send(leader, number)


OPERATIONS: dict[str, Callable[..., int | None]] = {
    operation.__name__: operation
    for operation in (
        make_namespaces,
        set_sysctls,
        new_socket,
        open_path,
        mount_shared_memory,
        mount_memory,
        mount_overlay,
        pin,
        mount_huge_pages,
        mounts.bind,
        mounts.bind_changed,
        mounts.share_mounts,
        mounts.stage,
        mounts.unstage,
        mounts.unmount,
        mounts.make_user_namespace,
        kill_group,
    )
}
