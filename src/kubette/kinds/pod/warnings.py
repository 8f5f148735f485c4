"""What is allowed in a pod, but is deprecated or probably a mistake."""

import functools
from collections.abc import Iterable, Iterator
from itertools import accumulate

import msgspec

from kubette.api.fields import Field, quote
from kubette.api.ips import ip_warnings
from kubette.api.names import label_value
from kubette.api.objects import Object, dig
from kubette.kinds.pod.validation.annotations import CONTAINER_SECCOMP, POD_SECCOMP
from kubette.kinds.pod.validation.volumes import files_of
from kubette.kinds.pod.validation.walk import containers_in, keyed
from kubette.kinds.shared.advice import OLD_VOLUMES, fractional_bytes, old_node_label
from kubette.kinds.shared.node_labels import DEPRECATED_NODE_LABELS
from kubette.rules.apparmor import annotation_key

APPARMOR_ADVICE = 'deprecated since v1.30; use the "appArmorProfile" field instead'

_ANNOTATIONS = {
    "scheduler.alpha.kubernetes.io/critical-pod": 'non-functional in v1.16+; use the "priorityClassName" field instead',
    "security.alpha.kubernetes.io/sysctls": 'non-functional in v1.11+; use the "sysctls" field instead',
    "security.alpha.kubernetes.io/unsafe-sysctls": 'non-functional in v1.11+; use the "sysctls" field instead',
}
_FILE_SOURCES = {
    "configMap": "ConfigMap",
    "secret": "Secret",
    "downwardAPI": "DownwardAPI",
    "serviceAccountToken": "ServiceAccountToken",
    "clusterTrustBundle": "ClusterTrustBundle",
    "podCertificate": "PodCertificate",
}
_PLACEMENT = frozenset({"nodeSelector", "affinity", "topologySpreadConstraints"})
_SECCOMP_ADVICE = 'non-functional in v1.27+; use the "seccompProfile" field instead'
_MATCHES_NOTHING = "a null labelSelector results in matching no pod"
# Keeps the cost of comparing ports and paths in step with their number.
_MOST_COMPARED = 16
_MOST_REMEMBERED_BYTES = 1024


def pod_warnings(pod: Field) -> Iterator[str]:
    """`pod` may also be a template."""
    spec = pod["spec"]
    containers = containers_in(spec)
    if not _PLACEMENT.isdisjoint(spec.value):
        yield from _node_labels(spec)
    yield from _annotations(pod)
    for volume in spec["volumes"]:
        yield from _volume(volume)
    if aliases := spec["hostAliases"]:
        yield from _repeats(aliases, "ip")
    if secrets := spec["imagePullSecrets"]:
        yield from _repeats(secrets, "name")
        yield from (f'{each["name"].path}: invalid empty name ""' for each in secrets if not each)
    for container in containers:
        yield from fractional_bytes(container["resources"], "memory", "ephemeral-storage")
        yield from _hidden_variables(container["env"])
    yield from _ports(port for container in containers for port in container["ports"])
    if (grace := spec["terminationGracePeriodSeconds"]) and grace.value < 0:
        yield f"{grace.path}: must be >= 0; negative values are invalid and will be treated as 1"
    if affinity := spec["affinity"]:
        yield from _null_selectors(affinity)
    for address in (*spec["dnsConfig"]["nameservers"], *(alias["ip"] for alias in aliases)):
        yield from ip_warnings(address)


def _null_selectors(affinity: Field) -> Iterator[str]:
    for kind in (affinity["podAffinity"], affinity["podAntiAffinity"]):
        preferred = (each["podAffinityTerm"] for each in kind["preferredDuringSchedulingIgnoredDuringExecution"])
        for term in (*kind["requiredDuringSchedulingIgnoredDuringExecution"], *preferred):
            if not term["labelSelector"].is_set:
                yield f"{term['labelSelector'].path}: {_MATCHES_NOTHING}"


def _node_labels(spec: Field) -> Iterator[str]:
    yield from (
        f"{entry.path}: {DEPRECATED_NODE_LABELS[key]}"
        for key, entry in spec["nodeSelector"].entries()
        if key in DEPRECATED_NODE_LABELS
    )
    affinity = spec["affinity"]["nodeAffinity"]
    preferred = [each["preference"] for each in affinity["preferredDuringSchedulingIgnoredDuringExecution"]]
    for term in (*affinity["requiredDuringSchedulingIgnoredDuringExecution"]["nodeSelectorTerms"], *preferred):
        for expression in term["matchExpressions"]:
            yield from old_node_label(expression["key"])
            for value in expression["values"]:
                yield from (f"{value.path}: {value.value} is invalid, {why}" for why in label_value(value.value))
    for constraint in spec["topologySpreadConstraints"]:
        yield from old_node_label(constraint["topologyKey"])
        if not constraint["labelSelector"].is_set:
            yield f"{constraint['labelSelector'].path}: {_MATCHES_NOTHING}"


def _annotations(pod: Field) -> Iterator[str]:
    annotations, context = pod["metadata"]["annotations"], pod["spec"]["securityContext"].value or {}
    if not annotations:
        return
    advice = dict(_ANNOTATIONS)
    if "seccompProfile" not in context:
        advice[POD_SECCOMP] = _SECCOMP_ADVICE
    for container in containers_in(pod["spec"]):
        name, own = container["name"].value, container["securityContext"].value or {}
        if "seccompProfile" not in own:
            advice[CONTAINER_SECCOMP + name] = _SECCOMP_ADVICE
        # A pod itself is warned as the annotation is copied to the field.
        if pod.path and "appArmorProfile" not in own | context:
            advice[annotation_key(name)] = APPARMOR_ADVICE
    yield from (f"{keyed(annotations, key).path}: {text}" for key, text in advice.items() if key in annotations.value)


def _volume(volume: Field) -> Iterator[str]:
    for kind in volume.value.keys() & OLD_VOLUMES.keys():
        yield f"{volume[kind.replace('storageos', 'storageOS')].path}: {OLD_VOLUMES[kind]}"
    if "ephemeral" in volume.value:
        yield from fractional_bytes(volume["ephemeral"]["volumeClaimTemplate"]["spec"]["resources"], "storage")
    # Every pod has the volume with its token.
    encoded = msgspec.json.encode(volume.value | {"name": ""})
    for text in _file_warnings(volume.value) if len(encoded) > _MOST_REMEMBERED_BYTES else _remembered(encoded):
        yield f"volume {quote(volume.value['name'])} {text}"


@functools.lru_cache(maxsize=64)
def _remembered(encoded_volume: bytes) -> tuple[str, ...]:
    return tuple(_file_warnings(msgspec.json.decode(encoded_volume)))


def _file_warnings(volume: Object) -> Iterator[str]:
    for kind in volume.keys() & _FILE_SOURCES.keys():
        paths = [path.rstrip("/") for path in files_of(kind, volume[kind])]
        for one, other in _overlaps(paths):
            yield f"({_title(kind, volume[kind])}): overlapping paths: {quote(paths[one])} with {quote(paths[other])}"
    files = []
    for source in dig(volume, "projected", "sources", default=()):
        if not source:
            yield "(Projected) has no sources provided"
        for kind, projection in source.items():
            files += [(path, kind, projection) for path in files_of(kind, projection)]
    for pair in _overlaps([path.rstrip("/") for path, _, _ in files]):
        first, second = (f"{quote(files[index][0])} ({_title(*files[index][1:])})" for index in pair)
        yield f"(Projected): overlapping paths: {first} with {second}"


def _title(kind: str, source: Object) -> str:
    name = source.get("name") or source.get("secretName") or source.get("signerName")
    return f"{_FILE_SOURCES[kind]} {quote(name)}" if name else _FILE_SOURCES[kind]


def _overlaps(paths: list[str]) -> Iterator[tuple[int, int]]:
    """The positions of two paths of which one is at or below the other, the later one first."""
    written: dict[str, int] = {}
    directories: dict[str, int] = {}
    for index, path in enumerate(paths):
        steps = list(accumulate(path.split("/", _MOST_COMPARED), "{}/{}".format))
        for other in (*map(written.get, steps), directories.get(path)):
            if other is not None:
                yield index, other
        written.setdefault(path, index)
        for step in steps[:-1]:
            directories.setdefault(step, index)


def _repeats(items: Field, name: str) -> Iterator[str]:
    seen = set()
    for item in items:
        if (value := item[name].value or "") in seen:
            yield f"{item[name].path}: duplicate {name} {quote(value)}"
        seen.add(value)


def _hidden_variables(variables: Field) -> Iterator[str]:
    seen = set()
    for variable in variables:
        name, value = variable.value["name"], variable.value.get("value", "")
        if name in seen and (f"$({name})" not in value or value == f"$({name})"):
            yield f"{variable.path}: hides previous definition of {quote(name)}, which may be dropped when using apply"
        seen.add(name)


def _ports(ports: Iterable[Field]) -> Iterator[str]:
    by_number: dict[tuple[int, str], list[Field]] = {}
    by_name: dict[str, Field] = {}
    for port in ports:
        if port["hostIP"] and not port["hostPort"]:
            yield f"{port.path}: hostIP set without hostPort: {quote(port.value)}"
        earlier = by_number.setdefault((port.value["containerPort"], port.value["protocol"]), [])
        for other in earlier[:_MOST_COMPARED]:
            if clash := _clash(port.value, other.value):
                yield f"{port.path}: {clash} port definition with {other.path}"
        earlier.append(port)
        if (name := port.value.get("name")) and (first := by_name.setdefault(name, port)) is not port:
            yield (
                f"{port.path}: duplicate port name {quote(name)} with {first.path}, "
                f"services and probes that select ports by name will use {first.path}"
            )


def _clash(port: Object, other: Object) -> str:
    same_number = port.get("hostPort") == other.get("hostPort")
    if same_number and port.get("hostIP") == other.get("hostIP"):
        return "duplicate"
    if "hostPort" not in port or "hostPort" not in other:
        return "overlapping"
    return "dangerously ambiguous" if same_number and ("hostIP" in port) != ("hostIP" in other) else ""
