"""What a container may do: its capabilities and devices."""

import os
import stat
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from kubette.node.runtime import Device, RuntimeFailure, Security

# In the order of their bits.
_CAPABILITIES = """
    CHOWN DAC_OVERRIDE DAC_READ_SEARCH FOWNER FSETID KILL SETGID SETUID SETPCAP LINUX_IMMUTABLE NET_BIND_SERVICE
    NET_BROADCAST NET_ADMIN NET_RAW IPC_LOCK IPC_OWNER SYS_MODULE SYS_RAWIO SYS_CHROOT SYS_PTRACE SYS_PACCT SYS_ADMIN
    SYS_BOOT SYS_NICE SYS_RESOURCE SYS_TIME SYS_TTY_CONFIG MKNOD LEASE AUDIT_WRITE AUDIT_CONTROL SETFCAP MAC_OVERRIDE
    MAC_ADMIN SYSLOG WAKE_ALARM BLOCK_SUSPEND AUDIT_READ PERFMON BPF CHECKPOINT_RESTORE
"""
_DEFAULT_CAPABILITIES = """
    AUDIT_WRITE CHOWN DAC_OVERRIDE FOWNER FSETID KILL MKNOD NET_BIND_SERVICE NET_RAW SETFCAP SETGID SETPCAP SETUID
    SYS_CHROOT
"""
_OWN_DEVICES = ("/dev/pts", "/dev/shm", "/dev/mqueue", "/dev/console", "/dev/ptmx")
_IDENTITY = ("type", "major", "minor")


def capabilities(security: Security, bounding_set: int) -> list[str]:
    """Names without CAP_. Defaults that kubette itself lacks are left out, but one asked for by name is an error."""
    known = _CAPABILITIES.split()
    available = {name for bit, name in enumerate(known) if bounding_set >> bit & 1}
    if security.privileged:
        return sorted(available)
    add, drop = (
        {name.upper().removeprefix("CAP_") for name in names}
        for names in (security.add_capabilities, security.drop_capabilities)
    )
    if impossible := sorted(add - drop - available - {"ALL"}):
        reason = "kubette itself does not hold it" if impossible[0] in known else "there is no such capability"
        raise RuntimeFailure(f"cannot add the capability {impossible[0]}: {reason}")
    base = set() if "ALL" in drop else available if "ALL" in add else set(_DEFAULT_CAPABILITIES.split())
    return sorted(((base | add) - drop) & available)


def devices(wanted: Sequence[Device], *, privileged: bool) -> tuple[list[dict[str, Any]], list[dict[str, Any]]]:
    """What a container finds in its /dev beside the usual, and the rules for what it may open."""
    nodes = dict(_device_nodes(Path("/dev"), "/dev")) if privileged else {}
    rules: list[dict[str, Any]] = [{"allow": privileged, "access": "rwm"}]
    for device in wanted:
        if not (found := dict(_device_nodes(Path(device.host_path).resolve(), device.container_path))):
            raise RuntimeFailure(f"{device.host_path} is not a device")
        nodes |= found
        for node in () if privileged else found.values():
            rules.append({"allow": True, "access": device.permissions, **{key: node[key] for key in _IDENTITY}})
    return [{"path": path, **node} for path, node in nodes.items()], rules


def device_facts(facts: os.stat_result) -> dict[str, Any] | None:
    """As config.json states a device. None for any other file."""
    if not (kind := {stat.S_IFCHR: "c", stat.S_IFBLK: "b"}.get(stat.S_IFMT(facts.st_mode))):
        return None
    numbers = {"type": kind, "major": os.major(facts.st_rdev), "minor": os.minor(facts.st_rdev)}
    return numbers | {"fileMode": stat.S_IMODE(facts.st_mode), "uid": facts.st_uid, "gid": facts.st_gid}


def _device_nodes(source: Path, target: str) -> Iterator[tuple[str, dict[str, Any]]]:
    try:
        facts = source.lstat()
        children = list(source.iterdir()) if stat.S_ISDIR(facts.st_mode) else []
    except (FileNotFoundError, PermissionError):
        return
    if node := device_facts(facts):
        yield target, node
    for child in children:
        if str(child) not in _OWN_DEVICES:
            yield from _device_nodes(child, f"{target}/{child.name}")
