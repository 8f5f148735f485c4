import json
import subprocess
from pathlib import Path

from tests.support.clusters import wait_until
from tests.support.programs import require
from tests.support.rest import Rest

CHART = Path(__file__).with_name("chart")


def test_a_chart_is_installed_upgraded_rolled_back_and_uninstalled(server, environment):
    rest = Rest(server.kubeconfig, "shop")

    def helm(*words, fails=False):
        command = [require("helm"), f"--kubeconfig={server.kubeconfig}", "--namespace=shop", *words]
        done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=120)
        assert bool(done.returncode) == fails, done.stderr
        return done.stderr if fails else done.stdout

    def state():
        ready = rest.get("deployments", "web")["status"]["readyReplicas"]
        return ready, rest.get("shelves", "web")["spec"]["label"], bool(rest.get("configmaps", "monitoring"))

    def migration():
        job = rest.get("jobs", "migrate")
        return job["metadata"]["labels"]["revision"], job["status"]["succeeded"]

    helm("install", "web", CHART, "--create-namespace", "--wait")
    assert (state(), migration()) == ((2, "hello", True), ("1", 1))
    helm("upgrade", "web", CHART, "--set=replicas=3,greeting=welcome,monitored=false", "--wait")
    assert (state(), migration()) == ((3, "welcome", False), ("2", 1))
    helm("rollback", "web", "1", "--wait")
    assert state() == (2, "hello", True)
    history = json.loads(helm("history", "web", "--output=json"))
    assert [each["status"] for each in history] == ["superseded", "superseded", "deployed"]
    assert "spec.label: Too long" in helm(
        "upgrade", "web", CHART, "--set=greeting=far-too-long", "--no-hooks", fails=True
    )

    helm("uninstall", "web", "--wait")
    assert not [each for kind in ("deployments", "services", "shelves", "secrets") for each in rest.list(kind)]
    wait_until(lambda: not rest.list("pods", "app=shop"), "the pods to go")
