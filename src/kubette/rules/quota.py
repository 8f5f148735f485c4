"""What objects use of a ResourceQuota."""

from typing import TypeAlias

from kubette.api.objects import Object, annotations_of, dig
from kubette.api.quantity import Quantity, parse_quantity
from kubette.api.selectors import Requirement
from kubette.rules.affinity import PREFERRED, REQUIRED
from kubette.rules.pods import is_finished
from kubette.rules.resources import Amounts, added, is_container_resource, is_extended, pod_limits, pod_requests

Scopes: TypeAlias = frozenset[tuple[str, str]]
"""The scopes that an object is in, each with its value if it has one."""

_ONE = Quantity.of(1)
_CLAIMS, _DEVICE_CLAIMS = "persistentvolumeclaims", "resourceclaims.resource.k8s.io"
_BY_PLAIN_NAME = ("configmaps", "secrets", "replicationcontrollers", "resourcequotas", "services", _CLAIMS)
_STORAGE_CLASS, _DEVICE_CLASS = ".storageclass.storage.k8s.io/", ".deviceclass.resource.k8s.io/devices"
_MOST_DEVICES = 32


def resource_counted_by(name: str) -> str:
    """Which objects a name in a quota's `hard` is about, as `plural.group`. Empty for none."""
    if name.startswith("count/") or name in _BY_PLAIN_NAME:
        return name.removeprefix("count/")
    if name.startswith("services."):
        return "services"
    if name == "requests.storage" or _STORAGE_CLASS in name:
        return _CLAIMS
    if name.endswith(_DEVICE_CLASS):
        return _DEVICE_CLAIMS
    bare = name.removeprefix("requests.").removeprefix("limits.")
    return "pods" if name == "pods" or is_container_resource(bare) or (bare != name and is_extended(bare)) else ""


def usage_of(resource: str, obj: Object) -> Amounts:
    counted = {f"count/{resource}": _ONE} | ({resource: _ONE} if resource in _BY_PLAIN_NAME else {})
    return counted | (_USAGE[resource](obj) if resource in _USAGE else {})


def _pod_usage(pod: Object) -> Amounts:
    if is_finished(pod):
        return {}
    requests, limits = pod_requests(pod, with_status=True), pod_limits(pod, with_status=True)
    return {
        "pods": _ONE,
        **{name: amount for name, amount in requests.items() if is_container_resource(name)},
        **{f"requests.{name}": amount for name, amount in requests.items()},
        **{f"limits.{name}": limits[name] for name in ("cpu", "memory", "ephemeral-storage") if name in limits},
    }


def _service_usage(service: Object) -> Amounts:
    spec = service["spec"]
    balanced, ports = spec.get("type") == "LoadBalancer", spec.get("ports", ())
    node_ports = sum("nodePort" in port for port in ports) if balanced or spec.get("type") == "NodePort" else 0
    return {"services.loadbalancers": Quantity.of(balanced), "services.nodeports": Quantity.of(node_ports)}


def _claim_usage(claim: Object) -> Amounts:
    sizes = (dig(claim, "spec", "resources", "requests"), dig(claim, "status", "allocatedResources"))
    largest = max(parse_quantity(dig(size, "storage", default=0)) for size in sizes)
    usage = {_CLAIMS: _ONE, "requests.storage": Quantity.of(largest.units, largest.style)}
    name = annotations_of(claim).get("volume.beta.kubernetes.io/storage-class", claim["spec"].get("storageClassName"))
    return usage | ({f"{name}{_STORAGE_CLASS}{each}": amount for each, amount in usage.items()} if name else {})


def _device_usage(claim: Object) -> Amounts:
    total: Amounts = {}
    for request in dig(claim, "spec", "devices", "requests", default=()):
        most: dict[str, int] = {}
        for choice in request.get("firstAvailable") or [request["exactly"]]:
            name = choice["deviceClassName"] + _DEVICE_CLASS
            most[name] = max(most.get(name, 0), choice.get("count", _MOST_DEVICES))
        total = added(total, {name: Quantity.of(count) for name, count in most.items()})
    return total


_USAGE = {"pods": _pod_usage, "services": _service_usage, _CLAIMS: _claim_usage, _DEVICE_CLAIMS: _device_usage}


def scopes_of(resource: str, obj: Object) -> Scopes | None:
    """None for a kind that no scope is about."""
    if resource == _CLAIMS:
        status = obj.get("status", {})
        target = dig(status, "modifyVolumeStatus", "targetVolumeAttributesClassName")
        names = (obj["spec"].get("volumeAttributesClassName"), status.get("currentVolumeAttributesClassName"), target)
        return frozenset(("VolumeAttributesClass", name) for name in names if name)
    if resource != "pods":
        return None
    spec = obj["spec"]
    sides = [dig(spec, "affinity", side, default={}) for side in ("podAffinity", "podAntiAffinity")]
    terms = [
        term.get("podAffinityTerm", term)
        for side in sides
        for key in (REQUIRED, PREFERRED)
        for term in side.get(key, ())
    ]
    scopes = {
        ("Terminating" if "activeDeadlineSeconds" in spec else "NotTerminating", ""),
        ("BestEffort" if dig(obj, "status", "qosClass") == "BestEffort" else "NotBestEffort", ""),
    }
    if any(term.get("namespaces") or "namespaceSelector" in term for term in terms):
        scopes.add(("CrossNamespacePodAffinity", ""))
    if name := spec.get("priorityClassName"):
        scopes.add(("PriorityClass", name))
    return frozenset(scopes)


def covers(quota: Object, scopes: Scopes | None) -> bool:
    wanted = [Requirement(name, "Exists") for name in quota["spec"].get("scopes", ())]
    for expression in dig(quota, "spec", "scopeSelector", "matchExpressions", default=()):
        wanted.append(Requirement(expression["scopeName"], expression["operator"], tuple(expression.get("values", ()))))
    if scopes is None:
        return not wanted

    def holds(requirement: Requirement) -> bool:
        values: list[str | None] = [value for name, value in scopes if name == requirement.key]
        return any(map(requirement.accepts, values or [None]))

    return all(map(holds, wanted))
