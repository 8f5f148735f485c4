"""What a Service's spec calls for, its defaults, and what an update takes over or drops."""

from kubette.api.objects import Object, dig, put

_CLIENT_IP_SECONDS = 3 * 3600


def is_headless(spec: Object) -> bool:
    return spec.get("clusterIPs") == ["None"]


def needs_cluster_ip(spec: Object) -> bool:
    return bool(spec["type"] != "ExternalName")


def is_load_balancer(spec: Object) -> bool:
    return bool(spec["type"] == "LoadBalancer")


def may_have_node_ports(spec: Object) -> bool:
    return spec["type"] in ("NodePort", "LoadBalancer")


def gets_node_ports(spec: Object) -> bool:
    return may_have_node_ports(spec) and (not is_load_balancer(spec) or spec["allocateLoadBalancerNodePorts"])


def needs_health_check(spec: Object) -> bool:
    return is_load_balancer(spec) and spec.get("externalTrafficPolicy") == "Local"


def is_external(spec: Object) -> bool:
    return may_have_node_ports(spec) or (spec["type"] == "ClusterIP" and "externalIPs" in spec)


def node_ports_of(spec: Object) -> set[int]:
    return {port["nodePort"] for port in spec.get("ports", ()) if "nodePort" in port}


def default(service: Object) -> None:
    spec = service["spec"]
    spec.setdefault("type", "ClusterIP")
    if spec.setdefault("sessionAffinity", "None") == "None":
        spec.pop("sessionAffinityConfig", None)
    elif spec["sessionAffinity"] == "ClientIP":
        client_ip = spec.setdefault("sessionAffinityConfig", {}).setdefault("clientIP", {})
        client_ip.setdefault("timeoutSeconds", _CLIENT_IP_SECONDS)
    for port in spec.get("ports", ()):
        port.setdefault("protocol", "TCP")
        port["targetPort"] = port.get("targetPort") or port["port"]
    if is_external(spec):
        spec.setdefault("externalTrafficPolicy", "Cluster")
    if needs_cluster_ip(spec):
        spec.setdefault("internalTrafficPolicy", "Cluster")
    if is_load_balancer(spec):
        spec.setdefault("allocateLoadBalancerNodePorts", True)
        for ingress in dig(service, "status", "loadBalancer", "ingress", default=()):
            if "ip" in ingress:
                ingress.setdefault("ipMode", "VIP")


def keep_allocated(spec: Object, old: Object) -> None:
    """An update that leaves out what the server allocated means to keep it."""
    kept = ["clusterIP", "clusterIPs"] if needs_cluster_ip(spec) and needs_cluster_ip(old) else []
    kept += ["healthCheckNodePort"] if needs_health_check(spec) and needs_health_check(old) else []
    for name in kept:
        put(spec, name, spec.get(name) or old.get(name))
    if gets_node_ports(spec) and gets_node_ports(old):
        named_now = node_ports_of(spec)
        by_name = {port.get("name"): port.get("nodePort") for port in old.get("ports", ())}
        for port in spec.get("ports", ()):
            if "nodePort" not in port and (before := by_name.get(port.get("name"))) not in named_now:
                put(port, "nodePort", before)


def align_cluster_ips(spec: Object, old: Object | None) -> None:
    """Old clients know only `clusterIP`, so the list follows it."""
    single = spec.get("clusterIP")
    if old is None:
        if single:
            spec.setdefault("clusterIPs", [single])
    elif single != old.get("clusterIP") and spec.get("clusterIPs") in (None, old.get("clusterIPs")):
        put(spec, "clusterIPs", single and [single])


def drop_what_the_type_dropped(service: Object, old_service: Object) -> None:
    """A change of type takes the fields of the old type with it, unless the update changes them too."""
    spec, old = service["spec"], old_service["spec"]

    def drop_unchanged(*names: str) -> None:
        if all(spec.get(name) == old.get(name) for name in names):
            for name in names:
                spec.pop(name, None)

    if needs_cluster_ip(old) and not needs_cluster_ip(spec):
        drop_unchanged("clusterIP", "clusterIPs")
        drop_unchanged("ipFamilies")
        drop_unchanged("ipFamilyPolicy")
    if may_have_node_ports(old) and not may_have_node_ports(spec) and node_ports_of(spec) <= node_ports_of(old):
        for port in spec.get("ports", ()):
            port.pop("nodePort", None)
    if needs_health_check(old) and not needs_health_check(spec):
        drop_unchanged("healthCheckNodePort")
    if is_external(old) and not is_external(spec):
        drop_unchanged("externalTrafficPolicy")
    if not is_load_balancer(spec):
        service["status"]["loadBalancer"] = {}
        if is_load_balancer(old):
            drop_unchanged("allocateLoadBalancerNodePorts")
            drop_unchanged("loadBalancerClass")
