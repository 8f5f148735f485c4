"""What a pod's spec means on Windows, real or simulated."""

from collections.abc import Iterator
from pathlib import PureWindowsPath

from kubette.api.objects import Object, dig
from kubette.node.pod_status import described
from kubette.node.references import ConfigError
from kubette.node.runtime import ImageStatus, WindowsOptions
from kubette.rules.containers import all_containers

_ADMINISTRATOR = "containeradministrator"
# Each with the value that asks for nothing. An id of 0 does ask for something.
_LINUX_IN_SPEC = {"hostPID": False, "hostIPC": False, "shareProcessNamespace": False, "hostUsers": True}
_LINUX_IN_CONTEXT = {
    **dict.fromkeys(("runAsUser", "runAsGroup", "fsGroup", "supplementalGroups", "sysctls", "capabilities")),
    **dict.fromkeys(("seLinuxOptions", "seLinuxChangePolicy", "fsGroupChangePolicy")),
    **{profile: {"type": "Unconfined"} for profile in ("seccompProfile", "appArmorProfile")},
    "supplementalGroupsPolicy": "Merge",
    "privileged": False,
    "readOnlyRootFilesystem": False,
    "allowPrivilegeEscalation": True,
    "procMount": "Default",
}
_LINUX_IN_MOUNT = {"mountPropagation": "None", "recursiveReadOnly": "Disabled"}


def _written(holder: Object) -> Object:
    return dig(holder, "securityContext", "windowsOptions") or {}


def container_options(pod: Object, container: Object) -> WindowsOptions:
    """Field by field, the container's over the pod's. A credential spec and its name go together."""
    own, shared = _written(container), _written(pod["spec"])
    credentials = own if "gmsaCredentialSpecName" in own or "gmsaCredentialSpec" in own else shared
    merged = shared | own
    return WindowsOptions(
        merged.get("runAsUserName", ""), credentials.get("gmsaCredentialSpec", ""), bool(merged.get("hostProcess"))
    )


def sandbox_options(pod: Object) -> WindowsOptions:
    host_process = any(container_options(pod, each).host_process for each in all_containers(pod["spec"]))
    return container_options(pod, {})._replace(host_process=host_process)


def check_container(pod: Object, container: Object, image: ImageStatus) -> None:
    """Raises ConfigError if it would run as somebody else than the pod asks for."""
    options, holders = container_options(pod, container), (container, pod["spec"])
    names = (_written(holder).get("gmsaCredentialSpecName") for holder in holders)
    if not options.credential_spec and (name := next(filter(None, names), None)):
        raise ConfigError(f"the credential spec {name} was not filled in: install the GMSA webhook, which does that")
    wishes = (dig(holder, "securityContext", "runAsNonRoot") for holder in holders)
    user = options.user_name or image.user
    if (
        next((wish for wish in wishes if wish is not None), False)
        and user.rpartition("\\")[2].lower() == _ADMINISTRATOR
    ):
        field = "runAsUserName" if options.user_name else "runAsUser"
        where = f'(pod: "{described(pod)}", container: {container["name"]})'
        raise ConfigError(f"container's {field} ({user}) is regarded as root and will break non-root policy {where}")


def _asked(holder: Object, neutral: Object) -> Iterator[str]:
    return (field for field, nothing in neutral.items() if holder.get(field) not in (None, nothing, [], {}))


def linux_settings(pod: Object, container: Object) -> list[str]:
    """Those that have no effect on Windows. The API refuses most of them only if the pod states its `os`."""
    spec = pod["spec"]
    found = list(_asked(spec, _LINUX_IN_SPEC))
    found += _asked((spec.get("securityContext") or {}) | (container.get("securityContext") or {}), _LINUX_IN_CONTEXT)
    for mount in container.get("volumeMounts") or ():
        found += _asked(mount, _LINUX_IN_MOUNT)
    if spec.get("hostNetwork") and not container_options(pod, container).host_process:
        found.append("hostNetwork without hostProcess")
    if spec.get("hostNetwork") and spec.get("hostAliases"):
        found.append("hostAliases with hostNetwork")
    return list(dict.fromkeys(found))


def windows_path(text: str) -> str:
    r"""`/data` is `C:\data`. Pipes and shares stay as they are."""
    path = PureWindowsPath(text)
    if path.drive.startswith("\\\\"):
        return text.replace("/", "\\")
    return str(PureWindowsPath(f"{path.drive or 'C:'}\\", *path.parts[bool(path.anchor) :]))
