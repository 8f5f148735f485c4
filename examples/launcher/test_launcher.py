from datetime import timedelta

import kubernetes
import pytest
from launcher import launch, outcome

pytestmark = pytest.mark.kubette(nodes=2, clock="virtual")


@pytest.fixture
def cluster(kubette_cluster):
    kubernetes.config.load_kube_config()
    return kubette_cluster


def test_a_passing_outage_is_retried(cluster):
    cluster.fail_requests(verb="create", resource="jobs", status=503, times=2)
    launch("etl", "etl:1")
    assert [request.status for request in cluster.requests] == [503, 503, 201]


def test_a_refusal_is_not(cluster):
    cluster.fail_requests(resource="jobs", status=403)
    with pytest.raises(kubernetes.client.ApiException):
        launch("etl", "etl:1")
    assert len(cluster.requests) == 1


def test_a_job_that_runs_out_of_memory_says_so(cluster):
    cluster.script(image="etl:*", after=30, oom=True)
    launch("etl", "etl:1")
    cluster.wait("job/etl", condition="Failed")
    assert outcome("etl") == "OOMKilled"


def test_a_job_survives_the_loss_of_its_node(cluster):
    cluster.script(image="etl:*", after=timedelta(hours=1))
    launch("etl", "etl:1")
    (pod,) = cluster.wait("pods", condition="Ready")
    cluster.partition(pod["spec"]["nodeName"])

    cluster.advance(timedelta(hours=1))
    assert outcome("etl") == "running"
    cluster.heal(pod["spec"]["nodeName"])
    cluster.wait("job/etl", condition="Complete")
    assert outcome("etl") == "succeeded"
