"""Services and hostPorts on one node."""

import pytest

from tests.e2e.real.network.parts import (
    answers,
    endpoint_slice,
    expect,
    from_host,
    node_addresses,
    service,
    shell,
    start,
    url,
    web,
    web_container,
)
from tests.e2e.scenario import pod

WEB = {"app": "web"}


def cluster_ip(k8s, obj):
    return k8s.create(obj)["spec"]["clusterIP"]


def test_pods_reach_the_api(k8s):
    start(k8s, pod("client"))
    slices = k8s.call("GET", "/apis/discovery.k8s.io/v1/namespaces/default/endpointslices/kubernetes")
    address, port = slices["endpoints"][0]["addresses"][0], slices["ports"][0]["port"]
    assert not address.startswith("127.")
    # busybox speaks too old a TLS, but even its refusal of plain HTTP shows that the server is there.
    for host in ("$KUBERNETES_SERVICE_HOST $KUBERNETES_SERVICE_PORT", "kubernetes.default 443", f"{address} {port}"):
        k8s.eventually(lambda host=host: shell(k8s, "client", f"nc {host} </dev/null >/dev/null && echo open; true"))


def test_every_way_into_a_service(k8s):
    pods = start(k8s, web("a"), web("b", container=web_container(9090)), pod("node", hostNetwork=True))
    node = node_addresses(k8s, k8s.nodes()[0])[0]
    ports = [{"name": "named", "port": 80, "targetPort": "web"}, {"name": "fixed", "port": 81, "targetPort": 8080}]
    spec = k8s.create(service("web", WEB, ports, type="NodePort", externalIPs=["203.0.113.7"]))["spec"]
    node_port = spec["ports"][0]["nodePort"]
    manual = cluster_ip(k8s, service("manual", ports=[{"port": 80}]))
    k8s.create(endpoint_slice("manual", 9090, {"addresses": [pods["b"]]}))
    wanted = {
        url(spec["clusterIP"]): {"a", "b"},
        url(spec["clusterIP"], 81): {"a", "refused"},
        url(node, node_port): {"a", "b"},
        url("203.0.113.7"): {"a", "b"},
        url(manual): {"b"},
    }
    for client in ("a", "node"):  # For `a`, half of these are hairpins.
        expect(k8s, client, wanted, times=12)
    assert answers(k8s, "a", url(manual, path="/cgi-bin/peer")) == [{pods["a"]}]

    k8s.patch("services", "web", {"spec": {"selector": {"app": "none"}}})
    expect(k8s, "a", {each: {"refused"} for each in wanted if each != url(manual)}, patience=1)


def test_host_ports_differ_by_address(k8s):
    def holder(name, **port):
        return web(name, container=web_container(ports=[{"containerPort": 8080, **port}]))

    node = node_addresses(k8s, k8s.nodes()[0])[0]
    start(
        k8s,
        holder("any", hostPort=4000),
        holder("loopback", hostPort=4001, hostIP="127.0.0.1"),
        holder("outer", hostPort=4001, hostIP=node),
        holder("udp", hostPort=4001, hostIP=node, protocol="UDP"),
        pod("node", hostNetwork=True),
    )
    wanted = {url(node, 4000): {"any"}, url(node, 4001): {"outer"}}
    expect(k8s, "any", wanted)
    expect(k8s, "node", wanted | {url("127.0.0.1", 4000): {"any"}, url("127.0.0.1", 4001): {"loopback"}})
    k8s.delete("pods", "any")
    expect(k8s, "node", {url(node, 4000): {"refused"}}, patience=1)


def test_affinity_is_switched_live_follows_endpoints_and_times_out(k8s):
    start(k8s, web("a"), web("b"), web("c"), pod("client"))
    address = url(cluster_ip(k8s, service("web", WEB)))

    def reached(times=25):
        return answers(k8s, "client", address, times=times)[0]

    expect(k8s, "client", {address: {"a", "b", "c"}}, times=25)
    k8s.patch("services", "web", {"spec": {"sessionAffinity": "ClientIP"}})
    (chosen,) = k8s.eventually(reached, lambda found: len(found) == 1)
    first, last = {"a", "b", "c"} - {chosen}

    k8s.patch("pods", chosen, {"metadata": {"labels": {"app": "other"}}})
    (chosen,) = k8s.eventually(reached, lambda found: found in ({first}, {last}))
    k8s.patch("pods", ({"a", "b", "c"} - {first, last}).pop(), {"metadata": {"labels": WEB}})
    assert reached() == {chosen}

    k8s.patch("services", "web", {"spec": {"sessionAffinityConfig": {"clientIP": {"timeoutSeconds": 1}}}})
    k8s.eventually(lambda: shell(k8s, "client", f"sleep 1.2; wget -qO- {address}").strip(), chosen.__ne__)
    k8s.patch("services", "web", {"spec": {"sessionAffinity": "None", "sessionAffinityConfig": None}})
    expect(k8s, "client", {address: {"a", "b", "c"}}, times=25)


@pytest.mark.not_on_reference("it publishes nothing on the host")
def test_node_ports_and_balancers_answer_on_the_host(k8s):
    start(k8s, web("a"))
    spec = k8s.create(service("web", WEB, [{"port": 8000, "targetPort": "web"}], type="LoadBalancer"))["spec"]
    balancer = k8s.wait("services", "web", lambda found: found["status"]["loadBalancer"]["ingress"])
    assert balancer["status"]["loadBalancer"]["ingress"][0]["ip"] == "127.0.0.1"
    for port in (8000, spec["ports"][0]["nodePort"]):
        k8s.eventually(lambda port=port: from_host("127.0.0.1", port), "a".__eq__)
