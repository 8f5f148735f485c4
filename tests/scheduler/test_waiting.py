"""Many pods that fit nowhere are not all tried again at each change, and none is forgotten."""

import asyncio
import random

from kubette.api.ids import NODES, PODS, PRIORITY_CLASSES
from kubette.api.objects import Key, is_terminating
from kubette.base.clock import RealClock
from kubette.base.tasks import Tasks
from kubette.rules.pods import node_name_of
from kubette.scheduler import pace
from kubette.scheduler.framework import POD_LEFT
from kubette.scheduler.placement import Profile
from kubette.scheduler.waiting import WOKEN_AT_ONCE, Waiting
from tests.scheduler.offline import Offline, node, on, pod


async def create_pods(scene, names, cpu, **spec):
    containers = [{"name": "main", "image": "app", "resources": {"requests": {"cpu": cpu}}}]
    for name in names:
        meta = {"name": name, "namespace": "default"}
        await scene.client.create(PODS, {"metadata": meta, "spec": {"containers": containers, **spec}})
    await scene.cluster.settle()


async def test_few_of_a_kind_are_tried_for_little_room_and_all_for_enough(scene, monkeypatch):
    await scene.node("small", cpu="1")
    await create_pods(scene, [f"pod-{number:02}" for number in range(50)], "1")
    await create_pods(scene, ["other"], "2")
    tries, choose = [], Profile.choose
    monkeypatch.setattr(Profile, "choose", lambda *words: tries.append(words) or choose(*words))
    await scene.remove("pod-00")
    assert await scene.node_of("pod-01") == "small"
    assert len(tries) <= WOKEN_AT_ONCE + 3
    await scene.node("large", cpu="50")
    assert all(map(node_name_of, await scene.client.list(PODS)))


async def test_preemptors_of_a_kind_all_get_room_though_each_plan_is_interrupted(scene, monkeypatch):
    await scene.client.create(PRIORITY_CLASSES, {"metadata": {"name": "high"}, "value": 10})
    for number in range(12):
        await scene.node(f"node-{number}", cpu="1")
    await create_pods(scene, [f"low-{number}" for number in range(12)], "1")
    monkeypatch.setattr(pace, "_STEPS_A_TURN", 1)
    await create_pods(scene, [f"high-{number}" for number in range(12)], "1", priorityClassName="high")
    victims = list(filter(is_terminating, await scene.client.list(PODS)))
    assert len(victims) == 12
    for victim in victims:
        await scene.client.delete(PODS, Key("default", victim["metadata"]["name"]), grace=0)
    await scene.cluster.settle()
    assert len({node_name_of(each) for each in await scene.client.list(PODS)} - {""}) == 12


async def test_after_a_costly_retry_happenings_gather():
    woken, key = asyncio.Queue(), Key("default", "pod")
    async with Tasks() as tasks:
        waiting = Waiting(RealClock(), tasks, woken.put_nowait)
        waiting.add(key, [POD_LEFT, NODES], seconds=0.1)
        waiting.happened(POD_LEFT)
        assert woken.get_nowait() == [key]
        waiting.add(key, [POD_LEFT, NODES], seconds=0.2)
        for happening in (POD_LEFT, NODES, POD_LEFT):
            waiting.happened(happening)
        assert woken.empty()
        assert await asyncio.wait_for(woken.get(), 30) == [key]
        assert woken.empty()


async def test_a_long_plan_lets_others_run_and_the_next_is_short():
    names = [f"node-{number}" for number in range(100)]
    placed = [on(pod(f"{name}-{number}", None, {"cpu": "100m"}), name) for name in names for number in range(40)]
    offline, urgent = Offline(map(node, names), placed), pod("urgent", None, {"cpu": "1"}, priority=1)
    assert offline.schedule(urgent, random.Random(0)) is None
    planning, turns = asyncio.create_task(offline.plan(urgent)), 0
    while not planning.done():
        turns += 1
        await asyncio.sleep(0)
    assert (len(planning.result().victims), turns > 1) == (10, True)
    steps = offline.state.pace.steps
    assert await offline.plan(urgent) == planning.result()
    assert offline.state.pace.steps - steps <= 6 * len(names)
