"""A node's cgroups, v1 or v2. They all lie below the cgroup that kubette was started in."""

import errno
import os
import time
from contextlib import suppress
from pathlib import Path

from kubette.node.oci.helper import linux

ROOT = Path("/sys/fs/cgroup")
UNIFIED = ""
"""Hierarchies go by their controllers as /proc/self/cgroup lists them, and v2 lists none."""

_WANTED = ("cpu", "cpuset", "hugetlb", "memory", "pids")
_OWN_LEAF = "kubette.main"


def mounted_hierarchies() -> dict[str, tuple[Path, Path]]:
    """For each hierarchy, its mount point and this process's cgroup in it."""
    own = dict(line.split(":", 2)[1:] for line in Path("/proc/self/cgroup").read_text().splitlines())
    found = {}
    for line in Path("/proc/self/mountinfo").read_text(errors="replace").splitlines():
        fields = line.split(" ")
        root, point, kind, options = fields[3], Path(fields[4]), fields[-3], set(fields[-1].split(","))
        if kind not in ("cgroup", "cgroup2") or ROOT not in (point, point.parent):
            continue
        for name, path in own.items():
            matches = name == UNIFIED if kind == "cgroup2" else options.issuperset(name.split(","))
            if matches and Path(path).is_relative_to(root):
                found[name] = point, point / Path(path).relative_to(root)
    return found


def parents() -> dict[str, Path]:
    """Where a node's cgroups go. On a hybrid machine the controllers are in v1, so v2 is left alone."""
    hierarchies = mounted_hierarchies()
    if UNIFIED in hierarchies and hierarchies[UNIFIED][0] == ROOT:
        own = hierarchies[UNIFIED][1]
        return {UNIFIED: own.parent if own.name == _OWN_LEAF else own}
    return {name: own for name, (_, own) in hierarchies.items() if name != UNIFIED}


def claim_controllers() -> None:
    """v2 hands controllers down only from a cgroup without processes. Where kubette is alone in its own, it steps
    into a leaf, which goes away with the service, scope or container that the cgroup was made for."""
    if (parent := parents().get(UNIFIED)) is None:
        return
    with suppress(OSError):  # Without controllers containers still run, and those with limits are refused.
        if (parent / "cgroup.type").exists():  # The machine's root cgroup has no type, and is exempt.
            members = (parent / "cgroup.procs").read_text().split()
            if members == [str(os.getpid())]:
                (parent / _OWN_LEAF).mkdir(exist_ok=True)
                _join(parent / _OWN_LEAF)
            elif members:
                return
        hand_down(parent)


def hand_down(cgroup: Path) -> None:
    for controller in (cgroup / "cgroup.controllers").read_text().split():
        if controller in _WANTED:
            (cgroup / "cgroup.subtree_control").write_text(f"+{controller}")


def _join(cgroup: Path) -> None:
    (cgroup / "cgroup.procs").write_text("0")


def create(cgroups: dict[str, Path]) -> None:
    for name, cgroup in cgroups.items():
        if cgroup.exists():
            continue
        cgroup.mkdir()
        if "cpuset" in name.split(","):
            for setting in ("cpuset.cpus", "cpuset.mems"):
                (cgroup / setting).write_text((cgroup.parent / setting).read_text())


def enter(cgroups: dict[str, Path]) -> None:
    """Make `cgroups` all that this process and its children see. It must have a mount namespace of its own."""
    hierarchies = mounted_hierarchies()
    for name, cgroup in cgroups.items():
        # Moving one thread spares v1 a machine-wide lock that takes tens of milliseconds.
        (cgroup / ("cgroup.procs" if name == UNIFIED else "tasks")).write_text("0")
    linux.unshare("cgroup")
    if UNIFIED in cgroups:
        linux.mount("none", str(ROOT), "tmpfs")  # A user namespace may cover the host's, but not unmount it.
        linux.mount("cgroup2", str(ROOT), "cgroup2", linux.MS_HARDENED)
        (ROOT / "helper").mkdir()
        _join(ROOT / "helper")
        hand_down(ROOT)
        return
    for name, (point, _) in hierarchies.items():
        linux.unmount(str(point))
        if name != UNIFIED:  # crun refuses a hybrid machine.
            options = f"none,{name}" if name.startswith("name=") else name
            linux.mount("cgroup", str(point), "cgroup", linux.MS_HARDENED, options)


def remove(cgroup: Path) -> None:
    """Remove a tree of cgroups whose processes have been killed. The kernel may take a moment to let go of them."""
    deadline = time.monotonic() + 5
    for directory, _, _ in os.walk(cgroup, topdown=False):
        while True:
            try:
                Path(directory).rmdir()
                break
            except OSError as error:
                if error.errno != errno.EBUSY or time.monotonic() > deadline:
                    raise
                time.sleep(0.005)
