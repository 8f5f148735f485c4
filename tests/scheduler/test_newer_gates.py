"""Declared features and preemption for resizes, with the nodes' real agents."""

import pytest

from kubette.api.conditions import condition_of
from kubette.api.ids import NODES, PODS, PRIORITY_CLASSES
from kubette.api.objects import Key
from kubette.api.status import Forbidden

FEATURES = {"NodeDeclaredFeatures": True}
PREEMPTION = {"InPlacePodVerticalScalingSchedulerPreemption": True}


def size(cpu):
    return {key: {"cpu": str(cpu), "memory": "1Gi"} for key in ("requests", "limits")}


async def create(cluster, name, cpu=1, **spec):
    spec["containers"] = [{"name": "main", "image": "app", "resources": size(cpu)}]
    await cluster.client.create(PODS, {"metadata": {"name": name, "namespace": "default"}, "spec": spec})
    return await get(cluster, name)


async def get(cluster, name):
    await cluster.advance(2)
    return await cluster.client.get(PODS, Key("default", name))


async def resize(cluster, name, cpu):
    pod = await get(cluster, name)
    pod["spec"]["containers"][0]["resources"] = size(cpu)
    await cluster.client.patch(
        PODS, Key("default", name), {"spec": {"containers": pod["spec"]["containers"]}}, "resize"
    )


async def sizes(cluster):
    await cluster.advance(5)
    pods = await cluster.client.list(PODS, "default")
    return {pod["metadata"]["name"]: pod["status"]["containerStatuses"][0]["allocatedResources"]["cpu"] for pod in pods}


async def test_a_pod_waits_for_a_node_that_declares_what_it_needs(start_cluster):
    cluster = await start_cluster(nodes=0, controllers=("serviceaccount",), feature_gates=FEATURES)
    node, status = Key("", "old"), {"capacity": {"cpu": "8", "memory": "8Gi", "pods": "9"}}
    await cluster.client.create(NODES, {"metadata": {"name": "old"}, "status": status})
    await cluster.client.patch(NODES, node, {"spec": {"taints": None}})
    await cluster.settle()
    assert (await create(cluster, "plain"))["spec"]["nodeName"] == "old"
    waiting = await create(cluster, "isolated", hostUsers=False)
    assert "1 node(s) didn't match Pod's required features" in condition_of(waiting, "PodScheduled")["message"]
    with pytest.raises(Forbidden, match='features GuaranteedQoSPodCPUResize which are not available on node "old"'):
        await resize(cluster, "plain", 2)
    await cluster.client.patch(NODES, node, {"status": {"declaredFeatures": ["UserNamespacesSupport"]}}, "status")
    assert (await get(cluster, "isolated"))["spec"]["nodeName"] == "old"


async def test_an_agent_declares_what_it_can_do_and_refuses_the_rest(start_cluster):
    cluster = await start_cluster(nodes=2, feature_gates=FEATURES, simulated_machines={"node-1": "os=windows"})
    await cluster.settle()
    declared = (await cluster.client.get(NODES, Key("", "node-0")))["status"]["declaredFeatures"]
    mounts_and_groups = ["RecursiveReadOnlyMounts", "SupplementalGroupsPolicy"]
    assert declared == ["GuaranteedQoSPodCPUResize", *mounts_and_groups, "UserNamespacesSupport"]
    await create(cluster, "isolated", hostUsers=False)
    await resize(cluster, "isolated", 2)
    assert await sizes(cluster) == {"isolated": "2"}
    refused = await create(cluster, "misplaced", hostUsers=False, nodeName="node-1")
    assert refused["status"]["reason"] == "PodFeatureUnsupported"


@pytest.fixture
def full_node(start_cluster):
    async def fill(gates, policy="PreemptLowerPriority"):
        cluster = await start_cluster(nodes=1, feature_gates=gates)
        await cluster.settle()
        for name, value, cpu in (("least", 1, 2), ("less", 2, 2), ("grower", 3, 2), ("more", 4, 2)):
            priority = {"metadata": {"name": name}, "value": value, "preemptionPolicy": policy}
            await cluster.client.create(PRIORITY_CLASSES, priority)
            await create(cluster, name, cpu, priorityClassName=name)
        return cluster

    return fill


FULL = {"least": "2", "less": "2", "grower": "2", "more": "2"}


async def test_a_resize_preempts_as_little_as_it_must_once_the_node_allows_it(full_node):
    cluster = await full_node(PREEMPTION)

    async def disable(*owners):
        policy = {"podPreemptionPolicy": {"disableResizePreemption": list(owners)}}
        await cluster.client.patch(NODES, Key("", "node-0"), {"spec": policy})

    await resize(cluster, "grower", 7)
    assert await sizes(cluster) == FULL
    await disable("example.com/autoscaler")
    await resize(cluster, "least", 4)
    await resize(cluster, "grower", 4)
    assert await sizes(cluster) == FULL
    await disable()
    assert await sizes(cluster) == {"less": "2", "grower": "4", "more": "2"}
    await resize(cluster, "less", 3)
    await resize(cluster, "more", 4)
    assert await sizes(cluster) == {"grower": "4", "more": "4"}


@pytest.mark.parametrize(("gates", "policy"), [({}, "PreemptLowerPriority"), (PREEMPTION, "Never")])
async def test_otherwise_a_resize_waits(full_node, gates, policy):
    cluster = await full_node(gates, policy)
    await resize(cluster, "grower", 4)
    assert await sizes(cluster) == FULL
    assert condition_of(await get(cluster, "grower"), "PodResizePending")["reason"] == "Deferred"
