"""`kubette up` on a three-member etcd, as processes."""

import json
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.clusters import kubette_up, wait_until
from tests.support.etcd import etcd_cluster

SIMULATED = "--runtime=simulated"


@pytest.fixture(scope="module")
def etcd(tmp_path_factory):
    with etcd_cluster(tmp_path_factory.mktemp("etcd")) as cluster:
        yield cluster


def kubette(*words, code=0):
    done = subprocess.run([sys.executable, "-m", "kubette", *map(str, words)], capture_output=True, text=True)
    assert (done.returncode, "Traceback" in done.stderr) == (code, False), done.stderr
    return done.stdout + done.stderr


def holders(kubectl):
    leases = kubectl.json("get", "leases", "-n=kube-system", "kube-controller-manager", "kube-scheduler")["items"]
    return {lease["spec"]["holderIdentity"] for lease in leases}


def test_a_rollout_finishes_after_its_leader_is_killed(etcd, tmp_path, record_property):
    flags = [*etcd.flags("/rollout"), SIMULATED]
    # The first leads. It runs no node, since the pods of a node that died would stay for five minutes.
    with kubette_up(tmp_path / "one", *flags, "--nodes=0") as one, kubette_up(tmp_path / "two", *flags) as two:
        kubectl = two.kubectl

        def pods():
            return kubectl.json("get", "pods")["items"]

        def images():
            return sorted(pod["spec"]["containers"][0]["image"] for pod in pods())

        kubectl("create", "deployment", "web", "--image=web:1", "--replicas=6")
        kubectl("rollout", "status", "deployment/web", "--timeout=90s")
        first = holders(kubectl)
        container = {"name": "web", "image": "web:2"}
        change = {"minReadySeconds": 1, "template": {"spec": {"containers": [container]}}}
        kubectl("patch", "deployment/web", "-p", json.dumps({"spec": change}))
        wait_until(lambda: "web:2" in images())
        one.kill()
        killed = time.monotonic()
        assert "web:1" in images()

        kubectl("rollout", "status", "deployment/web", "--timeout=90s")
        wait_until(lambda: images() == ["web:2"] * 6)
        record_property("seconds_to_finish", seconds := round(time.monotonic() - killed, 1))
        print(f"the rollout finished {seconds} s after the kill")
        assert not holders(kubectl) & first
        assert {pod["status"]["phase"] for pod in pods()} == {"Running"}
        creations = kubectl.json("get", "events", "--field-selector=reason=SuccessfulCreate")["items"]
        assert sum(event["count"] for event in creations) <= 12, "a pod was made and then removed as one too many"
        wait_until(lambda: len(kubectl.json("get", "endpoints", "kubernetes")["subsets"]) == 1)


def test_servers_keep_their_own_nodes_and_trust_each_others_credentials(etcd, tmp_path):
    def nodes(server):
        return server.kubectl("get", "nodes", "-o=name").replace("node/", "").split()

    flags = [*etcd.flags("/nodes"), SIMULATED]
    with kubette_up(tmp_path / "one", *flags, "--tls-san=api.example") as one:
        with kubette_up(tmp_path / "two", *flags, "--nodes=2", "--bind=127.0.0.2") as two:
            assert nodes(one) == ["node-0", "node-1", "node-2"]
            url = json.loads(one.kubeconfig.read_text())["clusters"][0]["cluster"]["server"]
            two.kubectl("get", "nodes", f"--server={url}", "--tls-server-name=api.example")
            assert two.kubectl.run("get", "--raw=/version", "--tls-server-name=api.example").returncode
        with kubette_up(tmp_path / "two", *flags, "--nodes=1"):
            assert nodes(one) == ["node-0", "node-1"]


def test_a_snapshot_moves_a_cluster_to_etcd_and_back(etcd, tmp_path):
    def use(server):
        """With the first cluster's kubeconfig and token. Returns the revision of a new write."""
        at = "--server=" + json.loads(server.kubeconfig.read_text())["clusters"][0]["cluster"]["server"]
        assert original.json("get", "secret/kept", at)["metadata"]["uid"] == uid
        review = {"apiVersion": "authentication.k8s.io/v1", "kind": "TokenReview", "spec": {"token": token}}
        assert json.loads(original("create", "-f-", "-o=json", at, stdin=review))["status"]["authenticated"]
        return int(
            original.json("annotate", "secret/kept", f"at={time.time()}", "--overwrite", at)["metadata"][
                "resourceVersion"
            ]
        )

    file, on_etcd, secret = tmp_path / "snapshot", etcd.flags("/moved"), f"--secret-file={etcd.secret_file}"
    with kubette_up(tmp_path / "first", "--api-only") as first:
        first.kubectl("create", "serviceaccount", "robot")
        uid = first.kubectl.json("create", "secret", "generic", "kept", "--from-literal=a=hunter2")["metadata"]["uid"]
        token = first.kubectl("create", "token", "robot").strip()
        original = first.kubectl
        before = use(first)
        kubette("snapshot", "save", file, f"--data-dir={tmp_path / 'first' / 'data'}")
    # As if the cluster had had a long life, far beyond etcd's own revision.
    file.write_text(json.dumps(json.loads(file.read_text()) | {"revision": (before := before + 10**6)}))

    kubette("snapshot", "restore", file, *on_etcd)
    with kubette_up(tmp_path / "second", "--api-only", *on_etcd) as second, ThreadPoolExecutor() as beside:
        refusal = beside.submit(kubette, "snapshot", "restore", file, *on_etcd, code=1)
        assert (between := use(second)) > before
        assert "Stop them all first" in refusal.result()
        kubette("snapshot", "save", file, *on_etcd)
    assert json.loads(file.read_text()).keys() == {"format", "version", "seal", "content"}

    back = f"--data-dir={tmp_path / 'third' / 'data'}"
    assert "is encrypted. Give its secret" in kubette("snapshot", "restore", file, back, code=1)
    kubette("snapshot", "restore", file, back, secret)
    with kubette_up(tmp_path / "third", "--api-only", secret) as third:
        assert use(third) > between
    assert "is encrypted. Give its secret" in kubette("up", "--port=0", back, code=1)
