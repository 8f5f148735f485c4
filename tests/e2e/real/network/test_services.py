"""Services and hostPorts on one node."""

import pytest

from tests.e2e.real.network.parts import (
    SOCAT,
    UNTIL_STOPPED,
    answers,
    endpoint_slice,
    expect,
    node_addresses,
    service,
    shell,
    socat_image,
    start,
    url,
    web,
    web_container,
    with_udp,
)
from tests.e2e.real.targets import Wishes
from tests.e2e.scenario import name_of, pod, pod_template

WEB = {"app": "web"}


@pytest.fixture(scope="module")
def wishes(tmp_path_factory):
    return Wishes(images=(socat_image(tmp_path_factory),))


def cluster_ip(k8s, obj):
    return k8s.create(obj)["spec"]["clusterIP"]


@pytest.mark.conformance("sig-network", "Pods reach the API through its Service, and can trust its certificate")
@pytest.mark.not_on_reference("its API server advertises a loopback address")
def test_pods_reach_the_api_and_trust_it(k8s):
    start(k8s, pod("client", container={"image": SOCAT}))
    listed = k8s.call("GET", "/apis/discovery.k8s.io/v1/namespaces/default/endpointslices/kubernetes")
    address, port = listed["endpoints"][0]["addresses"][0], listed["ports"][0]["port"]
    assert not address.startswith("127.")
    request = "GET /api HTTP/1.0\\r\\nAuthorization: Bearer %s\\r\\n\\r\\n"
    script = f"""cd /var/run/secrets/kubernetes.io/serviceaccount
        for server in $KUBERNETES_SERVICE_HOST:$KUBERNETES_SERVICE_PORT kubernetes.default:443 {address}:{port}; do
            printf '{request}' $(cat token) | socat -,ignoreeof OPENSSL:$server,cafile=ca.crt 2>&1
        done; true"""
    k8s.eventually(lambda: shell(k8s, "client", script), lambda said: said.count('"APIVersions"') == 3)


@pytest.mark.conformance("sig-network", "Cluster IPs, node ports and external IPs lead to a Service's pods")
@pytest.mark.parametrize(
    "client", ["a", pytest.param("node", marks=pytest.mark.not_on_reference("its node has no route to Services"))]
)
def test_every_way_into_a_service(k8s, client):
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
    expect(k8s, client, wanted, times=12)  # For `a`, half of these are hairpins.
    assert answers(k8s, "a", url(manual, path="/cgi-bin/peer")) == [{pods["a"]}]

    k8s.patch("services", "web", {"spec": {"selector": {"app": "none"}}})
    expect(k8s, client, {each: {"refused"} for each in wanted if each != url(manual)}, patience=1)


@pytest.mark.conformance("sig-network", "Host ports of one number are told apart by their address")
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


@pytest.mark.conformance("sig-network", "Session affinity can be switched, follows endpoints, and times out")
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


@pytest.mark.conformance("sig-network", "A UDP flow leaves an endpoint that is gone")
def test_udp_flows_leave_an_endpoint_that_is_gone(k8s):
    start(k8s, with_udp("a", {"hostPort": 4002}), with_udp("b"), pod("client", container={"image": SOCAT}))
    node = node_addresses(k8s, k8s.nodes()[0])[0]

    def one_flow(target):
        question = f"echo who | socat -t0.3 - UDP4:{target},sourceport=7000,reuseaddr 2>&-; true"
        return shell(k8s, "client", question).strip()

    assert one_flow(f"{node}:30053") == ""  # The kernel now knows this flow as one that needs no NAT.
    ports = [{"port": 53, "targetPort": 5000, "nodePort": 30053, "protocol": "UDP"}]
    targets = [f"{cluster_ip(k8s, service('udp', {'name': 'a'}, ports, type='NodePort'))}:53", f"{node}:30053"]
    k8s.eventually(lambda: [*map(one_flow, [*targets, f"{node}:4002"])], ["a", "a", "a"].__eq__, 25)
    k8s.patch("services", "udp", {"spec": {"selector": {"name": "b"}}})
    k8s.eventually(lambda: [*map(one_flow, targets)], ["b", "b"].__eq__, 25)


@pytest.mark.conformance("sig-network", "A terminating endpoint serves until another is ready")
def test_a_terminating_endpoint_serves_until_another_is_ready(k8s):
    stubborn = web_container(then="sleep 100000")
    start(k8s, web("old", container=stubborn, terminationGracePeriodSeconds=600), pod("client"))
    address = url(cluster_ip(k8s, service("web", WEB)))
    k8s.delete("pods", "old")

    def conditions():
        return k8s.list("endpointslices", "kubernetes.io/service-name=web")[0]["endpoints"][0]["conditions"]

    k8s.eventually(lambda: None, lambda _: conditions()["terminating"])
    expect(k8s, "client", {address: {"old"}}, times=3)
    start(k8s, web("new"))
    expect(k8s, "client", {address: {"new"}}, times=15)


@pytest.mark.conformance("sig-network", "A Service loses no request during a rolling update")
def test_a_rolling_update_under_load_loses_no_request(k8s):
    ready = {"httpGet": {"port": "web"}, "periodSeconds": 1, "timeoutSeconds": 30}
    container = web_container(readinessProbe=ready, lifecycle={"preStop": {"sleep": {"seconds": 2}}})
    strategy = {"rollingUpdate": {"maxSurge": 2, "maxUnavailable": 0}}
    spec = {"replicas": 3, "selector": {"matchLabels": WEB}, "strategy": strategy}
    spec["template"] = pod_template(WEB, container=container)
    k8s.create({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "web"}, "spec": spec})
    address = url(cluster_ip(k8s, service("web", WEB)))
    start(k8s, pod("client"))
    k8s.kubectl("rollout", "status", "deployment/web")
    old = {name_of(each) for each in k8s.list("pods", "app=web")}
    expect(k8s, "client", {address: old}, times=20)

    load = f"until [ -e /tmp/stop ]; do wget -qO- {address} 2>&1 || echo lost; usleep 5000; done"
    start(k8s, pod("load", container={"command": ["sh", "-c", f"{load}; echo end; {UNTIL_STOPPED}"]}))

    def answered():
        return set(k8s.kubectl("logs", "load").splitlines())

    k8s.eventually(answered, old.issubset)
    k8s.kubectl("rollout", "restart", "deployment/web")
    for name in old:
        k8s.wait_gone("pods", name)
    new = {name_of(each) for each in k8s.list("pods", "app=web")}
    shell(k8s, "load", "touch /tmp/stop")
    assert k8s.eventually(answered, lambda lines: "end" in lines) == {*old, *new, "end"}
