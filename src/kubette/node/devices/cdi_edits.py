"""Applies CDI's edits to a container's config.json."""

import posixpath
import stat
from collections.abc import Iterable
from pathlib import Path, PurePosixPath
from typing import Any

from kubette.node.devices.cdi_specs import DeviceNode, Edits, Hook, SpecMount
from kubette.node.oci.privileges import device_facts
from kubette.node.oci.spec import refuse_nul
from kubette.node.runtime import RuntimeFailure


def apply_edits(spec: dict[str, Any], all_edits: Iterable[Edits]) -> None:
    """Of two variables, devices or mounts of one name, the later stays. Raises RuntimeFailure."""
    process, user = spec["process"], spec["process"]["user"]
    for edits in all_edits:
        refuse_nul(edits.env)
        process["env"] = list({entry.partition("=")[0]: entry for entry in (*process["env"], *edits.env)}.values())
        user["additionalGids"] = list(dict.fromkeys([*user["additionalGids"], *filter(None, edits.additional_gids)]))
        for node in edits.device_nodes:
            _add_device(spec["linux"], node, user)
        for hook in edits.hooks:
            spec.setdefault("hooks", {}).setdefault(hook.hook_name, []).append(_hook(hook))
        if edits.mounts:
            by_path = {mount["destination"]: mount for mount in (*spec["mounts"], *map(_mount, edits.mounts))}
            spec["mounts"] = [by_path[path] for path in sorted(by_path, key=lambda at: len(PurePosixPath(at).parts))]


def _add_device(linux: dict[str, Any], node: DeviceNode, user: dict[str, Any]) -> None:
    device: dict[str, Any] = {"type": node.type, "major": node.major, "minor": node.minor}
    if not node.type or not (node.major or node.type == "p"):
        source = Path(node.host_path or node.path)
        found = device_facts(source.stat()) if source.exists() else None
        if not found or node.type.replace("u", "c") not in ("", found["type"]):
            raise RuntimeFailure(f"the CDI device node {source} is not a device of the type that its spec states")
        device = found
    # A user who is not root must be able to open it.
    owner = {name: user[name] for name in ("uid", "gid") if user[name]}
    stated = {"uid": node.uid, "gid": node.gid, "fileMode": node.file_mode and stat.S_IMODE(node.file_mode)}
    device |= owner | {name: value for name, value in stated.items() if value is not None}
    linux["devices"] = [*(each for each in linux["devices"] if each["path"] != node.path), device | {"path": node.path}]
    if "resources" in linux and device["type"] != "p" and node.permissions != "none":
        identity = {"type": device["type"].replace("u", "c"), "major": device["major"], "minor": device["minor"]}
        linux["resources"]["devices"].append({"allow": True, "access": node.permissions or "rwm", **identity})


def _hook(hook: Hook) -> dict[str, Any]:
    stated = {"path": hook.path, "args": hook.args, "env": hook.env, "timeout": hook.timeout}
    return {name: value for name, value in stated.items() if value}


def _mount(mount: SpecMount) -> dict[str, Any]:
    refuse_nul([mount.host_path, mount.container_path])
    kind, destination = mount.type or "bind", posixpath.normpath("/" + mount.container_path.lstrip("/"))
    binding = ["rbind"] if kind == "bind" and not {"bind", "rbind"} & set(mount.options) else []
    return {"destination": destination, "type": kind, "source": mount.host_path, "options": binding + mount.options}
