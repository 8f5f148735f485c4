"""Without root, limits hold in a cgroup that is delegated as systemd does it. `make test-cgroup2` runs this."""

import os
import sys
from pathlib import Path

import pytest

from tests.support.clusters import kubette_up, wait_until
from tests.support.containers import BUSYBOX, require_real_containers
from tests.support.images import busybox_archive
from tests.support.plain_user import ID, as_plain_user

ROOT = Path("/sys/fs/cgroup")


@pytest.fixture
def delegated(tmp_path):
    """The words that run a command there."""
    require_real_containers(tmp_path)
    if Path("/proc/self/cgroup").read_text() != "0::/\n" or (ROOT / "cgroup.type").exists():
        pytest.skip("it needs the root of cgroup v2 for itself, as in tools/cgroup2-guest")
    user = as_plain_user(tmp_path)
    (ROOT / "cgroup.subtree_control").write_text("+cpu +memory +pids")
    (scope := ROOT / f"kubette-test-{os.getpid()}").mkdir()
    for name in ("", "cgroup.procs", "cgroup.threads", "cgroup.subtree_control"):
        os.chown(scope / name, ID, ID)
    yield ["sh", "-c", f'echo 0 > {scope}/cgroup.procs && exec "$@"', "sh", *user]
    (scope / "kubette.main").rmdir()
    scope.rmdir()


def test_limits_hold(isolated, tmp_path, delegated):
    script = "cat /sys/fs/cgroup/cpu.max; exec dd if=/dev/zero of=/dev/null bs=100M count=1"
    limits = {"cpu": "500m", "memory": "32Mi"}
    container = {"name": "c", "image": BUSYBOX, "imagePullPolicy": "Never", "command": ["sh", "-c", script]}
    spec = {"restartPolicy": "Never", "containers": [container | {"resources": {"limits": limits}}]}
    flags = ["--runtime=oci", f"--image-archive={busybox_archive(tmp_path / 'busybox.tar')}"]
    with kubette_up(tmp_path, *flags, program=[*delegated, sys.executable, "-m", "kubette"]) as cluster:
        kubectl = cluster.kubectl
        wait_until(lambda: kubectl.run("get", "serviceaccount/default").returncode == 0)
        kubectl("create", "-f-", stdin={"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "big"}, "spec": spec})
        kubectl.run("wait", "pod/big", "--for=jsonpath={.status.phase}=Failed", "--timeout=100s")
        described = kubectl("describe", "pod/big")
        assert "OOMKilled" in described and "LimitsNotEnforced" not in described, described
        assert kubectl("logs", "big") == "50000 100000\n"
    assert "limits" not in cluster.log.read_text()
