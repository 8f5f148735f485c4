"""A Windows node, as far as Wine can show it. No container runs: the CRI server is a stand-in."""

import json
import os
import re

import pytest

from kubette.node.windows.processors import cpus_in
from tests.support.clusters import kubette_up, wait_until
from tests.support.isolation import private_network
from tests.support.joining import token_command
from tests.support.programs import ROOT, unavailable
from tests.support.wine import own_wine
from tests.windows.stand_in import NANOCORES, WORKING_SET, affinity_asked, read_journal

PIPE = "npipe://./pipe/kubette-test"
STATIC = {
    "apiVersion": "kubelet.config.k8s.io/v1beta1",
    "kind": "KubeletConfiguration",
    "cpuManagerPolicy": "static",
    "reservedSystemCPUs": "0",
}


@pytest.fixture(scope="module")
def wine(tmp_path_factory):
    if len(os.sched_getaffinity(0)) < 2:
        unavailable("an exclusive CPU needs a machine of two or more")
    with private_network(), own_wine(tmp_path_factory.mktemp("wine")) as started:
        yield started


def pod(name, container, **spec):
    containers = [{"name": "main", "image": "registry.example/nanoserver:ltsc2022", **container}]
    spec = {
        "os": {"name": "windows"},
        "nodeSelector": {"kubernetes.io/os": "windows"},
        "containers": containers,
        **spec,
    }
    return {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name}, "spec": spec}


def test_a_windows_agent_joins_a_linux_server_and_its_affinity_shrinks_and_grows(wine, tmp_path):
    journal = tmp_path / "journal"
    wine.start("stand-in", "-m", "tests.windows.stand_in", PIPE, f"Z:{journal}")
    wine.here("kubelet.json").write_text(json.dumps(STATIC))
    flags = ("--nodes=0", "--port=6443", "--feature-gates=WindowsCPUAndMemoryAffinity=true")
    with kubette_up(tmp_path / "server", *flags) as server:
        kubectl, token = server.kubectl, token_command(server, "create")
        wait_until(journal.exists, "the CRI server")
        flags = ("--runtime=cri", f"--cri-endpoint={PIPE}", r"--kubelet-config=C:\kubelet.json", r"--data-dir=C:\node")
        agent = wine.start(
            "agent", "-m", "kubette", "join", "--server=127.0.0.1", "--name=win", *flags, KUBETTE_TOKEN=token
        )
        wait_until(lambda: "has joined" in agent.log.read_text() or agent.poll() is not None, "the node to join", 120)
        assert agent.poll() is None, agent.log.read_text()

        node = kubectl.json("get", "node/win")
        labels, count = node["metadata"]["labels"], int(node["status"]["capacity"]["cpu"])
        assert labels["kubernetes.io/os"] == node["status"]["nodeInfo"]["operatingSystem"] == "windows"
        assert re.fullmatch(r"10\.0\.\d+", labels["node.kubernetes.io/windows-build"])

        def run(manifest):
            name = f"pod/{manifest['metadata']['name']}"
            kubectl("create", "--filename=-", stdin=manifest)
            waited = kubectl.run("wait", name, "--for=condition=Ready", "--timeout=60s")
            assert waited.returncode == 0, kubectl("describe", name) + agent.log.read_text()
            return kubectl.json("get", name)["status"]["containerStatuses"][0]["containerID"].removeprefix(
                "stand-in://"
            )

        def cpus(container):
            return cpus_in(affinity_asked(journal, container))

        kubectl("create", "configmap", "settings", "--from-literal=app.ini=blue")
        container = {
            "resources": {"requests": {"cpu": "0"}, "limits": {"cpu": "500m", "memory": "128Mi"}},
            "volumeMounts": [{"name": "settings", "mountPath": "/settings"}, {"name": "work", "mountPath": "D:"}],
        }
        volumes = [{"name": "settings", "configMap": {"name": "settings"}}, {"name": "work", "emptyDir": {}}]
        context = {"windowsOptions": {"runAsUserName": r"NT AUTHORITY\NETWORK SERVICE"}}
        shared = run(pod("burstable", container, volumes=volumes, securityContext=context))
        config = read_journal(journal, "CreateContainer")[0]["config"]
        resources, mounts = config["windows"]["resources"], {each["container_path"]: each for each in config["mounts"]}
        assert (resources["cpu_maximum"], resources["memory_limit_in_bytes"]) == (5000 // count, 128 << 20)
        assert config["windows"]["security_context"]["run_as_username"] == r"NT AUTHORITY\NETWORK SERVICE"
        account, hosts = r"C:\var\run\secrets\kubernetes.io\serviceaccount", r"C:\Windows\System32\drivers\etc\hosts"
        assert set(mounts) == {r"C:\settings", "D:\\", r"C:\dev\termination-log", account, hosts}
        assert "192.0.2.2\tburstable" in wine.here(mounts[hosts]["host_path"]).read_text()
        setting = wine.here(mounts[r"C:\settings"]["host_path"]) / "app.ini"
        assert setting.read_text() == "blue"
        kubectl("patch", "configmap/settings", "--patch", '{"data": {"app.ini": "green"}}')
        assert kubectl("logs", "burstable") == "started\n"

        whole = cpus(shared)
        assert len(whole) == count
        own = cpus(run(pod("guaranteed", {"resources": {"limits": {"cpu": "1", "memory": "64Mi"}}})))
        assert len(own) == 1 and own <= whole - {0}
        wait_until(lambda: cpus(shared) == whole - own, "the affinity to shrink")
        kubectl("delete", "pod/guaranteed")
        wait_until(lambda: cpus(shared) == whole, "the affinity to grow")
        last = read_journal(journal, "UpdateContainerResources")[-1]["windows"]
        assert last == resources

        summary = json.loads(kubectl("get", "--raw=/api/v1/nodes/win/proxy/stats/summary"))
        (used,) = summary["pods"][0]["containers"]
        assert used["cpu"]["usageNanoCores"] == pytest.approx(NANOCORES, rel=0.01)
        assert used["memory"]["workingSetBytes"] == WORKING_SET
        assert summary["node"]["cpu"]["usageNanoCores"] >= 0 < summary["node"]["cpu"]["usageCoreNanoSeconds"]
        wait_until(lambda: setting.read_text() == "green", "the ConfigMap's change")

        assert wine.run("-m", "kubette", "down", r"--data-dir=C:\node")[0] == 0
        assert (agent.wait(60), "Traceback" in agent.log.read_text()) == (0, False), agent.log.read_text()
        made, stopped = (read_journal(journal, call) for call in ("RunPodSandbox", "StopPodSandbox"))
        assert {each["pod_sandbox_id"] for each in made} == {each["pod_sandbox_id"] for each in stopped}


def test_the_windows_node_suite_as_far_as_wine_can_run_it(wine):
    suite = f"Z:{ROOT / 'tests/windows'}"
    flags = (f"--confcutdir={suite}", "-p", "no:cacheprovider", "--quiet")
    code, output = wine.run("-m", "pytest", suite, *flags, WINDOWS_CRI="stand-in")
    assert code == 0, output
    assert re.search(r"\d+ passed, 1 skipped", output), output
