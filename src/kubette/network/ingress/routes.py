"""Which backend and which certificate a request gets. It does no I/O."""

from collections.abc import Iterator
from typing import NamedTuple

from kubette.api.objects import Key, Object, dig, key_of
from kubette.control.cache import Cache
from kubette.rules.cluster_network import built_in_class_names, class_name_of


class Target(NamedTuple):
    service: Key
    """Its name is empty for a backend that is not a Service."""
    port: int | str


class _Path(NamedTuple):
    path: str
    exact: bool
    target: Target

    def matches(self, path: str) -> bool:
        return path == self.path if self.exact else f"{path}/".startswith(f"{self.path}/")


class _Ingress(NamedTuple):
    created: str
    key: Key
    class_name: str
    paths: dict[str, list[_Path]]
    """By host, which is empty for all."""
    default: Target | None
    secrets: dict[str, Key]


def _slim(ingress: Object) -> _Ingress:
    key, spec = key_of(ingress), ingress["spec"]

    def target(backend: Object) -> Target:
        port = dig(backend, "service", "port", default={})
        service = Key(key.namespace, dig(backend, "service", "name", default=""))
        return Target(service, port.get("name") or port.get("number", 0))

    paths: dict[str, list[_Path]] = {}
    for rule in spec.get("rules") or ():
        found = paths.setdefault(rule.get("host", ""), [])
        for each in dig(rule, "http", "paths", default=()):
            path, exact = each.get("path", ""), each["pathType"] == "Exact"
            found.append(_Path(path if exact else path.rstrip("/"), exact, target(each["backend"])))
    secrets = {
        host: Key(key.namespace, each["secretName"])
        for each in reversed(spec.get("tls") or ())
        if each.get("secretName")
        for host in each.get("hosts") or ("",)
    }
    default = target(spec["defaultBackend"]) if spec.get("defaultBackend") else None
    return _Ingress(ingress["metadata"]["creationTimestamp"], key, class_name_of(ingress), paths, default, secrets)


def _hosts(ingress: Object) -> list[str]:
    slim = _slim(ingress)
    return [*slim.paths, *slim.secrets, *([""] if slim.default else [])]


def _patterns(host: str) -> list[str]:
    """The most exact first. A wildcard stands for one label."""
    host = host.lower().removesuffix(".")
    first, _, parent = host.partition(".")
    return [*([host] if host else []), *([f"*.{parent}"] if first and parent else []), ""]


class Routes:
    """Where two Ingresses claim the same, the older has it."""

    def __init__(self, ingresses: Cache, classes: Cache) -> None:
        self._ingresses, self._by_host = ingresses.view(_slim), ingresses.index(_hosts)
        self._classes = classes

    def _candidates(self, host: str) -> Iterator[tuple[str, list[_Ingress]]]:
        names = built_in_class_names(self._classes.all())
        for pattern in _patterns(host):
            found = (self._ingresses[key] for key in self._by_host.keys(pattern))
            yield pattern, sorted((each for each in found if each.class_name in names), key=lambda each: each[:2])

    def secrets_by_ingress(self) -> dict[Key, set[Key]]:
        """Of every Ingress that is served here."""
        names = built_in_class_names(self._classes.all())
        return {key: set(each.secrets.values()) for key, each in self._ingresses.items() if each.class_name in names}

    def target(self, host: str, path: str) -> Target | None:
        defaults: list[Target] = []
        for pattern, ingresses in self._candidates(host):
            matching = [rule for each in ingresses for rule in each.paths.get(pattern, ()) if rule.matches(path)]
            if matching:
                return max(matching, key=lambda rule: (rule.exact, len(rule.path))).target
            # An Ingress that names other hosts only is the last to be asked.
            ingresses.sort(key=lambda each: bool(each.paths) and pattern not in each.paths)
            defaults += [each.default for each in ingresses if each.default]
        return defaults[0] if defaults else None

    def secrets(self, host: str) -> Iterator[Key]:
        """Those that may hold the host's certificate, the best first."""
        for pattern, ingresses in self._candidates(host):
            yield from (each.secrets[pattern] for each in ingresses if pattern in each.secrets)
