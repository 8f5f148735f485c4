"""A pod whose containers share their processes has one more, which must outlive a crash and be replaced if it dies."""

import os
import signal
import subprocess
import sys

from tests.e2e.scenario import IMAGE, is_true, pod
from tests.support.clusters import kubette_up, wait_until
from tests.support.containers import cgroups_of, processes_in, require_real_containers
from tests.support.images import busybox_archive
from tests.support.rest import Rest


def test_its_first_process_is_adopted_and_replaced(isolated, tmp_path):
    require_real_containers(tmp_path)
    flags = ["--runtime=oci", f"--image-archive={busybox_archive(tmp_path / 'busybox.tar', IMAGE)}"]

    def first_processes():
        return processes_in([path for root in cgroups_of(tmp_path / "data/oci/node-0") for path in root.rglob("pause")])

    def restarts(api):
        found = api.get("pods", "shared")
        return found["status"]["containerStatuses"][0]["restartCount"] if is_true(found, "Ready") else None

    try:
        with kubette_up(tmp_path, *flags) as cluster:
            api = Rest(cluster.kubeconfig)
            wait_until(lambda: api.get("serviceaccounts", "default"))
            api.create(pod("shared", shareProcessNamespace=True))
            wait_until(lambda: restarts(api) == 0, "the pod")
            [first] = first_processes()
            cluster.kill()
            cluster.wait()
        with kubette_up(tmp_path, *flags) as cluster:
            api = Rest(cluster.kubeconfig)
            assert cluster.kubectl("exec", "shared", "--", "cat", "/proc/1/comm") == "sleep\n"
            assert first_processes() == {first}
            os.kill(first, signal.SIGKILL)
            wait_until(lambda: restarts(api), "the container to run again")
            assert len(first_processes() - {first}) == 1
    finally:
        down = [sys.executable, "-m", "kubette", "down", f"--data-dir={tmp_path / 'data'}"]
        subprocess.run(down, check=True, capture_output=True)
