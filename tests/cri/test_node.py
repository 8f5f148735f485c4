"""A CRI node's network, its crashes and its end, and a few of the scenarios that E2E_TARGET=containerd runs."""

import contextlib
import subprocess
import sys
import urllib.request

import pytest

from tests.e2e.real.network.parts import SOCAT, socat_image
from tests.e2e.real.node import test_streams, test_volumes
from tests.e2e.real.node.pods import STAY, event, log, mounts, pod_of, service, sh, shell, statuses
from tests.e2e.scenario import Scenario
from tests.support.clusters import kubette_up
from tests.support.containerd import ADDRESS
from tests.support.joining import joining, token_command
from tests.support.rest import Rest

SERVE = f"mkdir /www; echo served > /www/index.html; httpd -p 8080 -h /www; echo began; {STAY}"


@contextlib.contextmanager
def scenario_on(cluster):
    with contextlib.ExitStack() as clean_up:
        k8s = Scenario(Rest(cluster.kubeconfig), "default", clean_up)
        k8s.wait("serviceaccounts", "default")
        yield k8s


def fetched(address, port):
    with contextlib.suppress(OSError):
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        return opener.open(f"http://{address}:{port}", timeout=5).read()


def tables(machine):
    return [line for line in machine.run("nft", "list", "tables").splitlines() if "kubette" in line]


def assert_nothing_is_left(machine, directory):
    assert (machine.ctr("tasks", "list", "--quiet"), tables(machine)) == ("", [])
    points = machine.run("cat", "/proc/self/mounts")
    assert str(directory) not in points
    assert "/dev/shm/kubette" not in points
    assert "/pod" not in machine.run("find", "/sys/fs/cgroup", "-type", "d")


def test_services_work_and_pods_outlive_a_crash(machine, tmp_path, tmp_path_factory):
    machine.ctr("images", "import", socat_image(tmp_path_factory))
    used = [*mounts("memory"), {"name": "memory", "mountPath": "/part", "subPath": "part"}]
    web = shell("main", SERVE, image=SOCAT, ports=[{"containerPort": 8080, "hostPort": 8081}], volumeMounts=used)
    volumes = [{"name": "memory", "emptyDir": {"medium": "Memory"}}]
    with machine.kubette_up(tmp_path, "--cri-services") as cluster, scenario_on(cluster) as k8s:
        k8s.create(pod_of("web", web, volumes=volumes, metadata={"labels": {"app": "web"}}))
        port = {"port": 8088, "targetPort": 8080, "nodePort": 30080}
        k8s.create(service("site", port, selector={"app": "web"}, type="LoadBalancer"))
        before = k8s.wait_ready("web")["status"]
        assert (before["hostIP"], before["podIP"][:9]) == (ADDRESS, "10.244.0.")
        for place in ((ADDRESS, 8081), (ADDRESS, 30080), ("127.0.0.1", 30080), ("127.0.0.1", 8088)):
            k8s.eventually(lambda place=place: fetched(*place) == b"served\n")
        assert sh(k8s, "web", "echo kept > /part/file; timeout 20 wget -qO- site:8088") == "served\n"
        # The API server listens on loopback only.
        asking = "printf 'GET /version HTTP/1.0\\r\\n\\r\\n' | socat -,ignoreeof OPENSSL:kubernetes.default:443"
        assert "gitVersion" in sh(k8s, "web", f"{asking},cafile=/var/run/secrets/kubernetes.io/serviceaccount/ca.crt")
        cluster.kill()
    with machine.kubette_up(tmp_path, "--cri-services") as cluster, scenario_on(cluster) as k8s:
        k8s.eventually(lambda: cluster.kubectl.run("exec", "web", "--", "cat", "/memory/part/file").stdout == "kept\n")
        after = k8s.get("pods", "web")["status"]
        assert (after["podIP"], after["containerStatuses"]) == (before["podIP"], before["containerStatuses"])
        assert log(k8s, "web") == "began\n"
        cluster.kill()
    assert "Stopped" in machine.run(sys.executable, "-m", "kubette", "down", f"--data-dir={tmp_path / 'data'}")
    assert_nothing_is_left(machine, tmp_path)
    machine.run(sys.executable, "-m", "kubette", "reset", f"--data-dir={tmp_path / 'data'}")
    assert not [*tmp_path.glob("data/cri"), *tmp_path.glob("data/volumes/*")]


def test_a_node_joins_and_leaves_the_firewall_alone(machine, tmp_path):
    with kubette_up(tmp_path / "server", f"--bind={ADDRESS}", "--nodes=0") as server, scenario_on(server) as k8s:
        flags = (
            "--runtime=cri",
            f"--cri-endpoint={machine.socket}",
            "--name=worker",
            f"--server=https://{k8s.address}",
        )
        with joining(machine, tmp_path / "node", *flags, token=token_command(server, "create")) as node:
            node.joined()
            k8s.create(pod_of("app", shell("main")))
            assert statuses(k8s.wait_ready("app"))["main"]["containerID"].startswith("containerd://")
            assert k8s.get("nodes", "worker")["status"]["nodeInfo"]["containerRuntimeVersion"].startswith("containerd:")
            assert (sh(k8s, "app", "hostname"), tables(machine)) == ("app\n", [])
            assert "--cri-services" in node.log.read_text()
    assert_nothing_is_left(machine, tmp_path)


class TestScenarios:
    @pytest.fixture(scope="class")
    @classmethod
    def target(cls, machine):
        with machine.kubette_up(machine.directory / "k") as cluster:
            yield Rest(cluster.kubeconfig)

    def test_streams(self, k8s, tmp_path):
        test_streams.test_exec_attach_copy_and_port_forward(k8s, "websocket", tmp_path)

    def test_sub_paths(self, k8s, tmp_path):
        test_volumes.test_a_sub_path_cannot_leave_its_volume_and_a_host_path_must_be_of_its_type(k8s, tmp_path)

    def test_what_containerd_would_pass_over_is_refused(self, k8s):
        if k8s.get("nodes", "node-0")["status"].get("runtimeHandlers"):
            pytest.skip("this containerd has the features")
        k8s.create(pod_of("strict", shell("main"), securityContext={"supplementalGroupsPolicy": "Strict"}))
        k8s.create(pod_of("users", shell("main"), hostUsers=False))
        event(k8s, "strict", "Failed", "cannot enforce supplementalGroupsPolicy: Strict")
        event(k8s, "users", "FailedCreatePodSandBox", "cannot enforce hostUsers: false")


@pytest.mark.parametrize(
    ("flags", "advice"),
    [
        ("--runtime=cri", "needs --cri-endpoint"),
        ("--cri-endpoint=absent", "need --runtime cri"),
        ("--runtime=cri --cri-endpoint=http://x", "is not a socket"),
        ("--runtime=cri --cri-endpoint=unix://HERE/absent", "Is the runtime running"),
        ("--runtime=cri --cri-endpoint=unix://HERE/absent --nodes=2", "kubette join"),
        ("--runtime=cri --cri-endpoint=unix://HERE/absent --image-archive=a.tar", "images import FILE"),
    ],
)
def test_flags_that_cannot_work_are_refused_with_advice(tmp_path, flags, advice):
    words = [word.replace("HERE", str(tmp_path)) for word in flags.split()]
    command = [sys.executable, "-m", "kubette", "up", "--port=0", f"--data-dir={tmp_path}", *words]
    done = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert (done.returncode, advice in done.stderr, "Traceback" in done.stderr) == (1, True, False), done.stderr
