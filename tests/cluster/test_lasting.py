"""What keeps one server going for years: renewed certificates, restarts after crashes, and a disk that fills."""

import asyncio
import base64
import json
import logging
import ssl
import sys
from datetime import timedelta
from pathlib import Path

import pytest

from kubette.api.ids import DEPLOYMENTS, PODS
from kubette.base import pki
from kubette.base.clock import RealClock
from kubette.base.tasks import BackOff, Tasks
from kubette.cli import main
from kubette.controllers.workloads.replica_set import ReplicaSets
from tests.support.clusters import kubette_up, local_cluster, wait_until
from tests.support.etcd import eventually
from tests.support.programs import require


async def test_certificates_renew_while_the_server_runs(start_cluster, monkeypatch):
    monkeypatch.setattr(pki, "_LIFETIME", timedelta(seconds=2))
    cluster = await start_cluster(api_only=True)
    monkeypatch.undo()
    written = json.loads(cluster.kubeconfig.read_text())
    cluster.kubeconfig.write_text(json.dumps(written | {"current-context": "another"}))

    def lasts(certificate):
        return pki.renewal_time(certificate) > RealClock().now() + 3600

    async def both_last():
        serving = await asyncio.to_thread(ssl.get_server_certificate, cluster.running.plane.address)
        user = json.loads(cluster.kubeconfig.read_text())["users"][0]["user"]
        return lasts(serving.encode()) and lasts(base64.b64decode(user["client-certificate-data"]))

    await eventually(both_last)
    assert json.loads(cluster.kubeconfig.read_text())["current-context"] == "another"
    await cluster.kubectl("get", "namespaces", "--context=kubette")


async def test_a_controller_that_crashes_is_restarted_after_ever_longer_pauses(tmp_path, monkeypatch, caplog):
    starts, real_start = [], ReplicaSets.start

    def start(self):
        starts.append(self.clock.now())
        if len(starts) < 4:
            raise RuntimeError("planted")
        real_start(self)

    monkeypatch.setattr(ReplicaSets, "start", start)
    async with local_cluster(tmp_path) as cluster:
        template = {"metadata": {"labels": {"a": "b"}}, "spec": {"containers": [{"name": "c", "image": "i"}]}}
        spec = {"replicas": 2, "selector": {"matchLabels": {"a": "b"}}, "template": template}
        await cluster.client.create(DEPLOYMENTS, {"metadata": {"name": "web", "namespace": "default"}, "spec": spec})
        await cluster.advance(10)
        assert [pod["status"]["phase"] for pod in await cluster.client.list(PODS)] == ["Running"] * 2
    assert [round(at - starts[0], 3) for at in starts] == [0, 0.5, 1.5, 3.5]
    assert caplog.text.count("kube-controller-manager crashed") == caplog.text.count("RuntimeError: planted") == 3


async def test_a_lasting_job_runs_again_after_a_crash(monkeypatch, caplog):
    monkeypatch.setattr(BackOff, "FIRST", 0.001)
    outcomes = [0, 0, 1]

    async def job():
        assert outcomes.pop(0)

    async with Tasks() as tasks:
        await tasks.keep(job, "the job")
    assert [record.getMessage() for record in caplog.records if record.levelno == logging.ERROR] == [
        "the job crashed, and restarts in 0.001 s",
        "the job crashed, and restarts in 0.002 s",
    ]


def test_a_full_disk_fails_writes_and_readiness_until_there_is_room(tmp_path, isolated):
    (disk := tmp_path / "data").mkdir()
    on_a_small_disk = [require("unshare"), "--mount", "sh", "-c", 'mount -t tmpfs -o size=8m tmpfs "$0" && exec "$@"']
    program = [*on_a_small_disk, disk, sys.executable, "-m", "kubette"]
    with kubette_up(tmp_path, "--api-only", program=program) as server:
        kubectl, filler = server.kubectl, Path(f"/proc/{server.pid}/root{disk}/filler")
        with pytest.raises(OSError, match="No space left"):
            filler.write_bytes(bytes(9 * 2**20))
        large = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "large"}, "data": {"a": "x" * 900_000}}
        assert "state.db: database or disk is full" in kubectl.run("create", "-f-", stdin=large).stderr
        assert "[-]etcd failed" in kubectl.run("get", "--raw=/readyz").stderr
        assert "NotFound" in kubectl.run("get", "configmap/large").stderr
        filler.unlink()
        wait_until(lambda: kubectl.run("get", "--raw=/readyz").returncode == 0, "readiness")
        kubectl("create", "-f-", stdin=large)


@pytest.mark.parametrize(
    ("flag", "cause"),
    [
        ("--store=postgres://here", "neither sqlite nor etcd://"),
        ("--store=etcd://a:1,b:99999", "'b:99999' is not HOST:PORT"),
        ("--store=etcd://", "is not HOST:PORT"),
        ("--etcd-prefix=/", "give a prefix"),
        ("--etcd-ca=ca.pem", "--etcd-ca needs --store"),
        ("--bind=localhost", "not an IP address"),
        ("--advertise-address=0.0.0.0", "nobody can connect"),
        ("--tls-san=a b", "'a b' is not"),
    ],
)
def test_a_bad_flag_is_named(flag, cause, tmp_path, capsys):
    try:
        code = main(["up", f"--data-dir={tmp_path}", flag])
    except SystemExit as stop:
        code = stop.code
    assert code
    assert cause in capsys.readouterr().err
