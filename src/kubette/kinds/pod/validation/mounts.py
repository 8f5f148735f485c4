"""How a container uses the pod's volumes."""

from collections.abc import Mapping

from kubette.api.checks import fields, one_of, required
from kubette.api.fields import Field
from kubette.api.objects import Object, dig
from kubette.kinds.shared.paths import descending_path, no_backsteps


def _recursive_read_only(mount: Field) -> None:
    mode = mount["recursiveReadOnly"]
    if mode.value in ("Enabled", "IfPossible"):
        if not mount["readOnly"]:
            mode.forbidden("may only be specified when readOnly is true")
        if mount["mountPropagation"].value not in (None, "None"):
            mode.forbidden("may only be specified when mountPropagation is None or not specified")


_MOUNT = fields(name=required(), mountPath=required())
_MOUNT_OPTIONS = fields(
    _recursive_read_only,
    subPath=descending_path,
    subPathExpr=descending_path,
    mountPropagation=one_of("Bidirectional", "HostToContainer", "None"),
    recursiveReadOnly=one_of("Disabled", "Enabled", "IfPossible"),
)
_DEVICE = fields(name=required(), devicePath=required(no_backsteps))


def check_mounts(container: Field, volumes: Mapping[str, Object]) -> None:
    mounts, paths = container["volumeMounts"], set()
    devices = {each["name"]: each["devicePath"] for each in container.value.get("volumeDevices", ())}
    device_paths = set(devices.values())
    for mount in mounts:
        _MOUNT(mount)
        name, path = mount["name"], mount["mountPath"]
        if name.value not in volumes:
            name.not_found()
        if path.value in paths:
            path.invalid("must be unique")
        paths.add(path.value)
        if name.value in devices:
            name.invalid("must not already exist in volumeDevices")
        if path.value in device_paths:
            path.invalid("must not already exist as a path in volumeDevices")
        if "subPath" in mount.value and "subPathExpr" in mount.value:
            mount["subPathExpr"].invalid("subPathExpr and subPath are mutually exclusive")
        # Upstream does not say which mount these faults are in.
        _MOUNT_OPTIONS(unplaced := mounts.holding(mount.value))
        both_ways = mount.value.get("mountPropagation") == "Bidirectional"
        if both_ways and not dig(container.value, "securityContext", "privileged"):
            unplaced["mountPropagation"].forbidden(
                "Bidirectional mount propagation is available only to privileged containers"
            )


def check_devices(container: Field, volumes: Mapping[str, Object]) -> None:
    if "volumeDevices" not in container.value:
        return
    mounts = {each["name"]: each["mountPath"] for each in container.value.get("volumeMounts", ())}
    mount_paths = set(mounts.values())
    names: set[str] = set()
    paths: set[str] = set()
    for device in container["volumeDevices"]:
        _DEVICE(device)
        name, path = device["name"], device["devicePath"]
        if name.value not in volumes:
            name.not_found()
        elif not volumes[name.value].keys() & {"persistentVolumeClaim", "ephemeral"}:
            name.invalid("can only use volume source type of PersistentVolumeClaim or Ephemeral for block mode")
        for place, seen, mounted in ((name, names, mounts), (path, paths, mount_paths)):
            if place.value in seen:
                place.invalid("must be unique")
            if place.value in mounted:
                place.invalid("must not already exist in volumeMounts")
            seen.add(place.value)
