"""Where pods go, and when one that waits is tried again."""

import pytest

from kubette.api.ids import NODES, PODS, PRIORITY_CLASSES, REPLICA_SETS, RUNTIME_CLASSES, SERVICES
from kubette.api.objects import Key, is_terminating
from kubette.rules.affinity import PREFERRED, REQUIRED
from kubette.rules.pods import node_name_of
from tests.support.workloads import workload

HOST, ZONE = "kubernetes.io/hostname", "topology.kubernetes.io/zone"
WEB = {"app": "web"}


def only(plugin, **args):
    """A profile in which one plugin decides."""
    score = {"disabled": [{"name": "*"}], "enabled": [{"name": plugin}]}
    return {"plugins": {"score": score}, "pluginConfig": [{"name": plugin, "args": args}]}


def term(labels, key=HOST):
    return {"labelSelector": {"matchLabels": labels}, "topologyKey": key}


def preferring(side, labels, key=HOST):
    return {side: {PREFERRED: [{"weight": 10, "podAffinityTerm": term(labels, key)}]}}


PEAKED = {"shape": [{"utilization": 0, "score": 0}, {"utilization": 50, "score": 10}, {"utilization": 100, "score": 0}]}


@pytest.mark.parametrize(
    ("strategy", "node"),
    [
        ({}, "empty"),
        ({"type": "MostAllocated"}, "full"),
        ({"type": "RequestedToCapacityRatio", "requestedToCapacityRatio": PEAKED}, "half"),
    ],
)
async def test_each_strategy_has_its_favourite(start_scene, strategy, node):
    scene = await start_scene(only("NodeResourcesFit", scoringStrategy=strategy))
    for name, used in (("empty", 0), ("half", 2), ("full", 3)):
        await scene.node(name)
        await scene.pod(name, requests={"cpu": used, "memory": f"{used}Gi"}, nodeName=name)
    assert await scene.favourites(requests={"cpu": "100m"}) == {node}


async def test_balanced_allocation_sends_a_pod_where_the_other_resource_is_used(scene):
    for name, requests in (("cpu", {"cpu": 2, "memory": 0}), ("memory", {"cpu": 0, "memory": "2Gi"})):
        await scene.node(name)
        await scene.pod(name, requests=requests, nodeName=name)
    assert await scene.favourites(requests={"cpu": 1, "memory": 0}) == {"memory"}
    assert await scene.favourites(requests={"cpu": 0, "memory": "1Gi"}) == {"cpu"}


async def test_a_large_image_draws_a_pod_and_a_small_one_does_not(scene):
    images = [{"names": ["large:latest"], "sizeBytes": 800 * 2**20}, {"names": ["small:1"], "sizeBytes": 2**20}]
    await scene.node("stocked", images=images)
    await scene.node("bare")
    assert await scene.favourites(image="large") == {"stocked"}
    assert await scene.favourites(image="small:1") == {"stocked", "bare"}


async def test_preferred_pod_affinity_pulls_and_pushes_in_both_directions(scene):
    for name, zone in (("a1", "a"), ("a2", "a"), ("b1", "b")):
        await scene.node(name, {ZONE: zone})
    await scene.pod("web", WEB, nodeName="a1", affinity=preferring("podAffinity", {"app": "cache"}))
    assert await scene.favourites(affinity=preferring("podAffinity", WEB)) == {"a1"}
    assert await scene.favourites(affinity=preferring("podAntiAffinity", WEB, ZONE)) == {"b1"}
    assert await scene.favourites(labels={"app": "cache"}) == {"a1"}


async def test_one_pod_must_match_all_required_affinity_terms(scene):
    await scene.node("a")
    await scene.pod("web", WEB)
    await scene.pod("front", {"tier": "front"})
    assert not await scene.pod("pod", affinity={"podAffinity": {REQUIRED: [term(WEB), term({"tier": "front"})]}})
    await scene.pod("both", WEB | {"tier": "front"})
    assert await scene.node_of("pod") == "a"


async def test_the_pods_of_a_service_spread_without_asking(scene):
    await scene.node("large", cpu="64", memory="64Gi")
    await scene.node("small")
    await scene.pod("web", WEB, nodeName="large")
    assert await scene.favourites(labels=WEB) == {"large"}
    service = {"metadata": {"name": "web", "namespace": "default"}, "spec": {"selector": WEB, "ports": [{"port": 80}]}}
    await scene.client.create(SERVICES, service)
    assert await scene.favourites(labels=WEB) == {"small"}


async def test_the_pods_of_a_replica_set_spread_over_zones(start_scene):
    scene = await start_scene(only("PodTopologySpread"), controllers=("replicaset",))
    for name in ("a1", "a2", "a3", "b1"):
        await scene.node(name, {ZONE: name[0]})
    await scene.client.create(REPLICA_SETS, workload("ReplicaSet", replicas=2))
    await scene.cluster.settle()
    assert sorted(node_name_of(pod)[0] for pod in await scene.client.list(PODS)) == ["a", "b"]


async def test_overhead_takes_room(scene):
    await scene.node("a")
    sandboxed = {"metadata": {"name": "vm"}, "handler": "vm", "overhead": {"podFixed": {"cpu": "1"}}}
    await scene.client.create(RUNTIME_CLASSES, sandboxed)
    assert not await scene.pod("too-large", requests={"cpu": "3001m"}, runtimeClassName="vm")
    assert await scene.pod("fits", requests={"cpu": "3"}, runtimeClassName="vm")
    assert not await scene.pod("tiny", requests={"cpu": "1m"})
    assert (await scene.complaint("tiny")).startswith("0/1 nodes are available: 1 Insufficient cpu.")


async def test_a_waiting_pod_is_tried_again_only_when_that_may_help(scene):
    await scene.node("a")
    await scene.pod("large", requests={"cpu": 3})
    await scene.pod("wants-room", requests={"cpu": 2})
    await scene.pod("wants-label", nodeSelector={"disk": "fast"})

    async def tries():
        return await scene.failures("wants-room"), await scene.failures("wants-label")

    await scene.cluster.advance(900)
    await scene.pod("small")
    await scene.client.patch(PODS, Key("default", "large"), {"status": {"phase": "Running"}}, "status")
    await scene.client.patch(NODES, Key("", "a"), {"metadata": {"annotations": {"note": "new"}}})
    assert await tries() == (1, 1)
    await scene.remove("small")
    assert await tries() == (2, 1)
    await scene.client.patch(NODES, Key("", "a"), {"metadata": {"labels": {"disk": "fast"}}})
    assert (await tries(), await scene.node_of("wants-label")) == ((3, 1), "a")


@pytest.fixture
async def preempting(scene):
    """Half of node a is free, and kept for the pod `high`. Its victim has yet to leave the other half."""
    for name, value in (("high", 10), ("highest", 20)):
        await scene.client.create(PRIORITY_CLASSES, {"metadata": {"name": name}, "value": value})
    await scene.node("a")
    await scene.pod("victim", requests={"cpu": 2})
    await scene.pod("high", WEB, requests={"cpu": 4}, priorityClassName="high")
    assert (await scene.get("high"))["status"]["nominatedNodeName"] == "a"
    assert is_terminating(await scene.get("victim"))
    return scene


async def test_room_is_kept_for_a_nominated_pod(preempting):
    assert not await preempting.pod("low", requests={"cpu": 1})
    await preempting.remove("victim")
    assert (await preempting.node_of("high"), await preempting.node_of("low")) == ("a", "")


async def test_a_higher_priority_takes_the_room_and_ends_the_nomination(preempting):
    await preempting.pod("low", requests={"cpu": 1})
    assert await preempting.pod("highest", requests={"cpu": 2}, priorityClassName="highest") == "a"
    await preempting.remove("victim")
    assert "nominatedNodeName" not in (await preempting.get("high"))["status"]
    assert await preempting.node_of("low") == "a"


async def test_the_room_is_given_up_when_the_nominated_pod_goes_elsewhere(preempting):
    await preempting.pod("low", requests={"cpu": 1})
    await preempting.node("b")
    assert (await preempting.node_of("high"), await preempting.node_of("low")) == ("b", "a")


async def test_a_nominated_pod_is_nobodys_neighbour_yet(preempting):
    assert not await preempting.pod("friend", affinity={"podAffinity": {REQUIRED: [term(WEB)]}})
    await preempting.remove("victim")
    assert await preempting.node_of("friend") == "a"
