import pytest

from kubette.api.ids import DEPLOYMENTS, ENDPOINT_SLICES, NODES, SERVICES
from kubette.api.objects import Key
from kubette.controllers.endpoints.topology import zones_served
from kubette.node.node_status import NodeSpec
from tests.support.workloads import workload

ZONE = "topology.kubernetes.io/zone"


@pytest.mark.parametrize(
    ("homes", "nodes", "served"),
    [
        ("ab", "ab", "ab"),
        ("aaaa", "ab", "aabb"),
        ("aabb", "aaab", "aaba"),
        ("aaabb", "ab", ""),
        ("aaaabbb", "ab", "aaaabbb"),
        ("aab", "ab", ""),
        ("ab", "abc", ""),
        ("aa", "a", ""),
        ("", "ab", ""),
        (["a", ""], "ab", ""),
        ("ab", ["a", "b", ""], ""),
    ],
)
def test_endpoints_are_shared_out_by_cpu_unless_one_would_be_overloaded(homes, nodes, served):
    assert zones_served(list(homes), [(zone, 1000) for zone in nodes]) == list(served)


async def test_automatic_hints_follow_the_nodes(start_cluster):
    cluster = await start_cluster(nodes=0)
    for zone in "ab":
        await cluster.running.nodes.add(NodeSpec(zone, labels={ZONE: zone}))
    meta = {"name": "web", "namespace": "default", "annotations": {"service.kubernetes.io/topology-mode": "Auto"}}
    spec = {"selector": {"app": "web"}, "ports": [{"port": 80}], "trafficDistribution": "PreferClose"}
    await cluster.client.create(SERVICES, {"metadata": meta, "spec": spec})
    await cluster.client.create(DEPLOYMENTS, workload("Deployment", replicas=2, pod={"nodeSelector": {ZONE: "a"}}))

    async def hints():
        await cluster.settle()
        [found] = await cluster.client.list(ENDPOINT_SLICES, labels="kubernetes.io/service-name=web")
        return sorted(each["hints"]["forZones"][0]["name"] for each in found["endpoints"] if "hints" in each)

    assert await hints() == ["a", "b"]
    await cluster.client.patch(NODES, Key("", "b"), {"metadata": {"labels": {ZONE: None}}})
    assert await hints() == []
