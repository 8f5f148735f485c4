"""`kubette up` with real containers on several nodes, through kubectl."""

import os
import subprocess
import sys

from tests.support.clusters import kubette_up, wait_until
from tests.support.containers import BUSYBOX, cgroups_of, processes_under, require_real_containers
from tests.support.images import busybox_archive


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


def fetch_from(kubectl, name, node, address):
    kubectl("create", "-f-", stdin=pod(name, node, f"until wget -qO- {address} 2>&-; do sleep 0.1; done; sleep 600"))
    return wait_until(lambda: kubectl.run("logs", name).stdout, "the page")


def test_a_service_spans_nodes_and_its_pods_outlive_a_crash(isolated, tmp_path):
    require_real_containers(tmp_path)
    flags = ["--runtime=oci", "--nodes=2", f"--image-archive={busybox_archive(tmp_path / 'busybox.tar')}"]
    down = [sys.executable, "-m", "kubette", "down", f"--data-dir={tmp_path / 'data'}"]
    try:
        with kubette_up(tmp_path, *flags) as cluster:
            kubectl = cluster.kubectl
            first, second = wait_until(lambda: len(items := kubectl.json("get", "nodes")["items"]) == 2 and items)
            first, second = first["metadata"]["name"], second["metadata"]["name"]
            script = "echo page > /tmp/index.html; exec httpd -f -p 8080 -h /tmp"
            ports, probe = [{"name": "web", "containerPort": 8080}], {"httpGet": {"port": "web"}, "periodSeconds": 1}
            wait_until(lambda: kubectl.run("get", "serviceaccount/default").returncode == 0)
            kubectl("create", "-f-", stdin=pod("web", first, script, ports=ports, readinessProbe=probe))
            kubectl("expose", "pod/web", "--port=80", "--target-port=web")
            address = kubectl.json("get", "service/web")["spec"]["clusterIP"]
            assert fetch_from(kubectl, "before", second, address) == "page\n"
            before = kubectl.json("get", "pod/web")["status"]
            cluster.kill()
            cluster.wait()

        with kubette_up(tmp_path, *flags) as cluster:
            assert fetch_from(cluster.kubectl, "after", second, address) == "page\n"
            after = cluster.kubectl.json("get", "pod/web")["status"]
            assert after["podIP"] == before["podIP"]
            assert after["containerStatuses"][0]["containerID"] == before["containerStatuses"][0]["containerID"]
            cgroups = cgroups_of(tmp_path / "data/oci" / first)
            cluster.kill()
            cluster.wait()
        assert processes_under(tmp_path)
    finally:
        subprocess.run(down, check=True, capture_output=True)
    wait_until(lambda: not processes_under(tmp_path), "the nodes to end")
    assert not any(cgroup.exists() for cgroup in cgroups)


def test_without_the_programs_auto_simulates_and_oci_fails(tmp_path):
    require_real_containers(tmp_path)
    bare = {**os.environ, "PATH": str(tmp_path)}
    with kubette_up(tmp_path, "--runtime=auto", env=bare) as cluster:
        (notice,) = [line for line in cluster.log.read_text().splitlines() if "simulated" in line]
        assert "apt install" in notice and "conmon" in notice
    command = [sys.executable, "-m", "kubette", "up", "--port=0", "--runtime=oci", f"--data-dir={tmp_path / 'other'}"]
    refused = subprocess.run(command, env=bare, capture_output=True, text=True, timeout=60)
    assert refused.returncode == 1
    assert "cannot use --runtime oci" in refused.stderr


def test_folders_of_the_users_own_in_the_data_directory_stay(isolated, tmp_path):
    require_real_containers(tmp_path)
    (own := tmp_path / "data/volumes/postgres").mkdir(parents=True)
    (own / "table").write_text("rows")
    with kubette_up(tmp_path, "--runtime=oci"):
        pass
    subprocess.run(
        [sys.executable, "-m", "kubette", "reset", f"--data-dir={tmp_path / 'data'}", "--delete-data"], check=True
    )
    assert [path.name for path in own.iterdir()] == ["table"]
