"""The annotations that mean something on a pod, most of them forerunners of fields."""

import re

import msgspec

from kubette.api.fields import Field, quote
from kubette.api.objects import Object, dig
from kubette.kinds.pod.validation.walk import containers_in, keyed
from kubette.kinds.shared.paths import descending_path
from kubette.kinds.shared.placement import tolerations
from kubette.rules.apparmor import ANNOTATION_PREFIX, annotation_key
from kubette.rules.containers import all_containers
from kubette.rules.pod_references import MIRROR_ANNOTATION
from kubette.schema.builtin import schema_of
from kubette.schema.decode import decode

POD_SECCOMP = "seccomp.security.alpha.kubernetes.io/pod"
CONTAINER_SECCOMP = "container.seccomp.security.alpha.kubernetes.io/"

_TOLERATIONS = "scheduler.alpha.kubernetes.io/tolerations"
_DELETION_COST = "controller.kubernetes.io/pod-deletion-cost"
_PROFILE_TYPES = {"unconfined": "Unconfined", "runtime/default": "RuntimeDefault", "docker/default": "RuntimeDefault"}


def check_annotations(annotations: Field, spec: Object) -> None:
    names = {container["name"] for container in all_containers(spec)} if annotations else ()
    for key, entry in annotations.entries():
        value = entry.value
        if key == MIRROR_ANNOTATION and not spec.get("nodeName"):
            entry.invalid("must set spec.nodeName if mirror pod annotation is set")
        elif key == _TOLERATIONS and value:
            _encoded_tolerations(annotations, value)
        elif key == _DELETION_COST:
            if not re.fullmatch("0|[1-9][0-9]{0,9}|-[0-9]{1,10}", value) or not -(2**31) <= int(value) < 2**31:
                entry.invalid("must be a 32bit integer")
        elif key == POD_SECCOMP or key.startswith(CONTAINER_SECCOMP):
            if value.startswith("localhost/"):
                descending_path(annotations[key].holding(value.removeprefix("localhost/")))
            elif value not in _PROFILE_TYPES:
                annotations[key].invalid("must be a valid seccomp profile")
        elif key.startswith(ANNOTATION_PREFIX):
            if (name := key.removeprefix(ANNOTATION_PREFIX)) not in names:
                entry.holding(name).invalid("container not found")
            if value not in ("", "runtime/default", "unconfined") and not value.startswith("localhost/"):
                entry.invalid(f"invalid AppArmor profile name: {quote(value)}")


def _encoded_tolerations(annotations: Field, text: str) -> None:
    try:
        spec = decode(schema_of("v1", "Pod").properties["spec"], {"tolerations": msgspec.json.decode(text)})
    except (ValueError, msgspec.DecodeError, RecursionError) as error:
        annotations.holding(_TOLERATIONS).invalid(str(error))
    else:
        tolerations(annotations[_TOLERATIONS].holding(spec.get("tolerations")))


def check_profiles_agree(annotations: Object, spec: Field) -> None:
    """Where both an annotation and a field name a seccomp or AppArmor profile, it is the same one."""
    if not annotations:
        return
    _agree("seccomp", annotations.get(POD_SECCOMP), spec["securityContext"]["seccompProfile"])
    for container in containers_in(spec):
        name, context = container["name"].value, container["securityContext"]
        _agree("seccomp", annotations.get(CONTAINER_SECCOMP + name), context["seccompProfile"])
        if dig(spec.value, "os", "name") != "windows":
            profile = context["appArmorProfile"]
            effective = profile.value or dig(spec.value, "securityContext", "appArmorProfile")
            _agree("apparmor", annotations.get(annotation_key(name)), profile.holding(effective))


def _agree(system: str, annotation: str | None, profile: Field) -> None:
    if annotation is None or profile["type"].value not in ("Localhost", "RuntimeDefault", "Unconfined"):
        return
    name = annotation.removeprefix("localhost/")
    if profile["type"].value != ("Localhost" if name != annotation else _PROFILE_TYPES.get(annotation)):
        profile["type"].forbidden(f"{system} type in annotation and field must match")
    elif name != annotation and name != profile["localhostProfile"].value:
        profile["localhostProfile"].forbidden(f"{system} profile in annotation and field must match")


def fixed_annotations(pod: Field) -> None:
    annotations = pod["metadata"]["annotations"]
    new, old = annotations.value or {}, annotations.old or {}
    for key in sorted(new.keys() | old.keys()) if annotations.changed else ():
        if new.get(key) != old.get(key) and (key == MIRROR_ANNOTATION or key.startswith(ANNOTATION_PREFIX)):
            what = "mirror pod annotation" if key == MIRROR_ANNOTATION else "AppArmor annotations"
            keyed(annotations, key).forbidden(f"may not {'remove or update' if key in old else 'add'} {what}")
