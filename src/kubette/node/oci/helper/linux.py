"""The system calls that Python 3.11 lacks."""

import ctypes
import os

NAMESPACES = {
    "mnt": 0x00020000,
    "cgroup": 0x02000000,
    "uts": 0x04000000,
    "ipc": 0x08000000,
    "pid": 0x20000000,
    "net": 0x40000000,
}
MS_RDONLY = 0x1
MS_HARDENED = 0x2 | 0x4 | 0x8  # nosuid, nodev, noexec
MS_REMOUNT = 0x20
MS_BIND = 0x1000
MS_REC = 0x4000
MS_SLAVE = 0x80000
_MNT_DETACH = 0x2
_PR_SET_PDEATHSIG = 1

libc = ctypes.CDLL(None, use_errno=True)


def checked(result: int, action: str) -> int:
    if result < 0:
        code = ctypes.get_errno()
        raise OSError(code, f"{action}: {os.strerror(code)}")
    return result


def unshare(*kinds: str) -> None:
    checked(libc.unshare(sum(NAMESPACES[kind] for kind in kinds)), f"making namespaces ({', '.join(kinds)})")


def setns(descriptor: int) -> None:
    checked(libc.setns(descriptor, 0), "entering a namespace")


def mount(source: str, target: str, kind: str = "", flags: int = 0, options: str = "") -> None:
    names = map(os.fsencode, (source, target, kind))
    checked(libc.mount(*names, ctypes.c_ulong(flags), os.fsencode(options) or None), f"mounting {source} on {target}")


def unmount(target: str) -> None:
    checked(libc.umount2(os.fsencode(target), _MNT_DETACH), f"unmounting {target}")


def signal_when_orphaned(number: int) -> None:
    checked(libc.prctl(_PR_SET_PDEATHSIG, ctypes.c_ulong(number), 0, 0, 0), "prctl")
