"""The pods behind each Service, found through indexes from either side."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from kubette.api.conditions import condition_of
from kubette.api.ids import PODS, SERVICES
from kubette.api.objects import Key, Object, dig, is_terminating, key_of, labels_of, name_of, namespace_of, uid_of
from kubette.control.informers import Informers
from kubette.control.triggers import Trigger
from kubette.rules.containers import is_sidecar
from kubette.rules.pods import is_finished, is_ready, node_name_of

HEADLESS = "service.kubernetes.io/headless"
TRIGGER_TIME = "endpoints.kubernetes.io/last-change-trigger-time"


class Backend(NamedTuple):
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


def _ips(pod: Object) -> tuple[str, ...]:
    """None, once it has finished."""
    return () if is_finished(pod) else tuple(each["ip"] for each in dig(pod, "status", "podIPs", default=()))


def _backend(pod: Object) -> Backend | None:
    if not (ips := _ips(pod)):
        return None
    spec = pod["spec"]
    sidecars = [each for each in spec.get("initContainers", ()) if is_sidecar(each)]
    ports = [port for container in (*spec["containers"], *sidecars) for port in container.get("ports", ())]
    return Backend(
        key_of(pod),
        uid_of(pod),
        labels_of(pod),
        ips,
        is_ready(pod),
        is_terminating(pod),
        dig(condition_of(pod, "Ready"), "lastTransitionTime", default=""),
        node_name_of(pod),
        spec.get("hostname", ""),
        spec.get("subdomain", ""),
        tuple((port["name"], port["protocol"], port["containerPort"]) for port in ports if "name" in port),
    )


def selector_of(service: Object) -> Mapping[str, str]:
    """Empty for a Service whose endpoints are left to its user."""
    return {} if service["spec"]["type"] == "ExternalName" else service["spec"].get("selector", {})


def inherited_labels(service: Object) -> dict[str, str]:
    labels = {key: value for key, value in labels_of(service).items() if key != HEADLESS}
    return labels | {HEADLESS: ""} if service["spec"].get("clusterIP") == "None" else labels


def ports_on(backend: Backend, service: Object) -> tuple[Port, ...]:
    """The Service's ports with the numbers that this pod has for them. It may lack a named one."""
    found = []
    for port in service["spec"].get("ports", ()):
        target = port["targetPort"]
        if isinstance(target, str):
            target = next((each[2] for each in backend.named_ports if each[:2] == (target, port["protocol"])), None)
        if target:
            found.append(Port.of(port)._replace(port=target))
    return tuple(found)


def trigger_time(service: Object, backends: Iterable[Backend]) -> str:
    return str(max([service["metadata"]["creationTimestamp"], *(backend.changed_at for backend in backends)]))


def _by_label(pod: Object) -> list[tuple[str, str, str]]:
    return [(namespace_of(pod), *label) for label in labels_of(pod).items()] if _ips(pod) else []


def _by_selector(service: Object) -> list[tuple[str, str, str]]:
    return [(namespace_of(service), *label) for label in selector_of(service).items()]


def _selects(service: Object, labels: Mapping[str, str]) -> bool:
    return selector_of(service).items() <= labels.items()


class Backends:
    def __init__(self, informers: Informers) -> None:
        self._services, pods = informers[SERVICES], informers[PODS]
        self._selecting, self._labelled = self._services.index(_by_selector), pods.index(_by_label)
        self._backends = pods.view(_backend)
        self.trigger = Trigger(PODS, self.services_of, lambda old, new: _backend(old) != _backend(new))

    def services_of(self, pod: Object) -> list[Key]:
        candidates = dict.fromkeys(key for label in _by_label(pod) for key in self._selecting.keys(label))
        return [key for key in candidates if _selects(self._services[key], labels_of(pod))]

    def of(self, service: Object) -> list[Backend]:
        """For a Service with a selector."""
        rarest = min(_by_selector(service), key=self._labelled.count)
        candidates = (self._backends[key] for key in self._labelled.keys(rarest))
        return [backend for backend in candidates if backend and _selects(service, backend.labels)]
