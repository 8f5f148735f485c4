"""The network of real nodes through crashes and partitions, without root, and as the host sees it."""

import asyncio
import contextlib
import subprocess
import sys

import pytest

from kubette.base.clock import RealClock
from tests.e2e.real.network.parts import (
    UNTIL_STOPPED,
    expect,
    from_host,
    service,
    serving,
    shell,
    socat_image,
    start,
    url,
    web,
    with_udp,
)
from tests.e2e.scenario import IMAGE, Scenario, pod
from tests.support.clusters import kubette_up, local_cluster, wait_until
from tests.support.containers import processes_under, require_real_containers
from tests.support.images import busybox_archive
from tests.support.isolation import private_network
from tests.support.plain_user import as_plain_user
from tests.support.programs import require
from tests.support.rest import Rest

WEB = {"app": "web"}
AT_ONCE = {"terminationGracePeriodSeconds": 0}


@pytest.fixture
def archive(tmp_path):
    require_real_containers(tmp_path)
    with private_network():
        yield busybox_archive(tmp_path / "busybox.tar", IMAGE)


def client_of(cluster):
    k8s = Scenario(Rest(cluster.kubeconfig), "default", contextlib.ExitStack())
    k8s.wait("serviceaccounts", "default")
    return k8s


def host_network():
    commands = ["nft list ruleset", "ip link", "ip address", "ip rule", "ip -6 rule", "ip route show table all"]
    seen = [subprocess.check_output([require(program), *words]) for program, *words in map(str.split, commands)]
    return [*seen, subprocess.check_output("grep -r . /proc/sys/net/ipv4/conf", shell=True)]


def test_a_restart_leaves_no_gap_and_the_host_is_never_touched(archive, tmp_path):
    subprocess.run([require("nft"), "add table inet own; add chain inet own rules"], check=True)
    before, flags = host_network(), ["--runtime=oci", "--nodes=2", f"--image-archive={archive}"]
    try:
        with kubette_up(tmp_path, *flags) as cluster, serving("host", "127.0.0.1") as port:
            k8s = client_of(cluster)
            start(k8s, *(web(name, nodeName="node-1", **AT_ONCE) for name in "abcd"))
            plain = url(k8s.create(service("plain", WEB))["spec"]["clusterIP"])
            spec = k8s.create(service("sticky", WEB, type="LoadBalancer", sessionAffinity="ClientIP"))["spec"]
            expect(k8s, "a", {plain: set("abcd")}, times=25)
            fetch = f"wget -qO /dev/null {plain} 2>&1; wget -qO- {url(spec['clusterIP'])} 2>&1; usleep 5000"
            load = f"until [ -e /tmp/stop ]; do {fetch}; done; echo end; {UNTIL_STOPPED}"
            start(k8s, pod("load", nodeName="node-0", container={"command": ["sh", "-c", load]}, **AT_ONCE))
            (chosen,) = k8s.eventually(lambda: set(k8s.kubectl("logs", "load").splitlines()))
            expect(k8s, "a", {url("host.kubette.internal", port): {"host saw 127.0.0.1"}})
            assert from_host("127.0.0.1", 80) in set("abcd")
            assert host_network() == before
            cluster.kill()
            cluster.wait()

        with kubette_up(tmp_path, *flags) as cluster, serving("host", "127.0.0.1") as port:
            k8s = client_of(cluster)
            later = url(k8s.create(service("later", {"name": "b"}))["spec"]["clusterIP"])
            expect(k8s, "load", {later: {"b"}, url("host.kubette.internal", port): {"host saw 127.0.0.1"}})
            assert from_host("127.0.0.1", 80) in set("abcd")
            shell(k8s, "load", "touch /tmp/stop")
            lines = k8s.eventually(lambda: set(k8s.kubectl("logs", "load").splitlines()), lambda seen: "end" in seen)
            assert lines == {chosen, "end"}
    finally:
        subprocess.run([sys.executable, "-m", "kubette", "down", f"--data-dir={tmp_path / 'data'}"], check=False)
    wait_until(lambda: not processes_under(tmp_path), "the nodes to end")
    assert host_network() == before


async def test_a_partition_stops_packets_and_news(archive, tmp_path):
    settings = {"runtime": "oci", "nodes": 2, "data_dir": tmp_path / "data", "image_archives": (archive,)}
    async with local_cluster(tmp_path, RealClock(), **settings) as cluster:
        k8s, nodes = await asyncio.to_thread(client_of, cluster), cluster.running.nodes
        placed = [web(name, nodeName=node, **AT_ONCE) for name, node in (("near", "node-0"), ("far", "node-1"))]
        pods = await asyncio.to_thread(start, k8s, *placed)
        far = url(pods["far"], 8080)
        await asyncio.to_thread(expect, k8s, "near", {far: {"far"}})

        nodes.partition("node-1")
        late = (await asyncio.to_thread(k8s.create, service("late", {"name": "near"})))["spec"]["clusterIP"]
        await asyncio.to_thread(expect, k8s, "near", {far: {"silence"}, url(late): {"near"}}, patience=1)
        cut_off = nodes.agent("node-1").host.runtime
        (await cut_off.connect(pods["far"], 8080)).close()
        with pytest.raises(ConnectionRefusedError):
            await cut_off.connect(late, 80)
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(cut_off.connect(pods["near"], 8080), 0.3)

        nodes.heal("node-1")
        await asyncio.to_thread(expect, k8s, "far", {url(late): {"near"}})


def test_without_root_there_is_egress_and_room_for_many_services(archive, tmp_path):
    program = [*as_plain_user(tmp_path), sys.executable, "-m", "kubette"]
    flags = ["--runtime=oci", f"--image-archive={archive}"]
    with kubette_up(tmp_path, *flags, program=program) as cluster, serving("host", "127.0.0.1") as port:
        k8s = client_of(cluster)
        ports = [{"name": f"p{n}", "port": n, "targetPort": 8080, "protocol": "UDP"} for n in range(1000, 1090)]
        ports.append({"name": "web", "port": 80, "targetPort": 8080})
        outer = [f"203.0.113.{number}" for number in range(1, 20)]
        spec = k8s.create(service("web", WEB, ports, externalIPs=outer))["spec"]
        node_port = k8s.create(service("few", WEB, type="NodePort"))["spec"]["ports"][0]["nodePort"]
        start(k8s, web("a", **AT_ONCE))
        wanted = {url(address): {"a"} for address in (spec["clusterIP"], outer[-1])}
        expect(k8s, "a", wanted | {url("host.kubette.internal", port): {"host saw 127.0.0.1"}})
        assert from_host("127.0.0.1", node_port) == "a"


def test_ipv6_alone_and_without_the_egress_program(archive, tmp_path, tmp_path_factory):
    hide = f'mount --bind /dev/null {require("slirp4netns")}; exec "$@"'
    program = ["unshare", "--mount", "sh", "-c", hide, "sh", sys.executable, "-m", "kubette"]
    flags = ["--runtime=oci", f"--image-archive={socat_image(tmp_path_factory)}"]
    flags += ["--service-cidr=fd00:96::/108", "--pod-cidr=fd00:244::/56"]
    with kubette_up(tmp_path, *flags, program=program) as cluster:
        k8s = client_of(cluster)
        assert start(k8s, with_udp("a", **AT_ONCE))["a"] == "fd00:244::2"
        expect(k8s, "a", {url(k8s.create(service("web", WEB))["spec"]["clusterIP"]): {"a"}})
        assert "install slirp4netns" in cluster.log.read_text()
        trust = "commonname=localhost,cafile=/var/run/secrets/kubernetes.io/serviceaccount/ca.crt"
        asking = "printf 'GET /version HTTP/1.0\\r\\n\\r\\n' | socat -,ignoreeof OPENSSL:[$KUBERNETES_SERVICE_HOST]:443"
        assert "gitVersion" in shell(k8s, "a", f"{asking},{trust}")
