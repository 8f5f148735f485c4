"""What `kubette up` keeps of exclusive CPUs across a crash, and when it refuses to start."""

import json
import os
import subprocess
import sys

import pytest

from tests.support.clusters import kubette_up, wait_until
from tests.support.containers import BUSYBOX, require_real_containers
from tests.support.cpus import allowed_list, listed
from tests.support.images import busybox_archive

CPUS = os.sched_getaffinity(0)
STATIC = {
    "cpuManagerPolicy": "static",
    "reservedSystemCPUs": str(min(CPUS)),
    "memoryManagerPolicy": "Static",
    "reservedMemory": [{"numaNode": 0, "limits": {"memory": "100Mi"}}],
}
STRICT = STATIC | {"cpuManagerPolicyOptions": {"strict-cpu-reservation": "true"}}

pytestmark = pytest.mark.skipif(len(CPUS) < 2, reason="one CPU is reserved, and one is given out")


def configured(directory, fields):
    head = {"apiVersion": "kubelet.config.k8s.io/v1beta1", "kind": "KubeletConfiguration"}
    (path := directory / "kubelet.json").write_text(json.dumps(head | fields))
    return ["--runtime=oci", f"--kubelet-config={path}"]


def kubette(directory, *words):
    command = [sys.executable, "-m", "kubette", *words, f"--data-dir={directory / 'data'}"]
    return subprocess.run(command, capture_output=True, text=True, timeout=120)


def refusal(directory, fields, *flags):
    done = kubette(directory, "up", "--port=0", *configured(directory, fields), *flags)
    assert done.returncode == 1 and "Traceback" not in done.stderr, done.stderr
    return done.stderr


def start(kubectl, name, resources):
    container = {"name": "c", "image": BUSYBOX, "command": ["sleep", "600"], "resources": resources}
    spec = {"terminationGracePeriodSeconds": 0, "containers": [container | {"imagePullPolicy": "Never"}]}
    wait_until(lambda: kubectl.run("get", "serviceaccount/default").returncode == 0)
    kubectl("create", "-f-", stdin={"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name}, "spec": spec})


def cpus(kubectl, name):
    return listed(wait_until(lambda: kubectl.run("exec", name, "--", *allowed_list().split()).stdout, name))


def test_assignments_outlive_a_crash_and_a_checkpoint_that_does_not_fit_is_refused(isolated, tmp_path):
    require_real_containers(tmp_path)
    image = f"--image-archive={busybox_archive(tmp_path / 'busybox.tar')}"
    of_cpus, of_memory = (tmp_path / f"data/volumes/node-0/{each}_manager_state" for each in ("cpu", "memory"))
    try:
        with kubette_up(tmp_path, image, *configured(tmp_path, STATIC)) as cluster:
            start(cluster.kubectl, "guaranteed", {"limits": {"cpu": "1", "memory": "32Mi"}})
            own = cpus(cluster.kubectl, "guaranteed")
            kept = of_cpus.read_bytes(), of_memory.read_bytes()
            cluster.kill()
            cluster.wait()

        with kubette_up(tmp_path, *configured(tmp_path, STATIC)) as cluster:
            kubectl = cluster.kubectl
            start(kubectl, "shared", {})
            assert (cpus(kubectl, "guaranteed"), cpus(kubectl, "shared")) == (own, CPUS - own)
            assert kubectl.json("get", "pod/guaranteed")["status"]["containerStatuses"][0]["restartCount"] == 0
            assert (of_cpus.read_bytes(), of_memory.read_bytes()) == kept
            kubectl("delete", "pod/guaranteed")
            wait_until(lambda: cpus(kubectl, "shared") == CPUS, "the pool to grow")

        said = refusal(tmp_path, STRICT)
        assert "strict-cpu-reservation" in said and f"Remove {of_cpus} " in said
        assert f"Remove {of_memory} " in refusal(tmp_path, STATIC | {"memoryManagerPolicy": "None"})
        of_cpus.unlink()
        with kubette_up(tmp_path, *configured(tmp_path, STRICT)) as cluster:
            assert cpus(cluster.kubectl, "shared") == CPUS - {min(CPUS)}
    finally:
        kubette(tmp_path, "down")


def test_real_nodes_cannot_share_a_machine_whose_cpus_they_give_out(isolated, tmp_path):
    require_real_containers(tmp_path)
    assert "run one node on each machine" in refusal(tmp_path, STATIC, "--nodes=2")
