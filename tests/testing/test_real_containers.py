"""`Cluster(runtime="oci")` and `kubette run --runtime oci`."""

import os
import subprocess
import sys
import tempfile

import pytest

from kubette.testing import Cluster, Node
from tests.support.clusters import wait_until
from tests.support.containers import BUSYBOX, processes_under, require_real_containers
from tests.support.images import busybox_archive
from tests.support.plain_user import as_plain_user


def pod(name, script, **spec):
    container = {"name": "c", "image": BUSYBOX, "imagePullPolicy": "Never", "command": ["sh", "-c", script]}
    spec = {"terminationGracePeriodSeconds": 0, "containers": [container], **spec}
    return {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name}, "spec": spec}


@pytest.fixture
def archive(isolated, tmp_path):
    require_real_containers(tmp_path)
    return busybox_archive(tmp_path / "busybox.tar")


@pytest.fixture
def scratch(tmp_path, monkeypatch):
    """Where temporary files go."""
    (directory := tmp_path / "tmp").mkdir()
    directory.chmod(0o777)
    monkeypatch.setattr(tempfile, "tempdir", str(directory))
    monkeypatch.setenv("TMPDIR", str(directory))
    return directory


async def test_pods_really_run_and_leave_nothing(archive, scratch):
    nodes = [Node(), Node("small", memory="1Gi", labels={"size": "small"})]
    base = pod("base", "sleep 600", nodeSelector={"size": "small"})
    async with Cluster(runtime="oci", images=[archive], nodes=nodes, base=base) as cluster:
        capacities = [node["status"]["capacity"] for node in cluster.list("nodes")]
        assert (capacities[0]["cpu"], capacities[1]["memory"]) == (str(len(os.sched_getaffinity(0))), "1Gi")
        before = await cluster.aio.wait("pod/base", condition="Ready")
        assert before["spec"]["nodeName"] == "small"
        saved = cluster.snapshot()
        await cluster.aio.apply(pod("sum", "expr 6 '*' 7; exit 3", restartPolicy="Never"))
        cluster.wait("pod/sum", jsonpath=".status.containerStatuses[0].state.terminated.exitCode", value=3)
        assert cluster.logs("sum") == "42\n"
        for simulated in (cluster.add_node, lambda: cluster.script(exit_code=1), lambda: cluster.finish("base")):
            with pytest.raises(RuntimeError, match="is for simulated nodes"):
                simulated()

        cluster.restore(saved)
        assert [each["metadata"]["name"] for each in cluster.list("pods")] == ["base"]
        cluster.wait("pod/base", jsonpath=".status.containerStatuses[0].restartCount", value=1)
        assert cluster.kubectl("exec", "base", "--", "hostname") == "base\n"
        cluster.delete("pod/base", grace_period=600)
        assert cluster.get("pod/base")["metadata"]["deletionTimestamp"]
    assert not processes_under(scratch)
    assert not list(scratch.iterdir())


def test_it_fails_where_it_cannot_and_never_simulates(scratch, monkeypatch):
    for options, complaint in (
        ({"runtime": "auto"}, 'runtime is "simulated" or "oci"'),
        ({"runtime": "oci", "clock": "virtual"}, "run in real time"),
        ({"images": [__file__]}, 'needs runtime="oci"'),
        ({"runtime": "oci", "images": ["nginx:1"]}, "paths of image archives"),
        ({"runtime": "oci", "nodes": [Node(arch="arm64")]}, "a node is this machine"),
    ):
        with pytest.raises(ValueError, match=complaint):
            Cluster(**options)
    monkeypatch.setenv("PATH", str(scratch))
    with pytest.raises(RuntimeError, match="real containers cannot run here"), Cluster(runtime="oci"):
        pass
    command = [sys.executable, "-m", "kubette", "run", "--runtime=oci", "--", "/bin/true"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.returncode, done.stderr.partition(" here: ")[0]) == (1, "kubette: real containers cannot run")
    assert not list(scratch.iterdir())


def test_run_needs_no_root_and_its_containers_end_even_if_it_is_killed(archive, scratch, tmp_path):
    script = """
        kubectl wait pod/user --for=condition=Ready --timeout=60s >/dev/null
        kubectl exec user -- sh -c 'mkdir -m 700 /tmp/own; touch /tmp/own/file; id -u'
        kill -9 $PPID
    """
    (manifest := tmp_path / "pod.yaml").write_text(repr(pod("user", "sleep 600", securityContext={"runAsUser": 7})))
    flags = ["--runtime=oci", f"--image-archive={archive}", f"--filename={manifest}"]
    command = [*as_plain_user(tmp_path), sys.executable, "-m", "kubette", "run", *flags, "--", "sh", "-c", script]
    done = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert (done.stdout, done.returncode) == ("7\n", -9), done.stderr
    wait_until(lambda: not processes_under(scratch) and not list(scratch.glob("*/format")), "the nodes to go")
