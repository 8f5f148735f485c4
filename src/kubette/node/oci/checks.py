"""What real containers need of a machine, found out by reading alone. Each system has its own list of checks."""

import os
import re
import shlex
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Literal, NamedTuple

from kubette.base import subordinate
from kubette.base.subordinate import GROUPS, USERS, is_rootless
from kubette.node.cri import USUAL_ENDPOINT
from kubette.node.oci.support import find_program, own_capabilities

_NEEDED_CAPABILITIES = {"CAP_NET_ADMIN": 12, "CAP_SYS_ADMIN": 21}
_NAMESPACES = ("mnt", "net", "pid", "uts", "ipc", "cgroup")
_NO_UPPER_LAYER = ("overlay", "nfs", "nfs4", "9p", "vfat", "exfat", "cifs", "ecryptfs", "fuse")
_ROOTLESS_KERNEL = (5, 11)
"""The first that lets a user namespace mount overlays."""
_USUAL_RANGE = subordinate.Range(100_000, 65_536)
_TUN = Path("/dev/net/tun")
_DELEGATE = "systemd-run {}--scope -p Delegate=yes kubette up"


class Finding(NamedTuple):
    subject: str
    verdict: Literal["ok", "limited", "failed"]
    """Real containers run unless something has failed."""
    seen: str
    remedy: str = ""

    def __str__(self) -> str:
        return f"{self.seen}: {self.remedy}" if self.remedy else self.seen


def examine(data_dir: Path | None = None) -> list[Finding]:
    if sys.platform == "linux":
        return list(_linux(data_dir))
    if sys.platform == "win32":
        remedy = f"use --runtime cri --cri-endpoint {USUAL_ENDPOINT}"
        return [Finding("system", "failed", "on Windows, real containers need containerd", remedy)]
    return [Finding("system", "failed", "real containers need Linux", "run kubette in a Linux virtual machine")]


def _linux(data_dir: Path | None) -> Iterator[Finding]:
    yield _kernel()
    yield _program("runtime", "crun", "crun", "runc")
    yield _program("conmon", "conmon", "conmon")
    yield _program("nftables", "nftables", "nft")
    if is_rootless():
        yield _user_namespaces()
        yield _subordinate_ids()
    else:
        yield _root()
    yield _cgroups()
    if data_dir:
        yield _data_directory(data_dir.resolve())
    yield _egress()


def rootless_limitations() -> Iterator[Finding]:
    if not is_rootless():
        return
    seen = (
        f"without root, containers have user and group ids up to {subordinate.highest_id(USERS)}, and a privileged "
        "container or a hostPath volume gives no more access to the machine than you have"
    )
    yield Finding("user", "limited", seen)
    if (cgroups := _cgroups()).verdict == "limited":
        yield cgroups


def _install(package: str) -> str:
    return f"install it (Debian and Ubuntu: apt install {package})"


def _sysctl(name: str) -> str | None:
    try:
        return Path("/proc/sys", *name.split(".")).read_text().strip()
    except OSError:
        return None


def _kernel() -> Finding:
    release = os.uname().release
    if is_rootless() and tuple(map(int, re.findall(r"\d+", release)[:2])) < _ROOTLESS_KERNEL:
        seen = f"Linux {release} mounts overlays only for root"
        return Finding("kernel", "failed", seen, "upgrade to 5.11 or later, or run kubette with sudo")
    for kind in _NAMESPACES:
        if not Path(f"/proc/self/ns/{kind}").exists():
            return Finding("kernel", "failed", f"this kernel has no {kind} namespaces", "use a distribution's own")
        if _sysctl(limit := f"user.max_{kind}_namespaces") == "0":
            seen = f"there is no permission to make {kind} namespaces"
            return Finding("kernel", "failed", seen, f"raise the sysctl {limit}")
    return Finding("kernel", "ok", f"Linux {release}")


def _program(subject: str, package: str, *names: str) -> Finding:
    if path := find_program(*names):
        return Finding(subject, "ok", path)
    return Finding(subject, "failed", f"{' or '.join(names)} is missing", _install(package))


def _root() -> Finding:
    held = own_capabilities("CapEff")
    if lacking := [name for name, bit in _NEEDED_CAPABILITIES.items() if not held >> bit & 1]:
        seen = f"namespaces cannot be made without {' and '.join(lacking)}"
        return Finding("user", "failed", seen, "in a container, make it privileged")
    if Path("/proc/self/uid_map").exists() and Path("/proc/self/uid_map").read_text().split()[2:] == ["1"]:
        seen = "this is the root of a user namespace that has no other user"
        return Finding("user", "failed", seen, "run kubette outside it")
    return Finding("user", "ok", "root, which needs no user namespace and no subuid range")


def _user_namespaces() -> Finding:
    subject = "user namespaces"
    if not Path("/proc/self/ns/user").exists():
        return Finding(subject, "failed", "this kernel has no user namespaces", "run kubette with sudo")
    for name, forbidding, allowing in (
        ("user.max_user_namespaces", "0", "15000"),
        ("kernel.unprivileged_userns_clone", "0", "1"),
        ("kernel.apparmor_restrict_unprivileged_userns", "1", "0"),
    ):
        if _sysctl(name) == forbidding:
            remedy = f"run kubette with sudo, or allow them to all users with `sudo sysctl {name}={allowing}`"
            return Finding(subject, "failed", "only root may use user namespaces", remedy)
    if "NoNewPrivs:\t1" in Path("/proc/self/status").read_text():
        seen = "newuidmap cannot work in a process that may gain no privileges"
        return Finding(subject, "failed", seen, "turn off NoNewPrivileges, or the container's no-new-privileges")
    if not (find_program("newuidmap") and find_program("newgidmap")):
        return Finding(subject, "failed", "newuidmap is missing", f"{_install('uidmap')}, or run kubette with sudo")
    return Finding(subject, "ok", "allowed, and newuidmap is installed")


def _subordinate_ids() -> Finding:
    subject = "subuid"
    if (name := subordinate.user_name()) is None:
        seen = f"user {os.geteuid()} has no account, and so no subuid range"
        return Finding(subject, "failed", seen, "add one with useradd, or run kubette with sudo")
    counts = {file: subordinate.highest_id(file) for file in (USERS, GROUPS)}
    first = max([_USUAL_RANGE.first, *(sum(each) for file in counts for _, each in subordinate.allotments(file))])
    free = f"{first}-{first + _USUAL_RANGE.size - 1}"
    remedy = f"run `sudo usermod --add-subuids {free} --add-subgids {free} {shlex.quote(name)}`"
    if lacking := [str(file) for file, count in counts.items() if not count]:
        seen = f"{name} has no range of ids in {' and '.join(lacking)}"
        return Finding(subject, "failed", seen, f"{remedy}, or run kubette with sudo")
    if (least := min(counts.values())) < _USUAL_RANGE.size - 1:
        return Finding(subject, "limited", f"{name} has only {least} ids, and many images use id 65534", remedy)
    return Finding(subject, "ok", f"{name} has {counts[USERS]} user ids and {counts[GROUPS]} group ids")


def _cgroups() -> Finding:
    from kubette.node.oci.helper import cgroups

    parents = cgroups.parents()
    delegate = _DELEGATE.format("--user " if is_rootless() else "")
    writable = parents and all(os.access(parent, os.W_OK) for parent in parents.values())
    if not writable or (is_rootless() and cgroups.UNIFIED not in parents):
        if not is_rootless():
            seen = f"real containers need writable cgroups at {cgroups.ROOT}"
            return Finding("cgroups", "failed", seen, "in a container, make it privileged")
        seen = "without cgroups of your own, CPU and memory limits are not enforced, and a pod that sets one is warned"
        remedy = f"start it with `{delegate}`" if cgroups.UNIFIED in parents else "boot with cgroup v2, or use sudo"
        return Finding("cgroups", "limited", seen, remedy)
    if (parent := parents.get(cgroups.UNIFIED)) is None:
        return Finding("cgroups", "ok", "v1")
    if (parent / "cgroup.type").exists() and set((parent / "cgroup.procs").read_text().split()) - {str(os.getpid())}:
        seen = "CPU and memory limits cannot be enforced, since kubette is not alone in its cgroup (v2)"
        return Finding("cgroups", "limited", seen, f"start it with `{delegate}`")
    if lacking := sorted({"cpu", "memory"} - set((parent / "cgroup.controllers").read_text().split())):
        seen = f"{' and '.join(lacking)} limits cannot be enforced, since this cgroup (v2) lacks the controller"
        return Finding("cgroups", "limited", seen, "add it to Delegate= of the systemd unit above, as user@.service")
    return Finding("cgroups", "ok", "v2")


def _data_directory(path: Path) -> Finding:
    subject, remedy = "data directory", "put --data-dir on a local disk or a volume"
    nearest = nearest_existing(path)
    device = nearest.stat().st_dev
    mounts = (line.split(" ") for line in Path("/proc/self/mountinfo").read_text(errors="replace").splitlines())
    kind = next((fields[-3] for fields in mounts if fields[2] == f"{os.major(device)}:{os.minor(device)}"), "")
    if kind.partition(".")[0] in _NO_UPPER_LAYER:
        return Finding(subject, "failed", f"containers cannot keep their files on {kind}", remedy)
    if not (nearest.is_dir() and os.access(nearest, os.W_OK | os.X_OK)):
        return Finding(subject, "failed", f"{nearest} is not a directory that you may write to", "choose --data-dir")
    return Finding(subject, "ok", f"{path} is on {kind or 'a local disk'}")


def nearest_existing(path: Path) -> Path:
    return next(part for part in (path, *path.parents) if os.path.lexists(part))


def _egress() -> Finding:
    cut_off = "pods cannot reach anything outside the cluster"
    if not (program := find_program("slirp4netns")):
        return Finding("egress", "limited", f"{cut_off} without slirp4netns", _install("slirp4netns"))
    if not os.access(_TUN, os.R_OK | os.W_OK):
        return Finding("egress", "limited", f"{cut_off} without {_TUN}", f"modprobe tun, and chmod 666 {_TUN}")
    return Finding("egress", "ok", program)
