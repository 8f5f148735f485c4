"""Which sysctls a pod may set."""

import re
from collections.abc import Sequence

_NAMESPACES = {"net.": "net", "kernel.shm": "ipc", "kernel.msg": "ipc", "kernel.sem": "ipc", "fs.mqueue.": "ipc"}
_SAFE = (
    "kernel.shm_rmid_forced",
    "net.ipv4.ip_local_port_range",
    "net.ipv4.ip_local_reserved_ports",
    "net.ipv4.ip_unprivileged_port_start",
    "net.ipv4.ping_group_range",
    *(f"net.ipv4.tcp_{name}" for name in ("syncookies", "fin_timeout", "rmem", "wmem")),
    *(f"net.ipv4.tcp_keepalive_{name}" for name in ("time", "intvl", "probes")),
)
_SWAP = str.maketrans("./", "/.")


def _dotted(name: str) -> str:
    """The first separator tells which one a name uses. The other may stand inside a part, as in a link's name."""
    return name.translate(_SWAP) if re.match(r"[\w-]+/", name) else name


def path_of(name: str) -> str:
    """Below /proc/sys."""
    return _dotted(name).translate(_SWAP)


def namespace_of(name: str) -> str | None:
    """None for one that holds for the whole machine."""
    return next((kind for prefix, kind in _NAMESPACES.items() if _dotted(name).startswith(prefix)), None)


def check_pattern(pattern: str) -> None:
    """Of allowedUnsafeSysctls. Raises ValueError."""
    if not namespace_of(pattern) or "*" in pattern[:-1]:
        raise ValueError(pattern)


def is_allowed(name: str, unsafe_patterns: Sequence[str]) -> bool:
    name = _dotted(name)
    patterns = map(_dotted, (*_SAFE, *unsafe_patterns))
    return any(name.startswith(each[:-1]) if each.endswith("*") else name == each for each in patterns)
