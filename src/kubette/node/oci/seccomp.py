"""The filter of a container's system calls."""

import json
import os
from pathlib import Path
from typing import Any

from kubette.node.runtime import RuntimeFailure, Security

# The RuntimeDefault seccomp profile refuses these calls, except to a container that holds the capability.
_GUARDED_CALLS = {
    "": "add_key keyctl request_key kexec_load kexec_file_load swapon swapoff userfaultfd uselib ustat sysfs _sysctl "
    "io_uring_setup io_uring_enter io_uring_register migrate_pages move_pages pivot_root vm86 vm86old",
    "SYS_ADMIN": "bpf fanotify_init fsconfig fsmount fsopen fspick lookup_dcookie mount mount_setattr move_mount "
    "open_tree perf_event_open quotactl setdomainname sethostname setns syslog umount umount2 unshare",
    "DAC_READ_SEARCH": "open_by_handle_at",
    "SYS_BOOT": "reboot",
    "SYS_MODULE": "delete_module finit_module init_module",
    "SYS_PACCT": "acct",
    "SYS_PTRACE": "kcmp pidfd_getfd",
    "SYS_RAWIO": "ioperm iopl",
    "SYS_TIME": "clock_settime settimeofday stime",
}
_CLONE_NEWUSER = 0x10000000
_ENOSYS = 38
_COMPATIBLE_ARCHITECTURES = {"x86_64": ["X86_64", "X86", "X32"], "aarch64": ["AARCH64", "ARM"]}
_LARGEST_PROFILE = 1 << 20


def seccomp_profile(security: Security, held: list[str]) -> dict[str, Any] | None:
    """`held` are the container's capabilities."""
    if security.privileged or security.seccomp in ("", "Unconfined"):
        return None
    return _from_file(Path(security.seccomp_file)) if security.seccomp == "Localhost" else _runtime_default(held)


def _from_file(path: Path) -> dict[str, Any]:
    """It has the form of `linux.seccomp` in the OCI runtime specification."""
    failure = f'cannot load seccomp profile "{path}"'
    try:
        if not path.is_file() or path.stat().st_size > _LARGEST_PROFILE:
            raise RuntimeFailure(f"{failure}: there is no such file of at most {_LARGEST_PROFILE >> 20} MiB")
        profile = json.loads(path.read_bytes())
    except (OSError, ValueError, RecursionError) as error:
        raise RuntimeFailure(f"{failure}: {error}") from None
    if not isinstance(profile, dict) or not profile.get("defaultAction"):
        raise RuntimeFailure(f"{failure}: it has no defaultAction")
    return profile


def _runtime_default(held: list[str]) -> dict[str, Any]:
    refused = [call for needed, calls in _GUARDED_CALLS.items() if needed not in held for call in calls.split()]
    rules: list[dict[str, Any]] = [{"names": refused, "action": "SCMP_ACT_ERRNO"}]
    if "SYS_ADMIN" not in held:
        new_user = {"index": 0, "value": _CLONE_NEWUSER, "valueTwo": _CLONE_NEWUSER, "op": "SCMP_CMP_MASKED_EQ"}
        rules.append({"names": ["clone"], "action": "SCMP_ACT_ERRNO", "args": [new_user]})
        # A filter cannot see the flags of clone3. On ENOSYS, libc falls back to clone.
        rules.append({"names": ["clone3"], "action": "SCMP_ACT_ERRNO", "errnoRet": _ENOSYS})
    architectures = [f"SCMP_ARCH_{name}" for name in _COMPATIBLE_ARCHITECTURES.get(os.uname().machine, ())]
    return {"defaultAction": "SCMP_ACT_ALLOW", "architectures": architectures, "syscalls": rules}
