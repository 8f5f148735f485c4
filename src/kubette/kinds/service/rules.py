"""What a valid Service is, and what is worth a warning."""

from collections.abc import Iterator

from kubette.api.checks import (
    each,
    fields,
    label_set,
    named,
    one_of,
    port_number,
    port_number_or_name,
    required,
    unique,
)
from kubette.api.fields import Field
from kubette.api.ips import cidr_warnings, ip_warnings, legacy_cidr, legacy_ip, name_not_ip, reachable_ip
from kubette.api.names import dns_label, dns_subdomain, qualified_name
from kubette.kinds.service import shape
from kubette.kinds.service.families import addresses_agree, primary_stays
from kubette.kinds.shared.endpoint_ports import named_if_several, protocol
from kubette.registry.resource import Write

_OLD_TOPOLOGY, _TOPOLOGY = "service.kubernetes.io/topology-aware-hints", "service.kubernetes.io/topology-mode"
_SOURCE_RANGES = "service.beta.kubernetes.io/load-balancer-source-ranges"
_ONLY_LOAD_BALANCER = "may only be used when `type` is 'LoadBalancer'"
_LONGEST_AFFINITY = 86400


def _no_port_twice(ports: Field) -> None:
    seen, seen_on_nodes = set(), set()
    for port in ports:
        inside, outside = ((port["protocol"].value, port[name].value) for name in ("port", "nodePort"))
        if port["nodePort"] and outside in seen_on_nodes:
            port["nodePort"].duplicate()
        if inside in seen:
            port.duplicate()
        seen.add(inside)
        seen_on_nodes.add(outside)


_PORT = fields(
    name=named(dns_label),
    port=port_number,
    protocol=required(protocol),
    targetPort=port_number_or_name,
    appProtocol=named(qualified_name),
)


def _external_name(spec: Field) -> None:
    for name in ("clusterIPs", "ipFamilies", "ipFamilyPolicy"):
        if spec[name].is_set:
            spec[name].forbidden("may not be set for ExternalName services")
    name_field = spec["externalName"]
    required(named(dns_subdomain))(name_field.holding((name_field.value or "").removesuffix(".")))


def _fits_its_type(spec: Field) -> None:
    if not shape.needs_cluster_ip(spec.value):
        _external_name(spec)
    elif not shape.is_headless(spec.value):
        required()(spec["ports"])
    elif shape.may_have_node_ports(spec.value):
        next(iter(spec["clusterIPs"])).invalid(f"may not be set to 'None' for {spec['type'].value} services")
    if spec["type"].value == "ClusterIP":
        for port in spec["ports"]:
            if port["nodePort"]:
                port["nodePort"].forbidden("may not be used when `type` is 'ClusterIP'")


def _affinity_timeout(spec: Field) -> None:
    timeout = spec["sessionAffinityConfig"]["clientIP"]["timeoutSeconds"]
    if spec["sessionAffinity"].value == "ClientIP" and not 0 < timeout.value <= _LONGEST_AFFINITY:
        timeout.invalid(f"must be greater than 0 and less than {_LONGEST_AFFINITY}")


def _load_balancer_fields(spec: Field) -> None:
    balancer_class = spec["loadBalancerClass"]
    if not shape.is_load_balancer(spec.value):
        for field in (spec["allocateLoadBalancerNodePorts"], balancer_class):
            if field.is_set:
                field.forbidden(_ONLY_LOAD_BALANCER)
        return
    if balancer_class.is_set:
        named(qualified_name)(balancer_class)
    if balancer_class.changed and shape.is_load_balancer(spec.old):
        balancer_class.invalid("may not change once set")


def _traffic_from_outside(spec: Field) -> None:
    policy, port = spec["externalTrafficPolicy"], spec["healthCheckNodePort"]
    if shape.is_external(spec.value):
        one_of("Cluster", "Local")(policy)
    elif policy:
        policy.invalid("may only be set for externally-accessible services")
    if shape.needs_health_check(spec.value):
        required(port_number)(port)
        if port.changed and shape.needs_health_check(spec.old):
            port.forbidden("field is immutable")
    elif port:
        port.invalid("may only be set when `type` is 'LoadBalancer' and `externalTrafficPolicy` is 'Local'")


def _source_ranges(service: Field) -> None:
    """The field, or else the annotation that came before it. Both may have spaces around each range."""
    ranges = service["spec"]["LoadBalancerSourceRanges"].holding(service["spec"]["loadBalancerSourceRanges"].value)
    if ranges:
        cidrs = list(ranges)
    elif (ranges := service["metadata"]["annotations"].entry(_SOURCE_RANGES)).is_set:
        cidrs = [ranges.holding(text) for text in ranges.value.split(",")] if ranges.value.strip() else []
    else:
        return
    if not shape.is_load_balancer(service["spec"].value):
        ranges.forbidden(_ONLY_LOAD_BALANCER)
    for cidr in cidrs:
        legacy_cidr(cidr.holding(cidr.value.strip()))


def _one_topology_mode(annotations: Field) -> None:
    mode, older = annotations.entry(_TOPOLOGY), annotations.entry(_OLD_TOPOLOGY)
    if mode.is_set and older.is_set and mode.value != older.value:
        mode.invalid(f"must match annotations[{_OLD_TOPOLOGY}] when both are specified")


def _distribution(distribution: Field) -> None:
    newer = ("PreferSameZone", "PreferSameNode")
    allowed = "PreferSameTrafficDistribution" in distribution.findings.gates or distribution.old in newer
    one_of("PreferClose", *(newer if allowed else ()))(distribution)


_SPEC = fields(
    _fits_its_type,
    _affinity_timeout,
    addresses_agree,
    primary_stays,
    _load_balancer_fields,
    _traffic_from_outside,
    type=one_of("ClusterIP", "ExternalName", "LoadBalancer", "NodePort"),
    ports=(named_if_several, unique("name"), each(_PORT), _no_port_twice),
    selector=label_set,
    sessionAffinity=one_of("ClientIP", "None"),
    externalIPs=each(reachable_ip),
    internalTrafficPolicy=one_of("Cluster", "Local"),
    trafficDistribution=_distribution,
)
valid_service = fields(_source_ranges, metadata=fields(annotations=_one_topology_mode), spec=_SPEC)


def _mode_goes_with_ip(ingress: Field) -> None:
    if ingress["ip"]:
        one_of("Proxy", "VIP")(ingress["ipMode"])
    elif ingress["ipMode"].is_set:
        ingress["ipMode"].forbidden("may not be specified when `ip` is not set")


def valid_status(service: Field) -> None:
    ingress = service["status"]["loadBalancer"]["ingress"]
    if shape.is_load_balancer(service["spec"].value):
        each(fields(_mode_goes_with_ip, ip=legacy_ip, hostname=(named(dns_subdomain), name_not_ip)))(ingress)
    elif ingress:
        ingress.forbidden("may only be used when `spec.type` is 'LoadBalancer'")


def warnings(write: Write) -> Iterator[str]:
    service = Field.root(write.obj)
    spec = service["spec"]
    if service["metadata"]["annotations"].entry(_OLD_TOPOLOGY).is_set:
        yield f"annotation {_OLD_TOPOLOGY} is deprecated, please use {_TOPOLOGY} instead"
    for ip in spec["clusterIPs"]:
        yield from ip_warnings(ip)
    if shape.is_headless(spec.value):
        yield from (
            f"spec.{name} is ignored for headless services" for name in ("loadBalancerIP", "externalIPs") if spec[name]
        )
        if spec["sessionAffinity"].value != "None":
            yield "spec.SessionAffinity is ignored for headless services"
    for ip in (*spec["externalIPs"], spec["loadBalancerIP"]):
        yield from ip_warnings(ip)
    for cidr in spec["loadBalancerSourceRanges"]:
        yield from cidr_warnings(cidr)
    if shape.needs_cluster_ip(spec.value):
        if spec["externalName"]:
            yield 'spec.externalName is ignored when spec.type is not "ExternalName"'
    elif spec["externalIPs"]:
        yield 'spec.externalIPs is ignored when spec.type is "ExternalName"'
