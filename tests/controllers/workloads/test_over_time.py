"""Workloads on the virtual clock. The rest of their behaviour is in the black-box scenarios."""

import pytest

from kubette.api.conditions import condition_of
from kubette.api.ids import DAEMON_SETS, DEPLOYMENTS, EVENTS, PODS, REPLICA_SETS, REPLICATION_CONTROLLERS, STATEFUL_SETS
from kubette.api.objects import Key, key_of
from kubette.api.status import Forbidden
from kubette.controllers.workloads.pod_control import slow_start
from tests.support.workloads import workload

WEB = Key("default", "web")
NOWHERE = {"nodeSelector": {"disk": "none"}}
KINDS = [
    (DEPLOYMENTS, "Deployment", "availableReplicas"),
    (REPLICA_SETS, "ReplicaSet", "availableReplicas"),
    (REPLICATION_CONTROLLERS, "ReplicationController", "availableReplicas"),
    (STATEFUL_SETS, "StatefulSet", "availableReplicas"),
    (DAEMON_SETS, "DaemonSet", "numberAvailable"),
]


async def progress(cluster):
    condition = condition_of(await cluster.client.get(DEPLOYMENTS, WEB), "Progressing")
    return condition["status"], condition["reason"]


@pytest.mark.parametrize(("resource", "kind", "available"), KINDS)
async def test_pods_become_available_on_time_and_then_nothing_is_written(start_cluster, resource, kind, available):
    cluster = await start_cluster(nodes=1)
    await cluster.client.create(resource, workload(kind, minReadySeconds=30))
    await cluster.advance(29)
    assert not (await cluster.client.get(resource, WEB))["status"].get(available)
    await cluster.advance(1)
    settled, pods = await cluster.client.get(resource, WEB), await cluster.client.list(PODS, "default")
    assert settled["status"][available] == 1
    await cluster.advance(120)
    assert (await cluster.client.get(resource, WEB), await cluster.client.list(PODS, "default")) == (settled, pods)


async def test_the_progress_deadline_does_not_run_while_paused(cluster):
    await cluster.client.create(DEPLOYMENTS, workload("Deployment", pod=NOWHERE, progressDeadlineSeconds=60))
    await cluster.advance(50)
    await cluster.client.patch(DEPLOYMENTS, WEB, {"spec": {"paused": True}})
    await cluster.advance(70)
    assert await progress(cluster) == ("Unknown", "DeploymentPaused")
    await cluster.client.patch(DEPLOYMENTS, WEB, {"spec": {"paused": False}})
    await cluster.advance(58)
    assert await progress(cluster) == ("Unknown", "DeploymentResumed")
    await cluster.advance(2)
    assert await progress(cluster) == ("False", "ProgressDeadlineExceeded")
    await cluster.client.patch(DEPLOYMENTS, WEB, {"spec": {"template": {"spec": {"nodeSelector": None}}}})
    await cluster.settle()
    assert await progress(cluster) == ("True", "NewReplicaSetAvailable")


async def test_a_finished_rollout_has_no_deadline(cluster):
    pod = {"containers": [{"name": "main", "image": "web", "ports": [{"containerPort": 80, "hostPort": 80}]}]}
    await cluster.client.create(DEPLOYMENTS, workload("Deployment", pod=pod, progressDeadlineSeconds=60))
    await cluster.settle()
    await cluster.client.patch(DEPLOYMENTS, WEB, {"spec": {"replicas": 4}})
    await cluster.advance(30)
    assert (await cluster.client.get(DEPLOYMENTS, WEB))["status"]["unavailableReplicas"] == 1
    await cluster.advance(120)
    assert await progress(cluster) == ("True", "NewReplicaSetAvailable")


async def test_a_daemon_that_keeps_failing_is_replaced_ever_more_slowly(start_cluster):
    cluster = await start_cluster(nodes=1)
    await cluster.client.create(DAEMON_SETS, workload("DaemonSet"))
    await cluster.settle()
    waits = []
    for _ in range(4):
        (pod,) = await cluster.client.list(PODS, "default")
        await cluster.client.patch(PODS, key_of(pod), {"status": {"phase": "Failed"}}, "status")
        await cluster.settle()
        waits.append(0)
        while await cluster.client.find(PODS, key_of(pod)) and waits[-1] < 10:
            await cluster.advance(1)
            waits[-1] += 1
    assert waits == [0, 1, 2, 4]
    assert "FailedDaemonPod" in {event["reason"] for event in await cluster.client.list(EVENTS, "default")}


@pytest.mark.parametrize(("room", "attempts"), [(0, 1), (1, 3), (4, 7), (100, 20)])
async def test_a_slow_start_stops_with_the_first_batch_that_fails(room, attempts):
    tried = []

    async def create(item):
        tried.append(item)
        if len(tried) > room:
            raise Forbidden("exceeded quota")

    if room < attempts:
        with pytest.raises(Forbidden):
            await slow_start(range(20), create)
    else:
        await slow_start(range(20), create)
    assert tried == list(range(attempts))


@pytest.mark.parametrize(("resource", "kind"), [(DAEMON_SETS, "DaemonSet"), (STATEFUL_SETS, "StatefulSet")])
async def test_kubectl_recognizes_the_revision_that_is_in_use(cluster, resource, kind):
    await cluster.client.create(resource, workload(kind))
    await cluster.settle()
    assert "skipped rollback" in await cluster.kubectl("rollout", "undo", f"{kind}/web", "--to-revision=1")
