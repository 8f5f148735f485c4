"""What `kill -9` of kubette leaves: the next `up` takes it over, and `kubette reset` removes it."""

import os
import signal
import subprocess
import sys

import pytest

from tests.support.clusters import kubette_up, wait_until
from tests.support.containers import BUSYBOX, cgroups_of, processes_under, require_real_containers
from tests.support.images import busybox_archive
from tests.support.plain_user import ID, as_plain_user
from tests.support.storage import claim

KUBETTE = [sys.executable, "-m", "kubette"]


def pod(name, script, restart, **sources):
    mounts = [{"name": volume, "mountPath": f"/{volume}"} for volume in sources]
    container = {"name": "c", "image": BUSYBOX, "imagePullPolicy": "Never", "command": ["sh", "-c", script]}
    spec = {
        "restartPolicy": restart,
        "securityContext": {"runAsUser": 999},
        "containers": [container | {"volumeMounts": mounts}],
        "volumes": [{"name": volume, **source} for volume, source in sources.items()],
    }
    return {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name}, "spec": spec}


def container_of(kubectl, name):
    return kubectl.json("get", "pod", name)["status"]["containerStatuses"][0]


def reset(data, *flags, program=KUBETTE):
    return subprocess.run([*program, "reset", f"--data-dir={data}", *flags], capture_output=True, text=True, timeout=90)


@pytest.mark.parametrize("user", ["root", "plain"])
def test_containers_are_adopted_and_then_reset(isolated, tmp_path, user):
    require_real_containers(tmp_path)
    data, signals = tmp_path / "data", tmp_path / "signals"
    signals.mkdir()
    program = [*(as_plain_user(tmp_path) if user == "plain" else ()), *KUBETTE]
    flags = ["--runtime=oci", f"--image-archive={busybox_archive(tmp_path / 'busybox.tar')}"]
    writing = "umask 077; for d in tmp disk memory claim; do mkdir /$d/own; echo kept > /$d/own/file; done; sleep 600"
    sources = {
        "disk": {"emptyDir": {}},
        "memory": {"emptyDir": {"medium": "Memory"}},
        "claim": {"persistentVolumeClaim": {"claimName": "claim"}},
    }
    waiting = "until [ -e /signals/go ]; do sleep 0.05; done; echo last words; exit 7"
    items = [
        claim("claim", None),
        pod("staying", writing, "Always", **sources),
        pod("ending", waiting, "Never", signals={"hostPath": {"path": str(signals)}}),
    ]
    try:
        with kubette_up(tmp_path, *flags, program=program) as cluster:
            kubectl = cluster.kubectl
            wait_until(lambda: kubectl.run("get", "serviceaccount/default", "storageclass/standard").returncode == 0)
            kubectl("create", "-f-", stdin={"apiVersion": "v1", "kind": "List", "items": items})
            kubectl("wait", "pods", "--all", "--for=condition=Ready", "--timeout=60s")
            before = container_of(kubectl, "staying")
            assert "another kubette is using" in reset(data, program=program).stderr
            cluster.kill()
        (signals / "go").touch()
        wait_until(lambda: list(data.glob("oci/node-0/containers/*/exit")), "the container to end")

        with kubette_up(tmp_path, *flags, program=program) as cluster:
            kubectl = cluster.kubectl
            kubectl("wait", "pod/ending", "--for=jsonpath={.status.phase}=Failed", "--timeout=60s")
            assert container_of(kubectl, "ending")["state"]["terminated"]["exitCode"] == 7
            assert kubectl("logs", "ending") == "last words\n"
            assert kubectl("exec", "staying", "--", "cat", "/tmp/own/file", "/memory/own/file") == "kept\n" * 2
            assert container_of(kubectl, "staying") == before
            cluster.kill()

        cgroups, memory = cgroups_of(data / "oci/node-0"), (data / "volumes/node-0/memory").readlink()
        assert bool(cgroups) == (user == "root")
        # Worse still: the helper is stuck, and its keeper is either stuck too or dead.
        for process in processes_under(data / "oci/node-0") - processes_under(data / "oci/node-0/containers"):
            os.kill(process, signal.SIGKILL if user == "root" else signal.SIGSTOP)
    finally:
        done = reset(data, program=program)
    assert done.returncode == 0, done.stderr
    assert not processes_under(data)
    assert not any(path.exists() for path in (*cgroups, memory, data / "oci/node-0", data / "volumes/node-0"))
    assert [path.read_text() for path in data.glob("claims/*/own/file")] == ["kept\n"]
    outside_claims = [path for path in data.rglob("*") if "claims" not in path.relative_to(data).parts]
    assert {path.lstat().st_uid for path in outside_claims} == {0 if user == "root" else ID}

    with kubette_up(tmp_path, "--runtime=oci", program=program) as cluster:
        wait_until(lambda: cluster.kubectl.run("exec", "staying", "--", "cat", "/claim/own/file").stdout == "kept\n")
        assert container_of(cluster.kubectl, "ending")["state"]["terminated"]["exitCode"] == 7
    assert reset(data, "--delete-data", program=program).returncode == 0
    assert not data.exists()


def test_reset_spares_what_is_not_kubettes(tmp_path):
    data = tmp_path / "data"
    theirs = [data / name for name in ("notes", "images/layers/cat.png", "volumes/one/x", "claims/letter", "oci/a/b")]
    for path in theirs:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch()
    (data / "format").write_text("1\n")
    refused = reset(data, "--delete-data")
    assert refused.returncode == 1 and "not a data directory of kubette's" in refused.stderr

    with kubette_up(tmp_path, "--api-only"):
        pass
    assert "Left in" in reset(data, "--delete-data").stdout
    assert sorted(path for path in data.rglob("*") if path.is_file()) == sorted(theirs)
