"""The workload kinds. Every expectation here is upstream's answer."""

import pytest

from kubette.api.ids import (
    CONTROLLER_REVISIONS,
    DAEMON_SETS,
    DEPLOYMENTS,
    REPLICA_SETS,
    REPLICATION_CONTROLLERS,
    STATEFUL_SETS,
)
from kubette.api.objects import Key, annotations_of
from kubette.api.status import Invalid
from tests.support.workloads import workload

WEB = Key("default", "web")
RESOURCES = {
    "Deployment": DEPLOYMENTS,
    "ReplicaSet": REPLICA_SETS,
    "ReplicationController": REPLICATION_CONTROLLERS,
    "StatefulSet": STATEFUL_SETS,
    "DaemonSet": DAEMON_SETS,
}
NARROWER = {"selector": {"matchExpressions": [{"key": "app", "operator": "Exists"}]}}


async def causes(call):
    with pytest.raises(Invalid) as refusal:
        await call
    return {
        f"{cause['field']} {cause['reason'].removeprefix('FieldValue')}" for cause in refusal.value.details["causes"]
    }


def rolling(field, **options):
    return {field: {"rollingUpdate": options}}


@pytest.mark.parametrize(
    ("kind", "change", "cause"),
    [
        ("Deployment", NARROWER, "spec.selector Invalid"),
        ("Deployment", {"minReadySeconds": 600}, "spec.progressDeadlineSeconds Invalid"),
        ("Deployment", {"strategy": {"type": "Recreate"}}, "spec.strategy.rollingUpdate Forbidden"),
        ("Deployment", {"strategy": {"type": "Canary"}}, "spec.strategy NotSupported"),
        ("Deployment", rolling("strategy", maxSurge="5"), "spec.strategy.rollingUpdate.maxSurge Invalid"),
        (
            "Deployment",
            rolling("strategy", maxSurge="0%", maxUnavailable=0),
            "spec.strategy.rollingUpdate.maxUnavailable Invalid",
        ),
        ("ReplicaSet", {"replicas": -1}, "spec.replicas Invalid"),
        ("ReplicaSet", {"template": {"metadata": {"labels": None}}}, "spec.template.metadata.labels Invalid"),
        (
            "ReplicaSet",
            {"template": {"spec": {"restartPolicy": "Never"}}},
            "spec.template.spec.restartPolicy NotSupported",
        ),
        ("ReplicationController", {"template": None}, "spec.template Required"),
        ("StatefulSet", {"serviceName": "other"}, "spec Forbidden"),
        ("StatefulSet", {"ordinals": {"start": -1}}, "spec.ordinals.start Invalid"),
        ("StatefulSet", {"updateStrategy": {"type": "OnDelete"}}, "spec.updateStrategy.rollingUpdate Invalid"),
        ("DaemonSet", NARROWER, "spec.selector Invalid"),
        ("DaemonSet", rolling("updateStrategy", maxSurge=1), "spec.updateStrategy.rollingUpdate.maxSurge Invalid"),
        (
            "DaemonSet",
            rolling("updateStrategy", maxUnavailable=0),
            "spec.updateStrategy.rollingUpdate.maxUnavailable Required",
        ),
    ],
)
async def test_a_change_that_is_refused(api, kind, change, cause):
    await api.client.create(RESOURCES[kind], workload(kind))
    assert await causes(api.client.patch(RESOURCES[kind], WEB, {"spec": change})) == {cause}


async def test_a_deployments_annotations_raise_its_generation_unless_they_come_with_the_status(api):
    await api.client.create(DEPLOYMENTS, workload("Deployment"))
    annotated = await api.client.patch(DEPLOYMENTS, WEB, {"metadata": {"annotations": {"a": "1"}}})
    assert annotated["metadata"]["generation"] == 2
    change = {"metadata": {"annotations": {"a": "2"}, "labels": {"b": "2"}}, "spec": {"replicas": 5}}
    after = await api.client.patch(DEPLOYMENTS, WEB, change, "status")
    assert (after["metadata"]["generation"], after["spec"]["replicas"], annotations_of(after)) == (2, 1, {"a": "2"})
    assert "labels" not in after["metadata"]


async def test_a_status_has_to_add_up(api):
    await api.client.create(DEPLOYMENTS, workload("Deployment"))
    await api.client.patch(DEPLOYMENTS, WEB, {"status": {"replicas": 2, "collisionCount": 2}}, "status")
    wrong = {"status": {"availableReplicas": 1, "collisionCount": 1}}
    assert await causes(api.client.patch(DEPLOYMENTS, WEB, wrong, "status")) == {
        "status.availableReplicas Invalid",
        "status.collisionCount Invalid",
    }


async def test_a_daemon_set_counts_its_templates(api):
    counter = "deprecated.daemonset.template.generation"
    await api.client.create(DAEMON_SETS, workload("DaemonSet"))
    for change, count in (
        ({"spec": {"minReadySeconds": 1}}, "1"),
        ({"spec": {"template": {"spec": {"hostname": "other"}}}}, "2"),
        ({"metadata": {"annotations": {counter: "9"}}}, "2"),
    ):
        assert annotations_of(await api.client.patch(DAEMON_SETS, WEB, change))[counter] == count


async def test_a_replication_controller_takes_its_labels_and_selector_from_the_template(api):
    created = await api.client.create(REPLICATION_CONTROLLERS, workload("ReplicationController", selector=None))
    assert created["metadata"]["labels"] == created["spec"]["selector"] == {"app": "web"}


async def test_only_the_number_of_a_revision_may_change(api):
    await api.client.create(CONTROLLER_REVISIONS, {"metadata": WEB._asdict(), "data": {"a": 1}, "revision": 1})
    assert (await api.client.patch(CONTROLLER_REVISIONS, WEB, {"revision": 2}))["revision"] == 2
    assert await causes(api.client.patch(CONTROLLER_REVISIONS, WEB, {"data": {"a": 2}})) == {"data Invalid"}


async def test_kubectl_shows_a_workload_and_its_scale(api):
    selector = {"matchExpressions": [{"key": "app", "operator": "In", "values": ["web"]}]}
    await api.client.create(DEPLOYMENTS, workload("Deployment", selector=selector))
    await api.kubectl("scale", "deploy/web", "--replicas=3")
    row = await api.kubectl("get", "deploy", "--output=wide", "--no-headers")
    assert " ".join(row.split()) == "web 0/3 0 0 0s main web:1 app in (web)"
    scale = await api.kubectl("get", "deploy/web", "--subresource=scale")
    assert scale.split() == ["NAME", "DESIRED", "AVAILABLE", "AGE", "web", "3", "0", "0s"]
