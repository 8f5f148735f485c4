"""Services whose ports come from several slices, or share a number."""

import pytest

from tests.e2e.real.network.parts import (
    SOCAT,
    answers,
    endpoint_slice,
    expect,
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
from tests.e2e.scenario import pod


@pytest.fixture(scope="module")
def wishes(tmp_path_factory):
    return Wishes(images=(socat_image(tmp_path_factory),))


def served_by_slices(k8s, **backends):
    """A Service without a selector, with a slice for each named port. Returns the URL of each."""
    ports = [{"name": name, "port": 80 + number} for number, name in enumerate(backends)]
    address = k8s.create(service("split", ports=ports))["spec"]["clusterIP"]
    for name, (host, port) in backends.items():
        part = endpoint_slice("split", port, {"addresses": [host], "conditions": {"ready": True}})
        part["metadata"]["name"] = part["ports"][0]["name"] = name
        k8s.create(part)
    return [url(address, each["port"]) for each in ports]


@pytest.mark.conformance("sig-network", "Slices written by hand lead a Service's ports to different ports of one pod")
def test_slices_name_two_ports_of_one_address(k8s):
    second = "mkdir /tmp/other; echo other > /tmp/other/index.html; exec httpd -f -p 9090 -h /tmp/other"
    host = start(k8s, web("both", container=web_container(then=second)), pod("client"))["both"]
    one, two = served_by_slices(k8s, one=(host, 8080), two=(host, 9090))
    expect(k8s, "client", {one: {"both"}, two: {"other"}}, times=4, patience=2)
    assert k8s.get("endpoints", "split") is None


@pytest.mark.conformance("sig-network", "Slices written by hand lead a Service's ports to different pods")
def test_slices_name_two_addresses(k8s):
    hosts = start(k8s, web("a"), web("b", container=web_container(9090)), pod("client"))
    one, two = served_by_slices(k8s, one=(hosts["a"], 8080), two=(hosts["b"], 9090))
    expect(k8s, "client", {one: {"a"}, two: {"b"}}, times=4, patience=2)
    assert k8s.get("endpoints", "split") is None


@pytest.mark.conformance("sig-network", "One port number serves TCP and UDP, and each can be withdrawn by itself")
def test_one_port_with_two_protocols(k8s):
    start(k8s, with_udp("a"), pod("client", container={"image": SOCAT}))
    tcp = {"name": "tcp", "port": 80, "targetPort": 8080, "protocol": "TCP"}
    udp = {"name": "udp", "port": 80, "targetPort": 5000, "protocol": "UDP"}
    address = k8s.create(service("twin", {"name": "a"}, [tcp, udp]))["spec"]["clusterIP"]

    def served():
        datagram = shell(k8s, "client", f"echo who | socat -t0.5 - UDP4:{address}:80 2>&-; true")
        return answers(k8s, "client", url(address), patience=1) == [{"a"}], datagram == "a\n"

    k8s.eventually(served, (True, True).__eq__)
    for ports in ([tcp], [udp]):
        k8s.patch("services", "twin", {"spec": {"ports": ports}})
        k8s.eventually(served, (tcp in ports, udp in ports).__eq__)
