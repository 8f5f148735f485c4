"""Nodes that lose the API server, and pods that nobody else will remove."""

import pytest

from kubette.api.conditions import condition_of
from kubette.api.ids import DEPLOYMENTS, ENDPOINT_SLICES, ENDPOINTS, NODES, PODS, SERVICES, STATEFUL_SETS
from kubette.api.objects import Key, is_terminating, key_of, name_of, uid_of
from kubette.controllers.cluster import pod_collector
from kubette.controllers.cluster.node_taints import ZoneHealth, is_being_emptied
from kubette.node.node_status import NodeSpec
from kubette.rules.pods import is_ready, node_name_of
from kubette.rules.taints import UNREACHABLE, taints_of
from tests.support.pods import PodView, pod, run_pod
from tests.support.workloads import workload

WEB, FIRST = Key("default", "web"), Key("", "node-0")
GRACE, TOLERATION = 50, 300


async def health(cluster, key=FIRST):
    node = await cluster.client.get(NODES, key)
    return condition_of(node, "Ready")["status"], {(taint["key"], taint["effect"]) for taint in taints_of(node)}


async def being_emptied(cluster):
    return [name_of(node) for node in await cluster.client.list(NODES) if is_being_emptied(node)]


async def serving_nodes(cluster):
    """As both kinds of endpoints have them."""
    [found] = await cluster.client.list(ENDPOINT_SLICES, labels="kubernetes.io/service-name=web")
    nodes = sorted(each["nodeName"] for each in found["endpoints"] if each["conditions"]["ready"])
    [subset] = (await cluster.client.get(ENDPOINTS, WEB))["subsets"]
    assert sorted(each["nodeName"] for each in subset.get("addresses", ())) == nodes
    return nodes


@pytest.fixture
async def served(cluster):
    """One pod of a Service on each of three nodes."""
    await cluster.client.create(DEPLOYMENTS, workload("Deployment", replicas=3))
    service = {"metadata": WEB._asdict(), "spec": {"selector": {"app": "web"}, "ports": [{"port": 80}]}}
    await cluster.client.create(SERVICES, service)
    await cluster.settle()
    assert await serving_nodes(cluster) == ["node-0", "node-1", "node-2"]
    return cluster


async def test_a_node_that_is_cut_off_goes_unready_is_tainted_and_its_pods_leave_endpoints(served):
    served.running.nodes.partition("node-0")
    await served.advance(GRACE - 1)
    assert await health(served) == ("True", set())
    await served.advance(1)
    assert await health(served) == ("Unknown", {(UNREACHABLE, "NoSchedule"), (UNREACHABLE, "NoExecute")})
    assert await serving_nodes(served) == ["node-1", "node-2"]


async def test_each_pod_is_evicted_after_its_own_toleration(served):
    toleration = {"key": UNREACHABLE, "operator": "Exists", "effect": "NoExecute"}
    hasty = await run_pod(served, name="hasty", tolerations=[toleration | {"tolerationSeconds": 20}])
    patient = await run_pod(served, name="patient", tolerations=[toleration])
    [usual] = await served.client.list(PODS, labels="app=web", fields="spec.nodeName=node-0")
    usual = PodView(served, name_of(usual))
    served.running.nodes.partition("node-0")
    assert not is_terminating((await hasty.after(GRACE + 19)).obj)
    assert is_terminating((await hasty.after(1)).obj)
    assert hasty.condition("DisruptionTarget")["reason"] == "DeletionByTaintManager"
    assert not is_terminating((await usual.after(TOLERATION - 21)).obj)
    assert is_terminating((await usual.after(1)).obj)
    assert not is_terminating((await patient.after(60)).obj)
    assert len(nodes := await serving_nodes(served)) == 3
    assert "node-0" not in nodes

    served.running.nodes.heal("node-0")
    await served.advance(10)
    assert [name_of(each) for each in await served.client.list(PODS, fields="spec.nodeName=node-0")] == ["patient"]


async def test_on_recovery_the_surviving_pods_are_ready_again_and_stay(served):
    before = await served.client.list(PODS)
    served.running.nodes.partition("node-0")
    await served.advance(GRACE + 100)
    served.running.nodes.heal("node-0")
    await served.advance(10)
    assert await health(served) == ("True", set())
    assert await serving_nodes(served) == ["node-0", "node-1", "node-2"]
    await served.advance(TOLERATION)
    after = await served.client.list(PODS)
    assert [(uid_of(each), each["status"]["containerStatuses"]) for each in after] == [
        (uid_of(each), each["status"]["containerStatuses"]) for each in before
    ]


@pytest.mark.parametrize("way_out", ["heal", "out-of-service", "delete the node"])
async def test_a_stateful_pod_is_replaced_only_once_it_is_known_to_be_gone(cluster, way_out):
    await cluster.client.create(STATEFUL_SETS, workload("StatefulSet"))
    view = await PodView(cluster, "web-0").after()
    first, node = uid_of(view.obj), node_name_of(view.obj)
    cluster.running.nodes.partition(node)
    await view.after(GRACE + TOLERATION + 100)
    assert [(uid_of(each), is_terminating(each)) for each in await cluster.client.list(PODS)] == [(first, True)]
    if way_out == "heal":
        cluster.running.nodes.heal(node)
    elif way_out == "out-of-service":
        taint = {"key": "node.kubernetes.io/out-of-service", "effect": "NoExecute"}
        await cluster.client.patch(NODES, Key("", node), {"spec": {"taints": [taint]}})
    else:
        await cluster.client.delete(NODES, Key("", node))
    await view.after(pod_collector.QUARANTINE_SECONDS)
    assert (uid_of(view.obj) != first, view.ready) == (True, True)


async def test_nothing_is_evicted_while_all_nodes_are_unready(served):
    nodes = served.running.nodes
    for name in nodes.names:
        nodes.partition(name)
        await served.advance(20)
    await served.advance(GRACE + TOLERATION + 60)
    assert await being_emptied(served) == []
    assert [(is_ready(each), is_terminating(each)) for each in await served.client.list(PODS)] == [(False, False)] * 3
    nodes.heal("node-0")
    await served.advance(20)
    assert await being_emptied(served) == ["node-1", "node-2"]


async def test_a_zone_is_emptied_node_by_node_and_not_at_all_while_most_of_it_is_unready(start_cluster):
    cluster = await start_cluster(nodes=1)
    nodes = cluster.running.nodes
    for zone, size in (("few", 4), ("most", 4), ("all", 3)):
        for number in range(size):
            await nodes.add(NodeSpec(f"{zone}-{number}", labels={"topology.kubernetes.io/zone": zone}))
    await cluster.settle()
    await cluster.advance(1)
    for name in ("few-0", "few-1", "most-0", "most-1", "most-2", "all-0", "all-1", "all-2"):
        nodes.partition(name)
    seen = []
    for seconds in (GRACE - 1, 9, 1, 10, 100):
        await cluster.advance(seconds)
        seen.append([name.partition("-")[0] for name in await being_emptied(cluster)])
    one, two = ["all", "few"], ["all", "all", "few", "few"]
    assert seen == [one, one, two, ["all", *two], ["all", *two]]


@pytest.mark.parametrize(
    ("ready", "unready", "interval"), [(1, 2, 10), (2, 3, None), (3, 3, 10), (0, 9, 10), (20, 30, None), (20, 31, 100)]
)
def test_the_pace_of_a_zone(ready, unready, interval):
    assert ZoneHealth(ready, unready).eviction_interval() == interval


async def test_a_pod_of_a_missing_node_is_collected_unless_the_node_turns_up(cluster):
    lost = await run_pod(cluster, name="lost", nodeName="never")
    early = await run_pod(cluster, name="early", nodeName="late")
    assert (await lost.after(pod_collector.QUARANTINE_SECONDS - 1)).obj
    await cluster.running.nodes.add(NodeSpec("late"))
    assert (await lost.after(1)).obj is None
    assert (await early.after(60)).ready


async def test_a_pod_that_is_deleted_before_it_has_a_node_is_marked_failed(cluster):
    unplaced = pod(nodeName="", schedulerName="nobody")
    unplaced["metadata"]["finalizers"] = ["example.com/held"]
    await cluster.client.create(PODS, unplaced)
    assert (await PodView(cluster).delete()).phase == "Failed"


async def test_the_oldest_of_too_many_finished_pods_are_collected(cluster, monkeypatch):
    monkeypatch.setattr(pod_collector, "MOST_FINISHED_PODS", 2)
    await run_pod(cluster, name="running")
    for name in ("d", "c", "b", "a"):
        view = await run_pod(cluster, name=name, restartPolicy="Never")
        cluster.running.nodes.finish(key_of(view.obj))
        await cluster.advance(1)
    assert [name_of(each) for each in await cluster.client.list(PODS)] == ["a", "b", "running"]
