"""Real containers on a server's own node and on two joined ones, each on a host of its own."""

import contextlib
import hashlib
import json
import pty
import random
import re
import signal
import ssl
import subprocess
import termios
import urllib.error
import urllib.request
from types import SimpleNamespace

import pytest

from tests.e2e.scenario import is_true
from tests.support.clusters import wait_until
from tests.support.containers import BUSYBOX, require_real_containers
from tests.support.hosts import lan
from tests.support.images import busybox_archive
from tests.support.joining import joining, server_on, token_command, url_of
from tests.support.programs import require
from tests.support.rest import Rest

NODES = ("node-0", "one", "two")
WEB = "hostname > /tmp/index.html; head -c 300000 /dev/zero > /tmp/big; echo up; exec httpd -f -p 8080 -h /tmp"


def pod(name, node, script, **container):
    container = {
        "name": "c",
        "image": BUSYBOX,
        "imagePullPolicy": "Never",
        "command": ["sh", "-c", script],
        **container,
    }
    spec = {"nodeName": node, "terminationGracePeriodSeconds": 0, "containers": [container]}
    return {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name, "labels": {"app": name}}, "spec": spec}


def network_of(host):
    script = "ip -o link | cut -d: -f2; ip route; ip -6 route; ip rule; nft list ruleset"
    return host.run(["sh", "-c", script], check=True).stdout


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    directory = tmp_path_factory.mktemp("machines")
    require_real_containers(directory)
    real = ["--runtime=oci", f"--image-archive={busybox_archive(directory / 'busybox.tar')}"]
    ranges = ["--pod-cidr=10.50.0.0/16,fd00:50::/56", "--service-cidr=10.60.0.0/16,fd00:60::/112"]
    with lan() as network, contextlib.ExitStack() as stack:
        hosts = {name: network.host(name, mtu=1400) for name in NODES}
        untouched = {name: network_of(host) for name, host in hosts.items()}
        server = stack.enter_context(server_on(hosts["node-0"], directory / "server", "--nodes=1", *real, *ranges))
        flags, token = [f"--server={url_of(hosts['node-0'])}", *real], token_command(server, "create")
        nodes = {
            name: stack.enter_context(joining(hosts[name], directory / name, f"--name={name}", *flags, token=token))
            for name in NODES[1:]
        }
        api = Rest(server.kubeconfig)
        for node in nodes.values():
            node.joined()
        for name in NODES:
            api.create(pod(f"web-{name}", name, WEB, readinessProbe={"tcpSocket": {"port": 8080}, "periodSeconds": 1}))
        wait_until(lambda: all(is_true(each, "Ready") for each in api.list("pods")), "the pods")
        yield SimpleNamespace(**locals(), kubectl=server.kubectl)


def shell(cluster, node, script):
    return cluster.kubectl("exec", f"web-{node}", "--", "timeout", "30", "sh", "-c", script)


def addresses_of(cluster, node):
    ips = [each["ip"] for each in cluster.api.get("pods", f"web-{node}")["status"]["podIPs"]]
    return [f"[{ip}]" if ":" in ip else ip for ip in ips]


def test_pods_reach_each_other_in_both_families_and_the_hosts_stay_as_they_were(cluster):
    cluster.kubectl("expose", "pod/web-two", "--port=80", "--target-port=8080")
    targets = [(name, address) for name in NODES for address in addresses_of(cluster, name)]
    assert len(targets) == 6
    for node in NODES:
        script = "; ".join(f"wget -qO- {ip}:8080; wget -qO- {ip}:8080/big | wc -c" for _, ip in targets)
        # The hosts' links cannot carry this whole, so each end has to learn what fits.
        script += "".join(f"; until ping -c3 -i0.1 -W1 -s1450 {ip.strip('[]')} >&2; do :; done" for _, ip in targets)
        script += "; until wget -qO- web-two.default.svc.cluster.local 2>&-; do sleep 0.1; done"
        expected = [word for name, _ in targets for word in (f"web-{name}", "300000")]
        assert shell(cluster, node, script).split() == [*expected, "web-two"]
    addresses = [each["address"] for node in cluster.api.list("nodes") for each in node["status"]["addresses"]]
    assert len(set(addresses)) == len(addresses)
    assert {name: network_of(host) for name, host in cluster.hosts.items()} == cluster.untouched


def test_logs_streams_and_proxies_reach_a_joined_node(cluster):
    kubectl = cluster.kubectl
    assert kubectl("logs", "web-one") == "up\n" and kubectl("logs", "web-one", "--tail=0") == ""
    assert "previous terminated container" in kubectl.run("logs", "web-one", "--previous").stderr
    text = random.Random(0).randbytes(2**20).hex()
    done = kubectl.run("exec", "-i", "web-one", "--", "sh", "-c", "md5sum; echo bad >&2; exit 3", stdin=text)
    assert (done.returncode, done.stdout[:32]) == (3, hashlib.md5(text.encode()).hexdigest())
    assert done.stderr.startswith("bad\n")
    cluster.api.create(pod("echo", "two", "read line; echo got $line", stdin=True, stdinOnce=True))
    wait_until(lambda: is_true(cluster.api.get("pods", "echo"), "Ready"), "the pod")
    assert "got this" in kubectl("attach", "-i", "echo", stdin="this\n")
    assert len(kubectl("get", "--raw=/api/v1/namespaces/default/pods/web-one:8080/proxy/big")) == 300000
    assert "[Errno 111]" in kubectl.run("get", "--raw=/api/v1/namespaces/default/pods/web-one:1/proxy/").stderr
    assert json.loads(kubectl("get", "--raw=/api/v1/nodes/two/proxy/stats/summary"))["node"]["nodeName"] == "two"
    assert "web-one" in kubectl("top", "pod", "web-one")
    command = [require("kubectl"), f"--kubeconfig={cluster.server.kubeconfig}"]
    with contextlib.ExitStack() as stack:
        keyboard, terminal = (stack.enter_context(open(each, "r+b", 0)) for each in pty.openpty())  # noqa: PTH123
        termios.tcsetwinsize(keyboard, (31, 97))
        script = 'until [ "$(stty size 2>&-)" = "31 97" ]; do sleep 0.1; done'
        exec_in_terminal = [*command, "exec", "-it", "web-one", "--", "sh", "-c", script]
        subprocess.run(exec_in_terminal, stdin=terminal, stdout=terminal, check=True, timeout=60)
    with subprocess.Popen(
        [*command, "port-forward", "web-two", ":8080"], stdout=subprocess.PIPE, text=True
    ) as forwarder:
        try:
            address = re.search(r"127\.0\.0\.1:\d+", forwarder.stdout.readline())[0]
            with direct().open(f"http://{address}/big", timeout=60) as page:
                assert page.read() == bytes(300000)
        finally:
            forwarder.terminate()


def direct():
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    tls.check_hostname, tls.verify_mode = False, ssl.CERT_NONE
    return urllib.request.build_opener(urllib.request.ProxyHandler({}), urllib.request.HTTPSHandler(context=tls))


def test_a_node_answers_only_those_whom_the_cluster_allows(cluster):
    def get(path, token=""):
        url = f"https://{cluster.hosts['one'].address}:10250{path}"
        try:
            with direct().open(urllib.request.Request(url, headers={"Authorization": f"Bearer {token}"})) as page:
                return page.read().decode()
        except urllib.error.HTTPError as error:
            with error:
                return error.code

    kubectl = cluster.kubectl
    kubectl("create", "serviceaccount", "scraper")
    token = kubectl("create", "token", "scraper").strip()
    assert [get("/metrics/resource", each) for each in ("", "wrong", token)] == [401, 401, 403]
    kubectl("create", "clusterrole", "scraper", "--verb=get", "--resource=nodes/metrics,nodes/proxy")
    kubectl("create", "clusterrolebinding", "scraper", "--clusterrole=scraper", "--serviceaccount=default:scraper")
    assert 'pod="web-one"' in get("/metrics/resource", token)
    assert get("/containerLogs/default/web-one/c", token) == "up\n"
    assert (get("/stats/summary", token), get("/kubette/v1/stream", token)) == (403, 403)
    for node in NODES:  # Where metrics-server asks, from a pod on another machine.
        status = cluster.api.get("nodes", node)["status"]
        address, port = status["addresses"][0]["address"], status["daemonEndpoints"]["kubeletEndpoint"]["Port"]
        assert shell(cluster, "two", f"nc {address} {port} </dev/null && echo open") == "open\n"


def test_without_a_server_pods_run_on_and_are_probed_and_restarted(cluster, tmp_path):
    """The container notes each start in a directory of the host, and fails its probe once `sick` is there."""
    api, starts = cluster.api, tmp_path / "starts"
    cluster.kubectl("create", "secret", "generic", "word", "--from-literal=WORD=kept")
    script = (
        f"rm -f /out/sick; echo $WORD $(wget -qO- {addresses_of(cluster, 'two')[0]}:8080) >> /out/starts; sleep 600"
    )
    probe = {"exec": {"command": ["test", "!", "-e", "/out/sick"]}, "periodSeconds": 1, "failureThreshold": 1}
    more = {"envFrom": [{"secretRef": {"name": "word"}}], "volumeMounts": [{"name": "out", "mountPath": "/out"}]}
    patient = pod("patient", "one", script, livenessProbe=probe, **more)
    patient["spec"]["volumes"] = [{"name": "out", "hostPath": {"path": str(tmp_path)}}]
    api.create(patient)
    wait_until(lambda: is_true(api.get("pods", "patient"), "Ready") and starts.exists(), "the first start")
    cluster.server.send_signal(signal.SIGSTOP)
    try:
        cluster.nodes["two"].kill()
        cluster.nodes["two"].wait()
        (tmp_path / "sick").touch()
        wait_until(lambda: starts.read_text() == "kept web-two\n" * 2, "a restart")
        again = cluster.stack.enter_context(joining(cluster.hosts["two"], cluster.directory / "two", *cluster.real))
        wait_until(lambda: "waiting for a server" in again.log.read_text(), "the node to wait")
    finally:
        cluster.server.send_signal(signal.SIGCONT)
    again.joined()
    wait_until(lambda: api.get("pods", "patient")["status"]["containerStatuses"][0]["restartCount"] == 1, "the news")
    fetch = f"until timeout 1 wget -qO- {addresses_of(cluster, 'two')[0]}:8080; do sleep 0.1; done"
    assert shell(cluster, "one", fetch) == "web-two\n"
    assert api.get("pods", "web-two")["status"]["containerStatuses"][0]["restartCount"] == 0
