"""What the black-box scenarios cannot see: time, metrics and the disk."""

from pathlib import Path

import pytest

from kubette.api.ids import (
    NODES,
    PERSISTENT_VOLUME_CLAIMS,
    PERSISTENT_VOLUMES,
    PODS,
    STORAGE_CLASSES,
    VOLUME_ATTACHMENTS,
)
from kubette.api.objects import Key, key_of
from kubette.node.node_status import RUNTIME_ANNOTATION
from tests.e2e.scenario import pod
from tests.support.storage import claim, mounting, volume

DATA, USER, NODE = Key("default", "data"), Key("default", "user"), Key("", "node-0")


async def create(cluster, resource, obj):
    namespace = "" if resource == PERSISTENT_VOLUMES else "default"
    await cluster.client.create(resource, obj | {"metadata": obj["metadata"] | {"namespace": namespace}})
    await cluster.settle()


async def delete(cluster, resource, key):
    await cluster.client.delete(resource, key, grace=0)
    await cluster.settle()


async def provisioned(cluster, **options):
    await create(cluster, PERSISTENT_VOLUME_CLAIMS, claim("data", None, **options))
    await create(cluster, PODS, pod("user", **mounting("data")))
    return await cluster.client.list(PERSISTENT_VOLUMES)


async def test_an_api_alone_has_no_class(api):
    assert await api.client.list(STORAGE_CLASSES) == []


async def test_volumes_of_simulated_nodes_leave_the_disk_alone(start_cluster, tmp_path):
    cluster = await start_cluster(data_dir=tmp_path)
    (made,) = await provisioned(cluster)
    assert made["status"]["phase"] == "Bound"
    assert not (tmp_path / "claims").exists()


@pytest.mark.parametrize("policy", ["Delete", "Retain"])
@pytest.mark.parametrize("volume_first", [False, True])
async def test_a_real_nodes_directory_follows_the_policy(start_cluster, tmp_path, policy, volume_first):
    cluster = await start_cluster(data_dir=tmp_path)
    await cluster.client.patch(NODES, NODE, {"metadata": {"annotations": {RUNTIME_ANNOTATION: "oci"}}})
    (made,) = await provisioned(cluster)
    directory = Path(made["spec"]["hostPath"]["path"])
    assert directory.parent == tmp_path / "claims"
    (directory / "file").write_text("data")
    await cluster.client.patch(PERSISTENT_VOLUMES, key_of(made), {"spec": {"persistentVolumeReclaimPolicy": policy}})
    if volume_first:
        await delete(cluster, PERSISTENT_VOLUMES, key_of(made))
    await delete(cluster, PODS, USER)
    assert directory.exists()
    await delete(cluster, PERSISTENT_VOLUME_CLAIMS, DATA)
    assert directory.exists() == (policy == "Retain")
    assert bool(await cluster.client.list(PERSISTENT_VOLUMES)) == (policy == "Retain" and not volume_first)


async def test_a_volume_that_only_claims_to_be_provisioned_deletes_no_files(start_cluster, tmp_path):
    cluster = await start_cluster(data_dir=tmp_path / "data")
    (made,) = await provisioned(cluster)
    metadata = {name: made["metadata"][name] for name in ("annotations", "finalizers")} | {"name": "other"}
    await create(
        cluster,
        PERSISTENT_VOLUMES,
        {"metadata": metadata, "spec": made["spec"] | {"hostPath": {"path": str(tmp_path)}}},
    )
    assert await cluster.client.list(PERSISTENT_VOLUMES) == [made]
    assert (tmp_path / "data").exists()


async def test_a_clone_is_refused_rather_than_given_an_empty_volume(cluster):
    assert await provisioned(cluster, dataSource={"kind": "PersistentVolumeClaim", "name": "original"}) == []
    assert "does not support spec.dataSourceRef" in await cluster.kubectl("describe", "pvc/data")


@pytest.fixture
async def mounted(cluster):
    """A cluster whose first node still has the volume of a deleted pod mounted."""
    await create(cluster, PERSISTENT_VOLUMES, volume("disk", driver="example.test"))
    await create(cluster, PERSISTENT_VOLUME_CLAIMS, claim("data"))
    await create(cluster, PODS, pod("user", **mounting("data"), nodeName=NODE.name))
    await report_in_use(cluster, ["kubernetes.io/csi/example.test^disk"])
    await delete(cluster, PODS, USER)
    assert len(await cluster.client.list(VOLUME_ATTACHMENTS)) == 1
    return cluster


async def report_in_use(cluster, names):
    await cluster.client.patch(NODES, NODE, {"status": {"volumesInUse": names}}, "status")
    await cluster.settle()


async def expect_detached(cluster, forced):
    assert await cluster.client.list(VOLUME_ATTACHMENTS) == []
    lines = (await cluster.kubectl("get", "--raw=/metrics")).splitlines()
    assert 'storage_operation_duration_seconds_count{operation_name="volume_detach",status="success"} 1.0' in lines
    name = "attach_detach_controller_attachdetach_controller_forced_detaches"
    assert [line for line in lines if line.startswith(name)] == [f'{name}{{reason="{why}"}} 1.0' for why in forced]


async def test_a_healthy_node_is_waited_for(mounted):
    await mounted.advance(400)
    assert len(await mounted.client.list(VOLUME_ATTACHMENTS)) == 1
    await report_in_use(mounted, None)
    await expect_detached(mounted, [])


async def test_a_lost_node_is_waited_for_six_minutes(mounted):
    mounted.running.nodes.partition(NODE.name)
    await mounted.advance(359)
    assert len(await mounted.client.list(VOLUME_ATTACHMENTS)) == 1
    await mounted.advance(2)
    await expect_detached(mounted, ["timeout"])


async def test_a_node_out_of_service_is_not_waited_for(mounted):
    taints = [{"key": "node.kubernetes.io/out-of-service", "effect": "NoExecute"}]
    await mounted.client.patch(NODES, NODE, {"spec": {"taints": taints}})
    await mounted.settle()
    await expect_detached(mounted, ["out-of-service"])
