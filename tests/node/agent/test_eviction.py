"""On simulated nodes, which have 32Gi of memory, 100Gi of disk and 32768 process ids."""

import json

import pytest

from kubette.api.conditions import is_true
from kubette.api.ids import NODES, PODS, PRIORITY_CLASSES
from kubette.api.objects import Key
from kubette.base.errors import UserError
from kubette.node.health.image_collector import ImageCollector
from kubette.node.kubelet_config import KubeletConfig
from kubette.node.runtime import DiskStats, ImageStatus
from tests.support.pods import container, run_pod

NODE = Key("", "node-0")


@pytest.fixture
def configured(start_cluster, tmp_path):
    async def start(**fields):
        identity = {"apiVersion": "kubelet.config.k8s.io/v1beta1", "kind": "KubeletConfiguration"}
        (path := tmp_path / "kubelet.json").write_text(json.dumps(identity | fields))
        cluster = await start_cluster(kubelet_config=path)
        await cluster.client.create(PRIORITY_CLASSES, {"metadata": {"name": "high"}, "value": 1000})
        await cluster.settle()
        return cluster

    return start


async def using(cluster, name, memory, request=None, script=None, **spec):
    main = container(resources={"requests": {"memory": request}} if request else {})
    return await run_pod(cluster, main, name=name, script={"memory": memory, **(script or {})}, **spec)


async def use(cluster, view, memory):
    await cluster.client.patch(PODS, view.key, {"metadata": {"annotations": {"kubette.dev/memory": memory}}})


async def has(cluster, kind):
    return is_true(await cluster.client.get(NODES, NODE), kind)


async def order_of_eviction(cluster, *views):
    order = []
    for _ in range(2 * len(views)):
        await cluster.advance(1)
        order += [v.key.name for v in views if (await v.after()).phase == "Failed" and v.key.name not in order]
    return order


async def test_allocatable_leaves_out_what_is_reserved(configured):
    cluster = await configured(
        podsPerCore=2,
        kubeReserved={"cpu": "500m", "memory": "1Gi"},
        systemReserved={"memory": "1Gi"},
        evictionHard={"memory.available": "1Gi", "nodefs.available": "10%"},
    )
    allocatable = (await cluster.client.get(NODES, NODE))["status"]["allocatable"]
    assert allocatable == {"cpu": "7500m", "memory": "29Gi", "ephemeral-storage": "90Gi", "pods": "16"}


async def test_more_than_there_is_cannot_be_reserved(configured):
    with pytest.raises(UserError, match="take 9 of cpu, and node-0 has only 8"):
        await configured(kubeReserved={"cpu": "9"})


async def test_pods_go_by_excess_then_priority_then_size_and_critical_ones_never(configured):
    cluster = await configured(evictionHard={"memory.available": "1Gi"})
    views = [
        await using(cluster, "within", "4Gi", "5Gi"),
        await using(cluster, "important", "4Gi", "1Gi", priorityClassName="high"),
        await using(cluster, "slightly", "4Gi", "3Gi"),
        await using(cluster, "greedy", "2Gi"),
        critical := await using(cluster, "critical", "1Gi", priorityClassName="system-node-critical"),
    ]
    await use(cluster, critical, "32Gi")
    assert await order_of_eviction(cluster, *views) == ["greedy", "slightly", "important", "within"]


async def test_a_hard_threshold_gives_no_time_and_reclaims_its_minimum(configured):
    cluster = await configured(
        evictionHard={"memory.available": "2Gi"}, evictionMinimumReclaim={"memory.available": "3Gi"}
    )
    base = await using(cluster, "base", "20Gi", "29Gi")
    views = [await using(cluster, f"p{n}", f"{n}Gi", script={"stop-after": 20}) for n in (3, 2, 1)]
    await use(cluster, base, "25Gi")
    await cluster.advance(30)
    assert [(await view.after()).phase for view in (*views, base)] == ["Failed", "Failed", "Running", "Running"]
    assert views[0]["main"]["state"]["terminated"]["exitCode"] == 137
    assert await views[0].events("Evicted") == [
        "The node was low on resource: memory. Threshold quantity: 2Gi, available: 1Gi. "
        "Container main was using 3Gi, request is 0, has larger consumption of memory. "
    ]


async def test_a_soft_threshold_waits_and_its_condition_outlasts_it(configured):
    cluster = await configured(
        evictionSoft={"memory.available": "10%"},
        evictionSoftGracePeriod={"memory.available": "1m"},
        evictionMaxPodGracePeriod=20,
    )
    web = await using(cluster, "web", "30Gi", script={"stop-after": 10})
    await web.after(50)
    assert await has(cluster, "MemoryPressure")
    await use(cluster, web, "1Gi")
    await web.after(4)
    await use(cluster, web, "30Gi")
    assert not (await web.after(58)).condition("DisruptionTarget")
    await web.after(16)
    assert (web.status["reason"], web["main"]["state"]["terminated"]["exitCode"]) == ("Evicted", 143)

    tolerant = await run_pod(cluster, name="tolerant", tolerations=[{"operator": "Exists"}])
    assert (tolerant.phase, (await run_pod(cluster, name="plain")).phase) == ("Running", "Failed")
    await cluster.advance(290)
    assert await has(cluster, "MemoryPressure")
    await cluster.advance(20)
    assert not await has(cluster, "MemoryPressure")


async def test_process_ids_are_won_back_by_priority_then_count(configured):
    cluster = await configured(evictionHard={"pid.available": "32763"})
    few = await run_pod(cluster, name="few")
    many = await run_pod(cluster, container("a"), container("b"), name="many")
    high = await run_pod(cluster, *map(container, "abc"), name="high", priorityClassName="high")
    assert await order_of_eviction(cluster, few, many, high) == ["many"]
    assert many.status["message"].startswith("The node was low on resource: pids. Threshold quantity: 32763,")


async def test_dead_containers_are_removed_before_any_pod_is_evicted(configured):
    cluster = await configured(evictionHard={"nodefs.available": str(100 * 2**30 - 15)})
    done = await run_pod(cluster, name="done", restartPolicy="Never", script={"after": 1, "logs": "0123456789"})
    before = (await done.after(2)).status
    web = await run_pod(cluster, script={"logs": "0123456789"})
    assert (await web.after(30)).phase == "Running"
    assert await has(cluster, "DiskPressure")
    assert (await done.after()).status == before


class Shelf:
    def __init__(self, *images):
        self.images = {image.id: image for image in images}

    async def list_images(self):
        return list(self.images.values())

    async def remove_image(self, image_id):
        del self.images[image_id]


@pytest.mark.parametrize(
    ("settings", "available", "removed"),
    [
        ({}, 0, set()),
        ({"image_gc_high_threshold_percent": 85}, 16, set()),
        ({"image_gc_high_threshold_percent": 85}, 15, {"idle"}),
        ({"image_gc_high_threshold_percent": 85}, 0, {"idle", "recent"}),
        ({"image_maximum_gc_age": "15m"}, 100, {"idle"}),
    ],
)
async def test_images_go_by_how_long_they_have_been_unused(settings, available, removed):
    recent, idle, young = (ImageStatus(name, size=6) for name in ("recent", "idle", "young"))
    shelf = Shelf(
        recent._replace(in_use=True), idle, ImageStatus("loaded", pinned=True), ImageStatus("busy", in_use=True)
    )
    collector = ImageCollector(shelf, KubeletConfig(**settings))
    await collector.look(0)
    await collector.look(500)
    shelf.images |= {"recent": recent, "young": young}
    before = set(shelf.images)
    await collector.look(950)
    await collector.tidy(DiskStats(100, available, 100 - available, 0, 0), 1000)
    assert before - set(shelf.images) == removed
