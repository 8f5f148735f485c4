"""The annotations that named a container's AppArmor profile before there was a field for it."""

from kubette.api.objects import Object

ANNOTATION_PREFIX = "container.apparmor.security.beta.kubernetes.io/"
LONGEST_PROFILE_NAME = 4095


def annotation_key(container_name: str) -> str:
    return ANNOTATION_PREFIX + container_name


def profile_of_annotation(value: str) -> Object | None:
    """The `appArmorProfile` that means the same, if there is a valid one."""
    if kind := {"unconfined": "Unconfined", "runtime/default": "RuntimeDefault"}.get(value):
        return {"type": kind}
    name = value.removeprefix("localhost/")
    if name != value and name == name.strip() and 0 < len(name) <= LONGEST_PROFILE_NAME:
        return {"type": "Localhost", "localhostProfile": name}
    return None
