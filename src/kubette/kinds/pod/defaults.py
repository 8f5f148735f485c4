"""The defaults of a pod's spec, and those that only a pod itself gets."""

import functools
import re

from kubette.api.objects import Object, dig, put
from kubette.kinds.shared.compute import round_up
from kubette.kinds.shared.volume_defaults import default_field_reference, default_volume
from kubette.rules.containers import all_containers, lasting_containers
from kubette.rules.resources import (
    is_huge_pages,
    is_pod_level,
    limits_of,
    may_overcommit,
    peak,
    requests_of,
    resource_list,
)

PROBES = ("livenessProbe", "readinessProbe", "startupProbe")

_SPEC = {
    "restartPolicy": "Always",
    "terminationGracePeriodSeconds": 30,
    "dnsPolicy": "ClusterFirst",
    "schedulerName": "default-scheduler",
}
_CONTAINER = {"terminationMessagePath": "/dev/termination-log", "terminationMessagePolicy": "File"}
_PROBE = {"timeoutSeconds": 1, "periodSeconds": 10, "successThreshold": 1, "failureThreshold": 3}
_HTTP_GET = {"path": "/", "scheme": "HTTP"}
# Init containers were once declared in these.
_RETIRED_ANNOTATIONS = [
    f"pod.{stage}.kubernetes.io/init-{what}"
    for stage in ("alpha", "beta")
    for what in ("containers", "container-statuses")
]
_HOST_LABEL = "[a-zA-Z0-9](?:[a-zA-Z0-9-]*[a-zA-Z0-9])?"
_PATH_STEP = "[a-z0-9]+(?:(?:[._]|__|-+)[a-z0-9]+)*"
_IMAGE = (
    rf"(?P<host>(?:{_HOST_LABEL}(?:\.{_HOST_LABEL})*|\[[a-fA-F0-9:]+\])(?::[0-9]+)?/)?"
    rf"(?P<path>{_PATH_STEP}(?:/{_PATH_STEP})*)(?::(?P<tag>\w[\w.-]{{0,127}}))?"
    "(?P<digest>@sha(?:256:[a-f0-9]{64}|384:[a-f0-9]{96}|512:[a-f0-9]{128}))?"
)
_LONGEST_IMAGE_PATH = 255


def default_template(template: Object) -> None:
    """Fills in a PodTemplateSpec."""
    meta, spec = template.setdefault("metadata", {}), template.setdefault("spec", {"containers": None})
    if annotations := meta.get("annotations"):
        put(meta, "annotations", {key: value for key, value in annotations.items() if key not in _RETIRED_ANNOTATIONS})
    _fill(spec, _SPEC)
    spec.setdefault("securityContext", {})
    if account := spec.get("serviceAccountName") or spec.get("serviceAccount"):
        spec["serviceAccountName"] = spec["serviceAccount"] = account
    for container in all_containers(spec):
        _default_container(container)
    for volume in spec.get("volumes", ()):
        default_volume(volume)
    round_up(spec.get("overhead"), *_resource_lists(spec))


def default_pod(pod: Object) -> None:
    default_template(pod)
    spec, status = pod["spec"], pod["status"]
    spec.setdefault("enableServiceLinks", True)
    if spec["terminationGracePeriodSeconds"] < 0:
        spec["terminationGracePeriodSeconds"] = 1
    for container in lasting_containers(spec):
        if limits := (resources := container["resources"]).get("limits"):
            resources["requests"] = limits | resources.get("requests", {})
        if spec.get("hostNetwork"):
            for port in container.get("ports", ()):
                put(port, "hostPort", port.get("hostPort") or port["containerPort"])
    if dig(spec, "resources", "limits") or dig(spec, "resources", "requests"):
        _default_pod_resources(spec)
    for kind in ("initContainerStatuses", "containerStatuses"):
        for reported in status.get(kind, ()):
            round_up(reported.get("allocatedResources"), *_resource_lists(reported))
    # Where the two disagree, the writer knew only the older field.
    addresses = status.get("podIPs")
    if status.get("podIP") and (not addresses or addresses[0].get("ip") != status["podIP"]):
        status["podIPs"] = [{"ip": status["podIP"]}]
    elif addresses:
        put(status, "podIP", addresses[0].get("ip"))


def _fill(obj: Object, defaults: Object) -> None:
    for name, value in defaults.items():
        if name not in obj:
            obj[name] = value


def _resource_lists(holder: Object) -> tuple[Object | None, Object | None]:
    resources = holder.get("resources") or {}
    return resources.get("limits"), resources.get("requests")


def pull_policy_for(image: str) -> str:
    """An image that may change under its name is pulled every time. One that cannot be read is not."""
    return _policy_by_tag(image) if len(image) <= 4 * _LONGEST_IMAGE_PATH else "IfNotPresent"


@functools.lru_cache(maxsize=256)
def _policy_by_tag(image: str) -> str:
    parts = re.fullmatch(_IMAGE, image, re.ASCII)
    if not parts or re.fullmatch("[a-f0-9]{64}", image):
        return "IfNotPresent"
    fits = len(parts["path"] if "/" in image else f"library/{parts['path']}") <= _LONGEST_IMAGE_PATH
    return "Always" if fits and (parts["tag"] or parts["digest"] or "latest") == "latest" else "IfNotPresent"


def _default_container(container: Object) -> None:
    _fill(container, _CONTAINER)
    if "imagePullPolicy" not in container:
        container["imagePullPolicy"] = pull_policy_for(container.get("image", ""))
    for port in container.get("ports", ()):
        port.setdefault("protocol", "TCP")
    for variable in container.get("env", ()):
        if source := variable.get("valueFrom"):
            default_field_reference(source)
            if "fileKeyRef" in source:
                source["fileKeyRef"].setdefault("optional", False)
    round_up(*_resource_lists(container))
    probes = [container[name] for name in PROBES if name in container]
    for probe in probes:
        _fill(probe, _PROBE)
        if "grpc" in probe and probe["grpc"].get("service") is None:
            probe["grpc"]["service"] = ""
    for handler in (*probes, dig(container, "lifecycle", "postStart"), dig(container, "lifecycle", "preStop")):
        if handler and "httpGet" in handler:
            _fill(handler["httpGet"], _HTTP_GET)


def _default_pod_resources(spec: Object) -> None:
    """What the pod does not state as a whole follows from its containers, or else from its limits."""
    limits, requests = limits_of(spec), requests_of(spec)
    for name, amount in peak(spec, limits_of).items():
        if is_huge_pages(name) and name not in requests:
            limits.setdefault(name, amount)
    if limits:
        summed = {name: amount for name, amount in peak(spec, requests_of).items() if may_overcommit(name)}
        requests = {name: amount for name, amount in (limits | summed).items() if is_pod_level(name)} | requests
    put(spec["resources"], "limits", resource_list(limits))
    put(spec["resources"], "requests", resource_list(requests))
