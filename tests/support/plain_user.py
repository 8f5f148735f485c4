"""Runs a command as a user who is not root. The user exists only in a mount namespace of the command's own."""

import ctypes
import os
import stat
import subprocess
import sys
from pathlib import Path

NAME, ID = "kubette-tester", 54321
FIRST_SUBORDINATE = 200_000
USUAL_RANGE = f"{NAME}:{FIRST_SUBORDINATE}:65536\n"

_CLONE_NEWNS = 0x20000


def as_plain_user(home, ranges=USUAL_RANGE):
    """The words to put before a command. The directory `home` becomes the user's, and `ranges` is /etc/subuid."""
    from tests.support.programs import require, unavailable

    if os.geteuid() != 0:
        unavailable("only root can act as another user: run the tests as root")
    require("newuidmap")
    (view := home / ".view").mkdir(parents=True, exist_ok=True)
    (view / "passwd").write_text(f"{Path('/etc/passwd').read_text()}{NAME}:x:{ID}:{ID}::{home}:/bin/sh\n")
    for name in ("subuid", "subgid"):
        (view / name).write_text(ranges)
    os.chown(home, ID, ID)
    return [sys.executable, "-I", __file__, home]


def _mount(*words, **options):
    subprocess.run(["mount", "--no-canonicalize", *words], check=True, **options)


def _open_the_way_to(paths):
    """Python and pytest's directories may lie below one that is closed to others. An empty one takes its place."""
    closed = {}
    for path in sorted(paths):
        if barrier := next((each for each in path.parents[::-1] if not each.stat().st_mode & stat.S_IXOTH), None):
            closed.setdefault(barrier, {})[path] = os.open(path, os.O_PATH)
    for barrier, below in closed.items():
        _mount("-t", "tmpfs", "-o", "mode=755", "tmpfs", barrier)
        for path, descriptor in below.items():
            if not path.exists():
                path.mkdir(parents=True)
                _mount("--bind", f"/proc/self/fd/{descriptor}", path, pass_fds=[descriptor])


def _main(home, command):
    assert ctypes.CDLL(None).unshare(_CLONE_NEWNS) == 0
    os.umask(0o022)
    _mount("--make-rslave", "/")
    for name in ("passwd", "subuid", "subgid"):
        _mount("--bind", home / ".view" / name, f"/etc/{name}")
    if (tun := Path("/dev/net/tun")).exists():  # Distributions give it to everyone, and small machines may not.
        device = tun.stat().st_rdev
        _mount("-t", "tmpfs", "-o", "mode=755", "tmpfs", tun.parent)
        os.mknod(tun, stat.S_IFCHR, device)
        tun.chmod(0o666)
    files = home.parent if home.parent.stat().st_mode & stat.S_IXOTH else home
    _open_the_way_to({Path(each).resolve() for each in (sys.base_prefix, sys.prefix, Path(__file__).parents[2], files)})
    os.chdir(home)
    os.setgroups([])
    os.setgid(ID)
    os.setuid(ID)
    os.environ.update(HOME=str(home), USER=NAME, LOGNAME=NAME)
    os.execvp(command[0], command)


if __name__ == "__main__":
    _main(Path(sys.argv[1]), sys.argv[2:])
