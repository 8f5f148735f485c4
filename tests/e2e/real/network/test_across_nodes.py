"""Services on three dual-stack nodes."""

import json

import pytest

from tests.e2e.real.network.parts import (
    answers,
    endpoint_slice,
    expect,
    from_host,
    needs_the_host,
    node_addresses,
    service,
    serving,
    shell,
    start,
    url,
    web,
    web_container,
)
from tests.e2e.real.targets import Wishes
from tests.e2e.scenario import pod

WEB, PEER = {"app": "web"}, "/cgi-bin/peer"
PUBLISHED = "127.0.0.9"


@pytest.fixture(scope="module")
def wishes():
    ranges = ("--service-cidr=10.96.0.0/16,fd00:96::/108", "--pod-cidr=10.244.0.0/16,fd00:244::/56")
    return Wishes(nodes=3, flags=(*ranges, f"--publish-address={PUBLISHED}"))


@pytest.mark.conformance("sig-network", "IPv4 and IPv6 both reach pods on other nodes")
def test_both_ip_families_cross_nodes(k8s):
    here, there, third = k8s.nodes()
    server = web_container(ports=[{"name": "web", "containerPort": 8080, "hostPort": 4000}])
    start(k8s, web("a", container=server, nodeName=there), pod("client", nodeName=here))
    status, client = (k8s.get("pods", name)["status"] for name in ("a", "client"))
    assert [each["ip"] for each in status["hostIPs"]] == node_addresses(k8s, there)
    dual = {"ipFamilyPolicy": "RequireDualStack"}
    spec = k8s.create(service("web", WEB, type="NodePort", sessionAffinity="ClientIP", **dual))["spec"]
    empty = k8s.create(service("empty", {"app": "none"}, **dual))["spec"]
    wanted = {}
    for family in (0, 1):
        own, relay = client["podIPs"][family]["ip"], node_addresses(k8s, third)[family]
        assert (":" in own) == bool(family)
        wanted |= {
            url(status["podIPs"][family]["ip"], 8080, PEER): {own},
            url(spec["clusterIPs"][family], 80, PEER): {own},
            url(relay, spec["ports"][0]["nodePort"], PEER): {relay},
            url(status["hostIPs"][family]["ip"], 4000, PEER): {own},
            url(empty["clusterIPs"][family]): {"refused"},
        }
    expect(k8s, "client", wanted)
    expect(k8s, "a", {url(address): {"a"} for address in spec["clusterIPs"]})


@pytest.mark.conformance("sig-network", "Local traffic policies keep traffic on its node, and health checks show it")
def test_traffic_policies_and_health_checks(k8s):
    first, second, bare = k8s.nodes()
    outsider = pod("outsider", nodeName=second, hostNetwork=True)
    start(k8s, web("a", nodeName=first), web("b", nodeName=second), pod("far", nodeName=bare), outsider)
    one, two, none = (node_addresses(k8s, node)[0] for node in (first, second, bare))
    internal = url(k8s.create(service("internal", WEB, internalTrafficPolicy="Local"))["spec"]["clusterIP"])
    spec = k8s.create(service("external", WEB, type="LoadBalancer", externalTrafficPolicy="Local"))["spec"]
    port, health = spec["ports"][0]["nodePort"], spec["healthCheckNodePort"]

    expect(k8s, "a", {internal: {"a"}, url(spec["clusterIP"]): {"a", "b"}}, times=10)
    expect(k8s, "far", {url(none, port): {"a", "b"}}, times=10)
    expect(k8s, "outsider", {url(one, port): {"a"}, url(one, port, PEER): {two}}, times=10)
    expect(k8s, "far", {internal: {"silence"}}, patience=1)
    expect(k8s, "outsider", {url(none, port): {"silence"}}, patience=1)

    def checked(node):
        said = shell(k8s, "outsider", f"printf 'GET /healthz HTTP/1.0\\r\\n\\r\\n' | nc {node} {health}").splitlines()
        return said[0].split()[1], json.loads(said[-1])["localEndpoints"]

    assert (checked(one), checked(none)) == (("200", 1), ("503", 0))


@pytest.mark.conformance("sig-network", "Traffic stays close where asked, and a balancer's source ranges hold")
def test_topology_hints_and_the_source_ranges_of_another_balancer(k8s):
    first, second, _ = k8s.nodes()
    for node, zone in ((first, "east"), (second, "west")):
        labels = [{"metadata": {"labels": {"topology.kubernetes.io/zone": value}}} for value in (zone, None)]
        k8s.change_node(node, *labels)
    pods = start(k8s, web("a", nodeName=first), web("b", nodeName=second))
    close = [
        url(k8s.create(service(name.lower(), WEB, trafficDistribution=name))["spec"]["clusterIP"])
        for name in ("PreferClose", "PreferSameNode")
    ]
    for name in pods:
        expect(k8s, name, {each: {name} for each in close}, times=10)

    ranges = [f"{pods['a']}/32", "192.0.2.0/24", "192.0.2.0/25"]
    theirs = {"type": "LoadBalancer", "loadBalancerClass": "example.com/other", "loadBalancerSourceRanges": ranges}
    k8s.create(service("theirs", ports=[{"port": 80}], **theirs))
    k8s.create(endpoint_slice("theirs", 8080, {"addresses": [pods["b"]]}))
    k8s.patch("services", "theirs", {"status": {"loadBalancer": {"ingress": [{"ip": "203.0.113.8"}]}}}, "status")
    expect(k8s, "a", {url("203.0.113.8"): {"b"}})
    expect(k8s, "b", {url("203.0.113.8"): {"silence"}}, patience=1)
    k8s.patch("services", "theirs", {"spec": {"loadBalancerSourceRanges": ["10.244.0.0/16"]}})
    expect(k8s, "b", {url("203.0.113.8"): {"b"}}, patience=1)


@needs_the_host
def test_the_named_address_leads_to_nodes_with_endpoints_and_ipv6_leaves_the_cluster(k8s):
    start(k8s, web("a", nodeName=k8s.nodes()[2]))
    options = {"type": "LoadBalancer", "externalTrafficPolicy": "Local", "ipFamilies": ["IPv6"]}
    port = k8s.create(service("web", WEB, [{"port": 8000, "targetPort": "web"}], **options))["spec"]["ports"][0]
    k8s.wait("services", "web", lambda found: found["status"]["loadBalancer"]["ingress"][0]["ip"] == PUBLISHED)
    k8s.eventually(lambda: from_host(PUBLISHED, 8000), "a".__eq__)
    assert {from_host(PUBLISHED, port["nodePort"]) for _ in range(6)} == {"a"}
    assert from_host("127.0.0.1", port["nodePort"]) == "refused"
    with serving("host", "::1") as number:
        k8s.eventually(lambda: answers(k8s, "a", url("fd00::2", number)), [{"host saw ::1"}].__eq__)
