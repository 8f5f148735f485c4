import pytest

from kubette.api.conditions import condition_of, is_true
from kubette.api.ids import DEPLOYMENTS, LEASES, NODES, PODS
from kubette.api.objects import Key, name_of
from kubette.api.status import ServiceUnavailable
from kubette.api.timestamps import format_micro_time, format_time
from kubette.base.clock import VirtualClock
from kubette.cluster.running import running_cluster
from kubette.cluster.settings import Settings
from kubette.node.node_status import NodeSpec
from tests.support.clusters import local_cluster
from tests.support.pods import PodView, container, run_pod
from tests.support.workloads import workload

NODE, LEASE = Key("", "node-0"), Key("kube-node-lease", "node-0")


@pytest.mark.parametrize(("settings", "count"), [({"nodes": 3}, 3), ({"nodes": 0}, 0), ({"api_only": True}, 0)])
async def test_nodes_are_ready_when_the_cluster_is(settings, count):
    async with running_cluster(Settings(**settings), VirtualClock()) as cluster:
        nodes = await cluster.client.list(NODES)
    assert [name_of(node) for node in nodes if is_true(node, "Ready")] == [f"node-{n}" for n in range(count)]
    assert all(node["status"]["nodeInfo"]["kubeletVersion"] == "v1.34.3" for node in nodes)


async def test_the_lease_is_renewed_every_ten_seconds_and_the_status_every_five_minutes(cluster):
    start, before = cluster.clock.now(), await cluster.client.get(NODES, NODE)
    await cluster.advance(299)
    assert (await cluster.client.get(LEASES, LEASE))["spec"]["renewTime"] == format_micro_time(start + 290)
    assert await cluster.client.get(NODES, NODE) == before
    await cluster.advance(1)
    ready = condition_of(await cluster.client.get(NODES, NODE), "Ready")
    assert (ready["lastTransitionTime"], ready["lastHeartbeatTime"]) == (format_time(start), format_time(start + 300))


async def test_a_deleted_lease_comes_back(cluster):
    await cluster.client.delete(LEASES, LEASE)
    await cluster.advance(20)
    assert await cluster.client.find(LEASES, LEASE)


async def test_extended_resources_that_others_add_become_allocatable(cluster):
    await cluster.client.patch(NODES, NODE, {"status": {"capacity": {"example.com/gpu": "2"}}}, "status")
    await cluster.settle()
    assert (await cluster.client.get(NODES, NODE))["status"]["allocatable"]["example.com/gpu"] == "2"


async def test_a_node_of_ones_own_design(cluster):
    taint = {"key": "gpu", "effect": "NoSchedule"}
    await cluster.running.nodes.add(NodeSpec("big", {"size": "xl"}, [taint], {"cpu": "64"}))
    big = container(resources={"requests": {"cpu": "60"}})
    web = await run_pod(cluster, big, nodeName="", nodeSelector={"size": "xl"}, tolerations=[taint])
    assert (web.obj["spec"]["nodeName"], web.ready) == ("big", True)


async def test_containers_run_on_in_a_partition_and_are_reported_when_it_heals(start_cluster):
    cluster = await start_cluster(nodes=2)
    nodes = cluster.running.nodes
    web = await run_pod(cluster, script={"after": "20,never"})
    doomed = await run_pod(cluster, name="doomed")
    nodes.partition("node-0")
    await doomed.delete()
    late = await run_pod(cluster, name="late")
    await web.after(100)
    assert not is_true(await cluster.client.get(NODES, NODE), "Ready")
    assert (web["main"]["restartCount"], web.ready) == (0, False)
    assert (await doomed.after()).obj
    with pytest.raises(ServiceUnavailable, match="partitioned"):
        cluster.running.plane.dialer.node("node-0")
    restarted_at = format_time(cluster.clock.now() - 80)

    nodes.heal("node-0")
    await web.after()
    assert is_true(await cluster.client.get(NODES, NODE), "Ready")
    assert (web["main"]["restartCount"], web["main"]["state"]["running"]["startedAt"]) == (1, restarted_at)
    assert web.ready
    assert (await late.after()).ready
    assert (await doomed.after()).obj is None


async def test_a_restart_brings_pods_back_and_retires_the_nodes_that_are_no_longer_run(tmp_path):
    clock, data_dir = VirtualClock(), tmp_path / "data"
    async with local_cluster(tmp_path, clock, data_dir=data_dir, nodes=2) as cluster:
        await cluster.client.create(NODES, {"metadata": {"name": "foreign"}, "spec": {"unschedulable": True}})
        await cluster.client.create(DEPLOYMENTS, workload("Deployment", replicas=4))
        await run_pod(cluster, initContainers=[container("init")])
        await run_pod(cluster, name="once", restartPolicy="Never")
        done = await run_pod(cluster, name="done", restartPolicy="Never", script={"after": 1})
        before = (await done.after(1)).obj
    async with local_cluster(tmp_path, clock, data_dir=data_dir, nodes=1) as cluster:
        web = await PodView(cluster).after()
        assert (web.state("init"), web.ready) == ("running", False)
        await web.after(1)
        assert (web.ready, web["main"]["restartCount"]) == (True, 1)
        assert web["main"]["lastState"]["terminated"]["reason"] == "ContainerStatusUnknown"
        assert (await PodView(cluster, "once").after()).phase == "Failed"
        assert (await PodView(cluster, "done").after(90)).obj == before
        assert [name_of(node) for node in await cluster.client.list(NODES)] == ["foreign", "node-0"]
        replicas = await cluster.client.list(PODS, "default", labels="app=web")
        assert [(each["spec"]["nodeName"], is_true(each, "Ready")) for each in replicas] == [("node-0", True)] * 4
