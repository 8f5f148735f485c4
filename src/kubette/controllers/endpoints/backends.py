"""The pods behind each Service, found through indexes from either side."""

import sys
from collections.abc import Callable, Iterable, Mapping
from functools import lru_cache
from typing import NamedTuple

import msgspec

from kubette.api.conditions import condition_of
from kubette.api.ids import PODS, SERVICES
from kubette.api.objects import Key, Object, is_terminating, key_of, labels_of, name_of, uid_of
from kubette.control.derived import shared_labels
from kubette.control.informers import Informers
from kubette.rules.containers import is_sidecar
from kubette.rules.pods import is_finished, node_name_of

HEADLESS = "service.kubernetes.io/headless"
TRIGGER_TIME = "endpoints.kubernetes.io/last-change-trigger-time"


class Backend(msgspec.Struct, frozen=True, gc=False):
    """All that endpoints depend on in a pod."""

    key: Key
    uid: str
    labels: Mapping[str, str]
    ips: tuple[str, ...]
    serving: bool
    terminating: bool
    changed_at: str
    node: str
    hostname: str
    subdomain: str
    named_ports: tuple[tuple[str, str, int], ...]

    def ip_of(self, family: str) -> str | None:
        return next((ip for ip in self.ips if family_of(ip) == family), None)

    def hostname_in(self, service: Object) -> str:
        return self.hostname if self.subdomain == name_of(service) else ""

    def reference(self) -> Object:
        return {"kind": "Pod", "namespace": self.key.namespace, "name": self.key.name, "uid": self.uid}


class Port(NamedTuple):
    name: str
    port: int
    protocol: str
    app_protocol: str

    @classmethod
    def of(cls, port: Object) -> "Port":
        return cls(port.get("name", ""), port.get("port", 0), port["protocol"], port.get("appProtocol", ""))

    def written(self) -> Object:
        more = {"appProtocol": self.app_protocol} if self.app_protocol else {}
        return {"name": self.name, "port": self.port, "protocol": self.protocol, **more}


def family_of(ip: str) -> str:
    return "IPv4" if "." in ip else "IPv6"


def _backend(key: Key, pod: Object) -> Backend | None:
    if not (addresses := pod["status"].get("podIPs")) or is_finished(pod):
        return None
    spec, ready = pod["spec"], condition_of(pod, "Ready") or {}
    sidecars = [each for each in spec.get("initContainers", ()) if is_sidecar(each)]
    ports = [port for container in (*spec["containers"], *sidecars) for port in container.get("ports", ())]
    return Backend(
        key,
        uid_of(pod),
        shared_labels(pod),
        tuple([each["ip"] for each in addresses]),
        ready.get("status") == "True",
        is_terminating(pod),
        ready.get("lastTransitionTime") or "",
        sys.intern(node_name_of(pod)),
        spec.get("hostname", ""),
        spec.get("subdomain", ""),
        _shared(*[(port["name"], port["protocol"], port["containerPort"]) for port in ports if "name" in port]),
    )


@lru_cache(maxsize=1024)
def _shared(*ports: tuple[str, str, int]) -> tuple[tuple[str, str, int], ...]:
    return ports


def selector_of(service: Object) -> Mapping[str, str]:
    """Empty for a Service whose endpoints are left to its user."""
    return {} if service["spec"]["type"] == "ExternalName" else service["spec"].get("selector", {})


def inherited_labels(service: Object) -> dict[str, str]:
    labels = {key: value for key, value in labels_of(service).items() if key != HEADLESS}
    return labels | {HEADLESS: ""} if service["spec"].get("clusterIP") == "None" else labels


def ports_of(service: Object) -> Callable[[Backend], tuple[Port, ...]]:
    """Gives the Service's ports with the numbers that a pod has for them. It may lack a named one."""
    known: dict[object, tuple[Port, ...]] = {}

    def ports_on(backend: Backend) -> tuple[Port, ...]:
        if backend.named_ports not in known:
            numbers = {(name, protocol): number for name, protocol, number in reversed(backend.named_ports)}
            ports = ((Port.of(port), port["targetPort"]) for port in service["spec"].get("ports", ()))
            known[backend.named_ports] = tuple(
                port._replace(port=number)
                for port, target in ports
                if (number := numbers.get((target, port.protocol)) if isinstance(target, str) else target)
            )
        return known[backend.named_ports]

    return ports_on


def trigger_time(service: Object, backends: Iterable[Backend]) -> str:
    return str(max([service["metadata"]["creationTimestamp"], *(backend.changed_at for backend in backends)]))


def _by_label(backend: Backend) -> list[tuple[str, str, str]]:
    return [(backend.key.namespace, *label) for label in backend.labels.items()]


def _wanted_labels(key: Key, service: Object) -> list[tuple[str, str, str]] | None:
    return [(key.namespace, *label) for label in selector_of(service).items()] or None


class Backends:
    def __init__(self, informers: Informers, changed: Callable[[Key], None]) -> None:
        """`changed` is given each Service whose pods change."""
        self._selectors, self._changed = informers[SERVICES].select(_wanted_labels), changed
        self._selecting = self._selectors.index(iter)
        self._backends = informers[PODS].select(_backend)
        self._labelled = self._backends.index(_by_label)
        self._backends.on_change(self._backend_changed)

    def _backend_changed(self, before: Backend | None, after: Backend | None) -> None:
        for backend in (after,) if before and after and before.labels == after.labels else (before, after):
            for key in self._services_of(backend) if backend else ():
                self._changed(key)

    def _services_of(self, backend: Backend) -> list[Key]:
        offered = _by_label(backend)
        candidates = dict.fromkeys(key for label in offered for key in self._selecting.keys(label))
        return [key for key in candidates if all(map(offered.__contains__, self._selectors[key]))]

    def services_of(self, pods: Iterable[Key]) -> list[Key]:
        return [key for pod in pods if (backend := self._backends.get(pod)) for key in self._services_of(backend)]

    def of(self, service: Object) -> list[Backend]:
        """For a Service with a selector."""
        rarest, wanted = min(self._selectors[key_of(service)], key=self._labelled.count), selector_of(service).items()
        candidates = map(self._backends.__getitem__, self._labelled.keys(rarest))
        return [backend for backend in candidates if wanted <= backend.labels.items()]
