"""Reads the spec files of the Container Device Interface, and finds what a device asks of a container."""

import json
import logging
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Annotated, Literal

import msgspec

from kubette.node.runtime import RuntimeFailure
from kubette.schema.bodies import parse_yaml_documents
from kubette.schema.decode import DecodeError

log = logging.getLogger(__name__)

_VERSIONS = ("0.3.0", "0.4.0", "0.5.0", "0.6.0", "0.7.0", "0.8.0", "1.0.0", "1.1.0")
_MOST_BYTES = 4 << 20

_Path = Annotated[str, msgspec.Meta(min_length=1)]
_Variable = Annotated[str, msgspec.Meta(pattern="^[^=]+=")]
_Number = Annotated[int, msgspec.Meta(ge=0, lt=2**32)]


class _Strict(msgspec.Struct, rename="camel", forbid_unknown_fields=True):
    """An edit that is not understood must not be skipped."""


class DeviceNode(_Strict):
    path: _Path
    host_path: str = ""
    type: Literal["", "b", "c", "u", "p"] = ""
    major: _Number = 0
    minor: _Number = 0
    file_mode: _Number | None = None
    permissions: Annotated[str, msgspec.Meta(pattern="^([rwm]*|none)$")] = ""
    uid: _Number | None = None
    gid: _Number | None = None


class SpecMount(_Strict):
    host_path: _Path
    container_path: _Path
    type: str = ""
    options: list[str] = []


class Hook(_Strict):
    hook_name: Literal["prestart", "createRuntime", "createContainer", "startContainer", "poststart", "poststop"]
    path: _Path
    args: list[str] = []
    env: list[_Variable] = []
    timeout: int | None = None


class Edits(_Strict):
    env: list[_Variable] = []
    device_nodes: list[DeviceNode] = []
    mounts: list[SpecMount] = []
    hooks: list[Hook] = []
    additional_gids: list[_Number] = []
    intel_rdt: object = None
    net_devices: object = None


class _Device(_Strict):
    name: str | int
    container_edits: Edits = msgspec.field(default_factory=Edits)
    annotations: dict[str, str] = {}


class _Spec(_Strict):
    cdi_version: str
    kind: Annotated[str, msgspec.Meta(pattern="^[^/=]+/[^/=]+$")]
    devices: list[_Device]
    container_edits: Edits = msgspec.field(default_factory=Edits)
    annotations: dict[str, str] = {}


def edits_for(names: Sequence[str], directories: Iterable[Path]) -> list[Edits]:
    """In the order in which they apply. A later directory overrides an earlier one. Raises RuntimeFailure."""
    known: dict[str, list[tuple[Path, _Spec, _Device]]] = {}
    unread: list[str] = []
    for directory in directories:
        here: dict[str, list[tuple[Path, _Spec, _Device]]] = {}
        for file in sorted(path for path in directory.glob("*") if path.suffix in (".json", ".yaml")):
            try:
                spec = _read(file)
            except (OSError, ValueError, RecursionError, DecodeError, msgspec.ValidationError) as error:
                unread.append(f"{file} cannot be read: {getattr(error, 'strerror', error)}")
                continue
            for device in spec.devices:
                here.setdefault(f"{spec.kind}={device.name}", []).append((file, spec, device))
        known |= here
    if missing := [name for name in names if name not in known]:
        raise RuntimeFailure("; ".join([f"unresolvable CDI devices {', '.join(missing)}", *unread]))
    for complaint in unread:
        log.warning("%s", complaint)
    edits, files = [], set()
    for name in names:
        (file, spec, device), *rivals = known[name]
        if rivals:
            raise RuntimeFailure(f"the CDI device {name} is defined twice: in {file} and in {rivals[0][0]}")
        edits += [device.container_edits] if file in files else [spec.container_edits, device.container_edits]
        files.add(file)
        if any(each.intel_rdt or each.net_devices for each in edits[-2:]):
            raise RuntimeFailure(f"the CDI device {name} needs intelRdt or netDevices, which this node cannot apply")
    return edits


def _read(file: Path) -> _Spec:
    if not file.is_file() or file.stat().st_size > _MOST_BYTES:
        raise ValueError("it must be a file of at most 4 MiB")
    body = file.read_bytes()
    documents = [json.loads(body)] if file.suffix == ".json" else parse_yaml_documents(body)
    if len(documents) != 1 or not isinstance(documents[0], dict):
        raise ValueError("it must hold one spec")
    if (version := documents[0].get("cdiVersion")) not in _VERSIONS:
        raise ValueError(f"its cdiVersion is {version!r}, and kubette reads {_VERSIONS[0]} to {_VERSIONS[-1]}")
    return msgspec.convert(_without_nulls(documents[0]), _Spec)


def _without_nulls(value: object) -> object:
    """Go writes an empty list so."""
    if isinstance(value, dict):
        return {key: _without_nulls(member) for key, member in value.items() if member is not None}
    return [*map(_without_nulls, value)] if isinstance(value, list) else value
