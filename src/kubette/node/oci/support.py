"""Whether this machine can run real containers. It is asked on every start, so it starts no process."""

import os
import shutil
import sys
from pathlib import Path

from kubette.base.errors import UserError

_NEEDED_CAPABILITIES = {"CAP_NET_ADMIN": 12, "CAP_SYS_ADMIN": 21}
_NAMESPACES = ("mnt", "net", "pid", "uts", "ipc", "cgroup")
_NO_UPPER_LAYER = ("overlay", "nfs", "nfs4", "9p", "vfat", "exfat", "cifs", "ecryptfs")


class Unavailable(UserError):
    """This machine cannot run real containers."""


def search_path() -> str:
    """nft lives in sbin, which not every PATH has."""
    return os.pathsep.join([*os.get_exec_path(), "/usr/sbin", "/sbin"])


def find_program(*names: str) -> str | None:
    """The first of these that is installed."""
    found = (shutil.which(name, path=search_path()) for name in names)
    return next((str(Path(path).absolute()) for path in found if path), None)


def own_capabilities(which: str) -> int:
    """A mask from /proc/self/status, such as CapBnd."""
    return int(Path("/proc/self/status").read_text().partition(f"\n{which}:")[2].split()[0], 16)


def why_unavailable(data_dir: Path | None = None) -> str | None:
    """None if real containers can run here. Otherwise one line that says why not, and what to do."""
    if sys.platform != "linux":
        return "real containers need Linux: run kubette in a Linux virtual machine"
    needed = {"crun": ("crun", "runc"), "conmon": ("conmon",), "nftables": ("nft",)}
    missing = [package for package, programs in needed.items() if not find_program(*programs)]
    install = f"install {', '.join(missing)} (Debian and Ubuntu: apt install {' '.join(missing)})"
    if os.geteuid() != 0:
        return "real containers need root: " + (f"{install}, and " if missing else "") + "run kubette with sudo"
    if missing:
        return f"real containers need programs that are missing: {install}"
    return _missing_permission() or _unfit_mounts(data_dir)


def _missing_permission() -> str | None:
    held = own_capabilities("CapEff")
    if lacking := [name for name, bit in _NEEDED_CAPABILITIES.items() if not held >> bit & 1]:
        return f"namespaces cannot be made without {' and '.join(lacking)}: in a container, make it privileged"
    if Path("/proc/self/uid_map").exists() and Path("/proc/self/uid_map").read_text().split()[2:] == ["1"]:
        return "real containers need the machine's root, not that of a user namespace: run kubette with sudo"
    for kind in _NAMESPACES:
        if not Path(f"/proc/self/ns/{kind}").exists():
            return f"this kernel has no {kind} namespaces: use a distribution's own kernel"
        limit = Path(f"/proc/sys/user/max_{kind}_namespaces")
        if limit.exists() and int(limit.read_text()) == 0:
            return f"there is no permission to make {kind} namespaces: raise the sysctl user.{limit.name}"
    return None


def _unfit_mounts(data_dir: Path | None) -> str | None:
    from kubette.node.oci.helper import cgroups

    parents = cgroups.parents().values()
    if not parents or not all(os.access(parent, os.W_OK) for parent in parents):
        return f"real containers need writable cgroups at {cgroups.ROOT}: in a container, make it privileged"
    if data_dir and (kind := _file_system_of(data_dir.resolve())).partition(".")[0] in (*_NO_UPPER_LAYER, "fuse"):
        return f"containers cannot keep their files on {kind}: put --data-dir on a local disk or a volume"
    return None


def _file_system_of(path: Path) -> str:
    device = next(part for part in (path, *path.parents) if part.exists()).stat().st_dev
    mounts = (line.split(" ") for line in Path("/proc/self/mountinfo").read_text(errors="replace").splitlines())
    return next((fields[-3] for fields in mounts if fields[2] == f"{os.major(device)}:{os.minor(device)}"), "")
