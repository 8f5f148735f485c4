"""The subresources that change a running pod: `ephemeralcontainers` and `resize`."""

from kubette.api.fields import Field, quote
from kubette.api.objects import Object, annotations_of, carry_over, clone, dig
from kubette.kinds.pod.validation.spec import valid_pod
from kubette.kinds.pod.validation.updates import by_value
from kubette.registry.resource import Part, Write
from kubette.rules.containers import is_sidecar
from kubette.rules.pod_references import MIRROR_ANNOTATION
from kubette.rules.qos import qos_class

_RESIZABLE_LISTS = ("containers", "initContainers")


def _keep_all_but(write: Write, *changing: str) -> None:
    old = clone(write.old or {})
    carry_over(write.obj["metadata"], old["metadata"], "labels", "annotations", "finalizers", "ownerReferences")
    carry_over(old["spec"], write.obj["spec"], *changing)
    write.obj["spec"] = old["spec"]


def _valid_ephemeral(pod: Field) -> None:
    if MIRROR_ANNOTATION in annotations_of(pod.value):
        pod["[]"].forbidden("static pods do not support ephemeral containers")
        return
    valid_pod(pod)
    containers = pod["spec"]["ephemeralContainers"]
    by_name = {container["name"]: container for container in containers.value or ()}
    for old in containers.old or ():
        if by_name.get(old["name"]) != old:
            what = "changed" if old["name"] in by_name else "removed"
            containers.forbidden(f"existing ephemeral containers {quote(old['name'])} may not be {what}")


def _names(containers: list[Object] | None) -> list[str]:
    return [container["name"] for container in containers or ()]


def _prepare_resize(write: Write) -> None:
    _keep_all_but(write, *_RESIZABLE_LISTS)
    spec, old = write.obj["spec"], dig(write.old, "spec")
    for name in _RESIZABLE_LISTS:
        # Containers that do not pair up are left for validation to refuse.
        if name in old and _names(spec.get(name)) == _names(old[name]):
            asked, spec[name] = spec[name], clone(old[name])
            for container, resized in zip(spec[name], asked, strict=True):
                carry_over(container, resized, "resources", "resizePolicy")


def _never_resizable(pod: Object) -> str:
    if dig(pod, "spec", "resources", "limits") or dig(pod, "spec", "resources", "requests"):
        return "pods with pod-level resources"
    if MIRROR_ANNOTATION in annotations_of(pod):
        return "static pods"
    return "windows pods" if dig(pod, "spec", "os", "name") == "windows" else ""


def _valid_resize(pod: Field) -> None:
    if kind := _never_resizable(pod.old):
        pod["[]"].forbidden(f"{kind} cannot be resized")
        return
    valid_pod(pod)
    spec = pod["spec"]
    if (quality := pod["status"]["qosClass"].value) != qos_class(pod.value):
        spec.holding(quality).invalid("Pod QOS Class may not change as a result of resizing")
    running = [each for each in pod["status"]["containerStatuses"].old or () if "running" in each["state"]]
    if running and "resources" not in running[0]:
        spec.forbidden("Pod running on node without support for resize")
    if _same_containers(spec["containers"]) & _same_containers(spec["initContainers"]):
        for container in spec["containers"]:
            _check_resized(spec, container)
        for container in spec["initContainers"]:
            if is_sidecar(container.value):
                _check_resized(spec, container)
            elif by_value(container.value) != by_value(container.old):
                spec.forbidden("resources for non-sidecar init containers are immutable")


def _same_containers(containers: Field) -> bool:
    new, old = _names(containers.value), _names(containers.old)
    if len(new) != len(old):
        containers.forbidden("containers may not be added or removed on resize")
        return False
    for container in containers:
        if container["name"].changed:
            container["name"].forbidden("containers may not be renamed or reordered on resize")
    return new == old


def _check_resized(spec: Field, container: Field) -> None:
    resources = container["resources"]
    for side in ("requests", "limits"):
        if set(resources[side].old or ()) - set(resources[side].value or ()):
            resources[side].forbidden(f"resource {side} cannot be removed")
    if container["resizePolicy"].changed or _fixed_resources(resources.value) != _fixed_resources(resources.old):
        spec.forbidden("only cpu and memory resources are mutable")


def _fixed_resources(resources: Object) -> object:
    others = {
        side: {name: amount for name, amount in resources.get(side, {}).items() if name not in ("cpu", "memory")}
        for side in ("requests", "limits")
    }
    return by_value(resources | others)


EPHEMERAL_CONTAINERS = Part(
    "ephemeralcontainers", (("status",),), lambda write: _keep_all_but(write, "ephemeralContainers"), _valid_ephemeral
)
RESIZE = Part("resize", (("status",),), _prepare_resize, _valid_resize)
