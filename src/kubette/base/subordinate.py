"""The ids that a user who is not root may hand out, and a user namespace made of them. Standard library only."""

import errno
import os
import sys
from pathlib import Path
from typing import NamedTuple

USERS, GROUPS = Path("/etc/subuid"), Path("/etc/subgid")

_CLONE_NEWUSER = 0x10000000
_MOST_RANGES = 32
_ALL_IDS = 2**32 - 1


class Range(NamedTuple):
    first: int
    size: int


def is_rootless() -> bool:
    return sys.platform == "linux" and os.geteuid() != 0


def in_user_namespace() -> bool:
    """Whether this process's root is not the machine's."""
    mapping = Path("/proc/self/uid_map")
    return mapping.exists() and mapping.read_text().split() != ["0", "0", str(_ALL_IDS)]


def user_name() -> str | None:
    import pwd

    try:
        return pwd.getpwuid(os.geteuid()).pw_name
    except KeyError:
        return None


def allotments(file: Path) -> list[tuple[str, Range]]:
    """Each owner with a range. Lines that make no sense are passed over, as newuidmap does."""
    try:
        rows = [line.strip().split(":") for line in file.read_text(errors="replace").splitlines()]
    except (FileNotFoundError, PermissionError):
        return []
    whole = (row for row in rows if len(row) == 3 and row[1].isdecimal() and row[2].isdecimal())
    return [(owner, Range(int(first), int(size))) for owner, first, size in whole if int(size)]


def own_ranges(file: Path) -> list[Range]:
    """Those of this user that the kernel takes together: none overlaps another, or the user's own id."""
    me, taken = (user_name(), str(os.geteuid())), [Range(os.geteuid() if file == USERS else os.getegid(), 1)]
    for owner, new in allotments(file):
        if owner in me and all(new.first >= sum(old) or old.first >= sum(new) for old in taken):
            taken.append(new)
    return taken[1:_MOST_RANGES]


def highest_id(file: Path) -> int:
    """In the namespace the user is 0, and the ranges follow from 1 on."""
    return sum(each.size for each in own_ranges(file))


def id_map(file: Path) -> list[str]:
    """As newuidmap and newgidmap take it."""
    numbers, inside = [0, os.geteuid() if file == USERS else os.getegid(), 1], 1
    for first, size in own_ranges(file):
        numbers += [inside, first, size]
        inside += size
    return [str(number) for number in numbers]


def change_owner(file: Path | int, user: int, group: int) -> None:
    """As lchown, but it explains an id that the namespace does not have."""
    try:
        os.chown(file, user, group, follow_symlinks=isinstance(file, int))
    except OSError as error:
        if error.errno != errno.EINVAL:
            raise
        whose = " and ".join(f"{kind} {number}" for kind, number in (("user", user), ("group", group)) if number > 0)
        raise OSError(f"cannot give a file to {whose} without root: widen the range in {USERS} and {GROUPS}") from None


def enter_user_namespace() -> None:
    """Become root of a new one. The process must have one thread, and no child that it could lose."""
    import ctypes
    import subprocess

    maps = {"newuidmap": id_map(USERS), "newgidmap": id_map(GROUPS)}
    # They are setuid, so they must start outside the namespace, and act only once it is there.
    mappers = [
        subprocess.Popen(
            ["/bin/sh", "-c", 'read -r _ && exec "$@"', "sh", program, str(os.getpid()), *numbers],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        for program, numbers in maps.items()
    ]
    failed = ctypes.CDLL(None, use_errno=True).unshare(_CLONE_NEWUSER) and ctypes.get_errno()
    said = [mapper.communicate("" if failed else "\n")[0].strip() for mapper in mappers]
    if failed:
        raise OSError(failed, f"making a user namespace: {os.strerror(failed)}")
    if any(mapper.returncode for mapper in mappers):
        raise OSError(errno.EPERM, f"giving a user namespace its ids: {'; '.join(filter(None, said))}")
