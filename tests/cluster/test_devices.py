"""Devices on real nodes, across a crash of kubette."""

import json
import subprocess
import sys

from tests.support.clusters import kubette_up, wait_until
from tests.support.containers import BUSYBOX, require_real_containers
from tests.support.device_plugin import plugin_pod
from tests.support.images import busybox_archive

WIDGET = "example.com/widget"


def run(kubectl, name):
    """Returns what a new pod that asks for two widgets sees of them."""
    script = "echo $WIDGETS $CONTROL /dev/cdi-*; trap 'exit 0' TERM; sleep 1000 & wait"
    container = {"name": "c", "image": BUSYBOX, "imagePullPolicy": "Never", "command": ["sh", "-c", script]}
    spec = {"containers": [container | {"resources": {"limits": {WIDGET: "2"}}}]}
    kubectl("create", "-f-", stdin={"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name}, "spec": spec})
    return wait_until(lambda: kubectl.run("logs", name).stdout).split()


def health(kubectl):
    (widgets,) = kubectl.json("get", "pod/before")["status"]["containerStatuses"][0]["allocatedResourcesStatus"]
    return {each["resourceID"]: each["health"] for each in widgets["resources"]}


def test_assignments_outlive_a_crash_and_stay_on_their_node(isolated, tmp_path):
    require_real_containers(tmp_path)
    devices = [
        {"name": f"w{n}", "containerEdits": {"deviceNodes": [{"path": f"/dev/cdi-{n}", "hostPath": "/dev/zero"}]}}
        for n in range(4)
    ]
    devices.append({"name": "control", "containerEdits": {"env": ["CONTROL=on"]}})
    (cdi := tmp_path / "cdi").mkdir()
    (cdi / "widgets.json").write_text(json.dumps({"cdiVersion": "0.6.0", "kind": WIDGET, "devices": devices}))
    flags = ["--runtime=oci", "--nodes=2", f"--cdi-spec-dir={cdi}", "--feature-gates=ResourceHealthStatus=true"]
    flags.append(f"--image-archive={busybox_archive(tmp_path / 'busybox.tar')}")
    home = tmp_path / ("too-long-for-a-socket-" * 5)
    plugin = plugin_pod(BUSYBOX, WIDGET, WIDGET)
    plugin["spec"]["nodeName"], plugin["spec"]["containers"][0]["imagePullPolicy"] = "node-1", "Never"
    try:
        with kubette_up(home, *flags) as cluster:
            wait_until(lambda: cluster.kubectl.run("create", "-f-", stdin=plugin).returncode == 0)
            assert run(cluster.kubectl, "before") == ["w2,w3", "on", "/dev/cdi-2", "/dev/cdi-3"]
            assert WIDGET not in cluster.kubectl.json("get", "node/node-0")["status"]["capacity"]
            cluster.kill()
            cluster.wait()

        with kubette_up(home, *flags) as cluster:
            kubectl = cluster.kubectl
            assert run(kubectl, "after")[0] == "w0,w1"
            kubectl("exec", "plugin", "--", "touch", "/control/w2")
            wait_until(lambda: health(kubectl) == {"w2": "Unhealthy", "w3": "Healthy"})
            assert kubectl.json("get", "pod/before")["status"]["containerStatuses"][0]["restartCount"] == 0
            assert kubectl("logs", "plugin").count("Allocate") == 2
    finally:
        down = [sys.executable, "-m", "kubette", "down", f"--data-dir={home / 'data'}"]
        subprocess.run(down, capture_output=True)
