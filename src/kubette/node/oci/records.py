"""The file beside each sandbox and container that lets the next run take it over."""

from pathlib import Path
from typing import Any

import msgspec

from kubette.base import formats
from kubette.base.files import write_atomically
from kubette.node.runtime import (
    DnsConfig,
    HostAlias,
    PortMapping,
    Resources,
    SandboxConfig,
    SandboxStatus,
    WindowsOptions,
)

_NAME = "record.json"


def _plain(value: Any) -> Any:
    """Named tuples are stored by the names of their fields, so that they can gain more."""
    if hasattr(value, "_asdict"):
        return {name: _plain(field) for name, field in value._asdict().items()}
    return [_plain(item) for item in value] if isinstance(value, list | tuple) else value


def save(directory: Path, **fields: Any) -> None:
    record = {"version": formats.RECORD, **{name: _plain(value) for name, value in fields.items()}}
    # Containers do not outlive a power cut, so their records need not wait for the disk.
    write_atomically(directory / _NAME, msgspec.json.encode(record), durable=False)


def load(directory: Path) -> dict[str, Any] | None:
    """None where a crash or a power cut came before the record was whole."""
    try:
        record: dict[str, Any] = msgspec.json.decode((directory / _NAME).read_bytes())
    except (FileNotFoundError, msgspec.DecodeError):
        return None
    formats.refuse_newer(directory / _NAME, record["version"], formats.RECORD)
    return record


def sandbox_status(saved: dict[str, Any]) -> SandboxStatus:
    stored = saved["config"]
    resources = Resources(**stored.get("resources", {}))
    pages = {int(size): amount for size, amount in resources.hugepage_limits.items()}  # JSON's keys are text.
    config = SandboxConfig(**stored)._replace(
        dns=DnsConfig(**stored["dns"]),
        host_aliases=[HostAlias(**alias) for alias in stored["host_aliases"]],
        resources=resources._replace(hugepage_limits=pages),
        ports=[PortMapping(**port) for port in stored.get("ports", ())],
        windows=WindowsOptions(**stored.get("windows", {})),
    )
    return SandboxStatus(**saved)._replace(config=config)


def forget(directory: Path) -> None:
    (directory / _NAME).unlink(missing_ok=True)
