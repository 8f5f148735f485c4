"""Ingress and IngressClass."""

import re
from collections.abc import Iterator

from kubette.api.checks import each, fields, immutable, max_length, named, one_of, port_number, required
from kubette.api.fields import Field
from kubette.api.ids import INGRESS_CLASSES, INGRESSES
from kubette.api.ips import legacy_ip, name_not_ip
from kubette.api.names import dns_1035_label, dns_label, dns_subdomain, path_segment, port_name
from kubette.api.objects import Object, annotations_of, dig
from kubette.kinds.shared.load_balancers import balancer_addresses, balancer_warnings
from kubette.registry.columns import AGE, NAME, column, field_column
from kubette.registry.resource import Part, Resource, Strategy, Write, spec_of

_CLASS_ANNOTATION = "kubernetes.io/ingress.class"
_MOST_HOSTS_SHOWN = 3
_REFERENCE = fields(
    apiGroup=named(dns_subdomain), kind=required(named(path_segment)), name=required(named(path_segment))
)


def _host_or_wildcard(text: str) -> list[str]:
    if "*" not in text:
        return dns_subdomain(text)
    if text.startswith("*.") and not dns_subdomain(f"x{text[1:]}"):
        return []
    return ["a wildcard DNS-1123 subdomain must start with '*.', followed by a valid DNS subdomain"]


_SERVICE = fields(name=required(named(dns_1035_label)))
_SERVICE_PORT = fields(name=named(port_name), number=port_number)


def _backend(backend: Field) -> None:
    service, resource = backend["service"], backend["resource"]
    if service.is_set and resource.is_set:
        backend.holding("").invalid("cannot set both resource and service backends")
    elif resource.is_set:
        _REFERENCE(resource)
    elif not service.is_set:
        backend.holding("").invalid("resource or service backend is required")
    else:
        _SERVICE(service)
        if service["port"]["name"] and service["port"]["number"]:
            backend.holding("").invalid("cannot set both port name & port number")
        elif service["port"]:
            _SERVICE_PORT(service["port"])
        else:
            backend.missing("port name or number is required")


def _plain_path(path: Field) -> None:
    text = path.value or ""
    if not text.startswith("/"):
        path.holding(text).invalid("must be an absolute path")
    for sequence in ("//", "/./", "/../", "%2f", "%2F"):
        if sequence in text:
            path.invalid(f"must not contain '{sequence}'")
    for suffix in ("/..", "/."):
        if text.endswith(suffix):
            path.invalid(f"cannot end with '{suffix}'")


def _route(route: Field) -> None:
    kind, path = route["pathType"], route["path"]
    if not kind.is_set:
        kind.missing("pathType must be specified")
        return
    one_of("Exact", "ImplementationSpecific", "Prefix")(kind)
    if kind.value in ("Exact", "Prefix"):
        _plain_path(path)
    elif kind.value == "ImplementationSpecific" and path and not path.value.startswith("/"):
        path.invalid("must be an absolute path")
    _backend(route["backend"])


def _routes_something(spec: Field) -> None:
    if not spec["rules"] and not spec["defaultBackend"].is_set:
        spec.holding(None).invalid("either `defaultBackend` or `rules` must be specified")


def _one_class(ingress: Field) -> None:
    annotated, named_class = ingress["metadata"]["annotations"][_CLASS_ANNOTATION], ingress["spec"]["ingressClassName"]
    if not ingress.updating and annotated.is_set and named_class.is_set and annotated.value != named_class.value:
        place = ingress["annotations"][_CLASS_ANNOTATION]
        place.holding(annotated.value).invalid("must match `ingressClassName` when both are specified")


_SPEC = fields(
    _routes_something,
    defaultBackend=_backend,
    rules=each(fields(host=(name_not_ip, named(_host_or_wildcard)), http=fields(paths=required(each(_route))))),
    tls=each(fields(hosts=each(named(_host_or_wildcard)), secretName=named(dns_subdomain))),
    ingressClassName=named(dns_subdomain),
)
_BALANCER = fields(ingress=each(fields(ip=legacy_ip, hostname=(name_not_ip, named(dns_subdomain)))))


def _warn(write: Write) -> Iterator[str]:
    if not write.old and _CLASS_ANNOTATION in annotations_of(write.obj) and "ingressClassName" not in write.obj["spec"]:
        yield f"annotation \"{_CLASS_ANNOTATION}\" is deprecated, please use 'spec.ingressClassName' instead"


def _hosts(ingress: Object) -> str:
    rules = ingress["spec"].get("rules", ())
    named_at = [position for position, rule in enumerate(rules) if "host" in rule][:_MOST_HOSTS_SHOWN]
    shown = ",".join(rules[position]["host"] for position in named_at) or "*"
    more = len(named_at) == _MOST_HOSTS_SHOWN and named_at[-1] < len(rules) - 1
    return f"{shown} + {len(rules) - _MOST_HOSTS_SHOWN} more..." if more else shown


INGRESS = Resource(
    INGRESSES,
    "Ingress",
    Strategy(generation=spec_of, validate=fields(_one_class, spec=_SPEC), warn=_warn),
    short_names=("ing",),
    subresources=(Part("status", validate=fields(status=fields(loadBalancer=_BALANCER)), warn=balancer_warnings),),
    columns=(
        NAME,
        field_column("Class", "spec.ingressClassName", "<none>"),
        column("Hosts", _hosts),
        column("Address", lambda ingress: ",".join(balancer_addresses(ingress))),
        column("Ports", lambda ingress: "80, 443" if "tls" in ingress["spec"] else "80"),
        AGE,
    ),
)


def _default_class(ingress_class: Object) -> None:
    if (parameters := ingress_class["spec"].get("parameters")) and parameters["scope"] is None:
        parameters["scope"] = "Cluster"


def _domain_and_path(text: str) -> list[str]:
    domain, _, path = text.partition("/")
    if not domain or not path:
        return ['must be a domain-prefixed path (such as "acme.io/foo")']
    in_url = re.fullmatch(r"[-A-Za-z0-9/._~%!$&'()*+,;=:]+", path)
    return dns_subdomain(domain) + ([] if in_url else ["must consist of the characters of a URL's path"])


def _namespace_fits_scope(parameters: Field) -> None:
    scope, namespace = parameters["scope"].value, parameters["namespace"]
    if scope == "Namespace" and not namespace.is_set:
        namespace.missing("`parameters.scope` is set to 'Namespace'")
    elif scope == "Namespace":
        named(dns_label)(namespace)
    elif scope == "Cluster" and namespace.is_set:
        namespace.forbidden("`parameters.scope` is set to 'Cluster'")


def _parameters(ingress_class: Object) -> str:
    if not (found := dig(ingress_class, "spec", "parameters")):
        return "<none>"
    group = f".{found['apiGroup']}" if "apiGroup" in found else ""
    return f"{found['kind']}{group}/{found['name']}"


_CLASS_SPEC = fields(
    controller=(required(max_length(250), named(_domain_and_path)), immutable),
    parameters=fields(_REFERENCE, _namespace_fits_scope, scope=one_of("Cluster", "Namespace")),
)

INGRESS_CLASS = Resource(
    INGRESS_CLASSES,
    "IngressClass",
    Strategy(default=_default_class, generation=spec_of, validate=fields(spec=_CLASS_SPEC)),
    namespaced=False,
    columns=(NAME, field_column("Controller", "spec.controller"), column("Parameters", _parameters), AGE),
)
