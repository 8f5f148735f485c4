import subprocess
from pathlib import Path

import kubernetes
import pytest

CHART = Path(__file__).parent / "web"

pytestmark = pytest.mark.kubette(nodes=2, clock="virtual")


def helm(*words):
    """KUBECONFIG already names the test's cluster."""
    subprocess.run(["helm", *words], check=True)


@pytest.fixture
def cluster(kubette_cluster):
    helm("install", "shop", CHART)
    kubette_cluster.wait("deployment/shop", condition="Available")
    return kubette_cluster


def test_the_app_may_read_config_maps_but_not_secrets(cluster):
    settings = kubernetes.client.Configuration()
    with cluster.in_cluster("shop"):
        kubernetes.config.load_incluster_config(settings)
    api = kubernetes.client.CoreV1Api(kubernetes.client.ApiClient(settings))
    assert api.list_namespaced_config_map("default").items
    with pytest.raises(kubernetes.client.ApiException, match="Forbidden"):
        api.list_namespaced_secret("default")


def test_a_bad_upgrade_leaves_the_old_pods_serving(cluster):
    cluster.script(image="web:2", ready=False)
    helm("upgrade", "shop", CHART, "--set", "image=web:2")

    # The Deployment gives up after ten minutes, which pass at once.
    shop = cluster.wait("deployment/shop", condition="Progressing=False")
    assert shop["status"]["availableReplicas"] == 2
