"""Who a container runs as, by its image's own account files."""

import errno
import os
import stat
from contextlib import ExitStack
from typing import NamedTuple

from kubette.node.runtime import RuntimeFailure, Security

_MAX_ACCOUNT_FILE = 4 << 20
_MAX_LINKS = 40
_MAX_ID = 2**31 - 1


class User(NamedTuple):
    uid: int
    gid: int
    groups: list[int]
    home: str


def read_in_root(root: int, path: str) -> bytes:
    """A regular file as it looks with the directory `root` as /, or nothing. Links cannot lead out."""
    pending, trail, links = path.split("/")[::-1], [root], 0
    with ExitStack() as stack:
        while pending:
            name = pending.pop()
            if name in ("", ".", ".."):
                if name == ".." and len(trail) > 1:
                    trail.pop()
                continue
            try:
                mode = os.stat(name, dir_fd=trail[-1], follow_symlinks=False).st_mode
            except OSError as error:
                if error.errno in (errno.ENOENT, errno.ENAMETOOLONG):
                    break
                raise
            if stat.S_ISLNK(mode) and (links := links + 1) <= _MAX_LINKS:
                target = os.readlink(name, dir_fd=trail[-1])
                trail = [root] if target.startswith("/") else trail
                pending += target.split("/")[::-1]
            elif stat.S_ISDIR(mode):
                trail.append(os.open(name, os.O_PATH | os.O_NOFOLLOW, dir_fd=trail[-1]))
                stack.callback(os.close, trail[-1])
            elif stat.S_ISREG(mode) and not pending:
                with os.fdopen(os.open(name, os.O_RDONLY | os.O_NOFOLLOW, dir_fd=trail[-1]), "rb") as file:
                    content = file.read(_MAX_ACCOUNT_FILE + 1)
                if len(content) > _MAX_ACCOUNT_FILE:
                    raise RuntimeFailure(f"the image's {path} is larger than {_MAX_ACCOUNT_FILE >> 20} MiB")
                return content
            else:
                break
    return b""


def _id(text: str) -> int | None:
    return int(text) if text.isascii() and text.isdigit() and len(text) <= 10 and int(text) <= _MAX_ID else None


def _entries(content: bytes, width: int) -> list[list[str]]:
    rows = (line.strip().split(":") for line in content.decode(errors="replace").split("\n"))
    return [row + [""] * (width - len(row)) for row in rows if len(row) > 2 and _id(row[2]) is not None]


def resolve_user(image_user: str, security: Security, passwd: bytes, group_file: bytes) -> User:
    """The pod's user replaces both halves of the image's `user:group`, and the pod's group the second."""
    accounts, groups = _entries(passwd, 7), _entries(group_file, 4)
    user, _, group = (image_user if security.user is None else str(security.user)).partition(":")
    group = group if security.group is None else str(security.group)

    uid = _id(user or "0")
    account = next((row for row in accounts if (row[0] == user if uid is None else int(row[2]) == uid)), None)
    if uid is None:
        if account is None:
            raise RuntimeFailure(f'the user "{user}" is not in the image\'s /etc/passwd')
        uid = int(account[2])

    gid = _id(group) if group else (account and _id(account[3])) or 0
    if gid is None and (gid := next((int(row[2]) for row in groups if row[0] == group), None)) is None:
        raise RuntimeFailure(f'the group "{group}" is not in the image\'s /etc/group')

    memberships = [int(row[2]) for row in groups if account and account[0] in row[3].split(",")]
    all_groups = sorted({gid, *(() if security.strict_groups else memberships), *security.supplemental_groups})
    return User(uid, gid, all_groups, (account and account[5]) or "/")
