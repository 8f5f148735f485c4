"""Between pods and their host, which the test's own namespace plays."""

import os
import socket
import subprocess
from contextlib import ExitStack
from pathlib import Path

import pytest

from tests.e2e.conftest import TARGET
from tests.e2e.real.network.parts import (
    ask,
    expect,
    from_host,
    needs_the_host,
    service,
    serving,
    socat_image,
    start,
    url,
    with_udp,
)
from tests.e2e.real.targets import Wishes
from tests.e2e.scenario import pod
from tests.support.isolation import private_network
from tests.support.programs import require

# Among several machines, the first node is on the test's own, and there is no other here.
pytestmark = [] if TARGET == "machines" else needs_the_host
HTTP = {"name": "http", "port": 8000, "targetPort": "web"}
UDP = {"name": "udp", "port": 8000, "targetPort": 5000, "protocol": "UDP"}


@pytest.fixture(scope="module")
def wishes(tmp_path_factory):
    return Wishes(images=(socat_image(tmp_path_factory),))


def balancer(k8s, name, server, ports=(HTTP,), **spec):
    k8s.create(service(name, {"name": server}, ports, type="LoadBalancer", **spec))
    found = k8s.wait("services", name, lambda found: found["status"]["loadBalancer"]["ingress"])
    return found["status"]["loadBalancer"]["ingress"][0]["ip"], [
        port.get("nodePort") for port in found["spec"]["ports"]
    ]


def test_balancers_and_node_ports_answer_on_loopback(k8s):
    start(k8s, with_udp("a"), with_udp("b"))
    k8s.create(service("foreign", {"name": "a"}, [HTTP], type="LoadBalancer", loadBalancerClass="example.com/other"))
    first, (tcp, udp) = balancer(k8s, "first", "a", [HTTP, UDP])
    second, _ = balancer(k8s, "second", "b", allocateLoadBalancerNodePorts=False)
    assert (first, second) == ("127.0.0.1", "127.0.0.2")
    assert k8s.get("services", "foreign")["status"] == {"loadBalancer": {}}

    def pages():
        return [from_host(first, 8000), from_host(first, tcp), from_host(second, 8000)]

    k8s.eventually(pages, ["a", "a", "b"].__eq__)
    with socket.socket(type=socket.SOCK_DGRAM) as client:
        for port in (8000, udp):
            k8s.eventually(lambda port=port: ask(client, first, port), lambda answer: answer == "a")
        k8s.patch("services", "first", {"spec": {"selector": {"name": "b"}}})
        k8s.eventually(lambda: ask(client, first, udp), lambda answer: answer == "b", 25)

    k8s.patch("services", "first", {"spec": {"loadBalancerSourceRanges": ["127.0.8.0/24"]}})
    k8s.eventually(pages, ["refused", "b", "b"].__eq__)
    assert from_host(first, 8000, source="127.0.8.8") == "b"
    k8s.patch("services", "first", {"spec": {"type": "ClusterIP", "loadBalancerSourceRanges": None}})
    k8s.delete("services", "second")
    k8s.eventually(pages, ["refused", "refused", "refused"].__eq__)
    socket.create_server((first, 8000)).close()


def test_a_port_that_is_taken_gives_an_event_and_is_used_once_free(k8s):
    start(k8s, with_udp("a"))
    with socket.create_server(("0.0.0.0", 8001)), socket.create_server(("127.0.0.1", 30081)):
        balancer(k8s, "web", "a", [HTTP | {"port": 8001, "nodePort": 30081}])
        events = k8s.eventually(lambda: k8s.events("web"), lambda events: len(events) == 2)
        assert {(event["type"], event["reason"]) for event in events} == {("Warning", "PortTaken")}
        assert any("TCP port 30081 of the host's 127.0.0.1" in event["message"] for event in events)
        assert "error" in k8s.get("services", "web")["status"]["loadBalancer"]["ingress"][0]["ports"][0]
    k8s.patch("services", "web", {"metadata": {"labels": {"look": "again"}}})
    k8s.wait("services", "web", lambda found: "error" not in found["status"]["loadBalancer"]["ingress"][0]["ports"][0])
    k8s.eventually(lambda: [from_host("127.0.0.1", port) for port in (8001, 30081)], ["a", "a"].__eq__)


def ip(*commands):
    subprocess.run([require("ip"), "-batch", "-"], input="\n".join(commands), text=True, check=True)


def test_pods_reach_the_host_and_what_lies_beyond(k8s):
    with ExitStack() as stack:
        with Path("/proc/thread-self/ns/net").open("rb") as host, private_network():
            pair = f"link add far type veth peer name near netns /proc/{os.getpid()}/fd/{host.fileno()}"
            ip(pair, "address add 192.0.2.2/24 dev far", "link set far up")
            far = stack.enter_context(serving("far", "192.0.2.2"))
        ip("address add 192.0.2.1/24 dev near", "link set near up")
        near = stack.enter_context(serving("host", "127.0.0.1"))
        start(k8s, pod("client"), pod("node", hostNetwork=True, dnsPolicy="ClusterFirstWithHostNet"))
        wanted = {
            url("192.0.2.2", far): {"far saw 192.0.2.1"},
            url("host.kubette.internal", near): {"host saw 127.0.0.1"},
            url("192.0.2.2", 1): {"refused"},
        }
        for client in ("client", "node"):
            expect(k8s, client, wanted)
