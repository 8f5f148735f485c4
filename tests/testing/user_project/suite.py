"""A user's tests, which test_plugin.py runs in a pytest of their own."""

import clients
import kopf
import kubernetes
import pytest
from kopf.testing import KopfRunner

# As applications do: once, on import.
clients.configure(kubernetes)
API = kubernetes.client.CoreV1Api()
BASE = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "base"}}


@pytest.fixture(scope="session")
def kubette_options():
    return {"base": BASE, "nodes": 2}


@pytest.mark.kubette(nodes=3)
def test_every_library_finds_the_test_cluster(kubette_cluster):
    assert clients.servers() == ({kubette_cluster.url}, False)
    assert clients.count_nodes() == [3] * 5


def test_in_cluster_gives_each_the_accounts_identity(kubette_cluster):
    with kubette_cluster.in_cluster():
        assert clients.servers() == ({kubette_cluster.url}, False)
        assert clients.lightkube.KubeConfig.from_service_account().get().user.token
        with pytest.raises(OSError, match="403"):
            len(clients.pykube.Node.objects(clients.pykube.HTTPClient(clients.pykube.KubeConfig.from_env())))
    assert [request.user for request in kubette_cluster.requests] == ["system:serviceaccount:default:default"]


def test_kopf_writes_to_the_test_cluster(kubette_cluster):
    registry = kopf.get_default_registry()
    kopf.on.create("configmaps", registry=registry)(lambda patch, **_: patch.meta.labels.update(seen="yes"))
    with KopfRunner(["run", "--standalone", "--namespace=default"], registry=registry):
        kubette_cluster.wait("configmap/base", jsonpath=".metadata.labels.seen")


@pytest.mark.parametrize("turn", [1, 2])
def test_each_test_starts_from_the_base_at_one_address(kubette_cluster, turn):
    assert len(API.list_node().items) == 2
    API.delete_namespaced_config_map("base", "default")


@pytest.mark.parametrize("turn", [1, 2])
def test_the_session_cluster_keeps_its_state(kubette_session_cluster, turn):
    API.create_namespaced_config_map("default", {"metadata": {"generateName": "kept-", "labels": {"kept": ""}}})
    assert len(kubette_session_cluster.list("configmaps", labels="kept")) == turn


def test_that_fails(kubette_cluster):
    kubette_cluster.script(image="web", pull_error="no such image")
    API.create_namespaced_pod(
        "default", {"metadata": {"name": "web"}, "spec": {"containers": [{"name": "c", "image": "web"}]}}
    )
    assert kubette_cluster.wait("pod/web", condition="Ready=False") is None
