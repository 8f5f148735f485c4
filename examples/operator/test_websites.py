from pathlib import Path

import kubernetes
import pytest
from kopf.testing import KopfRunner

HERE = Path(__file__).parent
WEBSITE = """
apiVersion: example.com/v1
kind: Website
metadata: {name: shop}
spec: {image: "shop:1", replicas: 2}
"""

pytestmark = pytest.mark.kubette(clock="virtual", base=HERE / "crd.yaml")


@pytest.fixture
def cluster(kubette_cluster):
    """With the operator running against it."""
    kubernetes.config.load_kube_config()
    with KopfRunner(["run", "--standalone", "--namespace=default", str(HERE / "websites.py")]) as operator:
        yield kubette_cluster
    assert operator.exit_code == 0


def test_a_website_is_deployed_scaled_and_removed(cluster):
    cluster.apply(WEBSITE)
    cluster.wait("website/shop", jsonpath=".status.ready", value=2)

    cluster.patch("website/shop", {"spec": {"replicas": 3}})
    cluster.wait("website/shop", jsonpath=".status.ready", value=3)

    cluster.delete("website/shop")
    cluster.wait("pods", labels="website=shop", deleted=True)


def test_it_outlasts_an_unavailable_api(cluster):
    outage = cluster.fail_requests(verb="create", resource="deployments", status=503, times=2)
    cluster.apply(WEBSITE)
    cluster.wait("website/shop", jsonpath=".status.ready", value=2)
    assert outage.hits == 2
