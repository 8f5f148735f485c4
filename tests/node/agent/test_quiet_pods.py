"""What lets one process run 150,000 pods."""

import asyncio
import gc
import itertools
import weakref

import pytest

from kubette.api.ids import PODS
from kubette.base.garbage import Collector
from kubette.node.commons import Commons, Turnstile
from tests.support.pods import PodView, container, pod, run_pod

PROBED = container(readinessProbe={"httpGet": {"port": 80}}, livenessProbe={"httpGet": {"port": 80}})


@pytest.fixture
def no_collector():
    gc.disable()
    yield
    gc.unfreeze()
    gc.enable()


def dicts_held_by(worker, agent):
    """Leaving out what the node's pods share."""
    seen, found, pending = {id(agent.queue), id(agent.host), id(agent.host.runtime)}, [], [worker]
    while pending:
        if id(each := pending.pop()) not in seen and not callable(each) and type(each).__name__ != "Parts":
            seen.add(id(each))
            found += [each] if isinstance(each, dict) else []
            pending += gc.get_referents(each)
    return found


async def test_a_pod_starts_with_one_report_then_rests_and_leaves_no_cycle(cluster, no_collector):
    created = await cluster.client.create(PODS, pod(name="plain"))
    assert (await PodView(cluster, "plain").after()).ready
    assert len(cluster.running.plane.storage.store.changes(str(PODS), int(created["metadata"]["resourceVersion"]))) == 1
    agent, tasks = cluster.running.nodes.agent("node-0"), len(asyncio.all_tasks())
    web = await run_pod(cluster, PROBED)
    assert (web.ready, len(asyncio.all_tasks())) == (True, tasks)
    worker = weakref.ref(agent.worker_of(web.key))
    assert not [each for each in dicts_held_by(worker(), agent) if "containers" in each]
    assert (worker().pod["spec"], worker().status()) == (web.obj["spec"], web.status)
    await web.delete()
    assert worker() is None


async def test_a_scripted_probe_that_has_paused_goes_on_at_its_usual_time(cluster):
    web = await run_pod(cluster, PROBED)
    await web.after(1004)
    cluster.running.nodes.script(ready=False)
    # Its third failure is at 1030 s.
    assert [(await web.after(seconds)).ready for seconds in (25, 1)] == [True, False]


async def test_past_the_burst_normal_events_are_dropped_and_warnings_are_not(cluster, monkeypatch):
    monkeypatch.setattr("kubette.control.events.NORMAL_BURST", 0)
    plain, broken = await run_pod(cluster), await run_pod(cluster, name="broken", script={"pull-error": "true"})
    assert (plain.ready, await plain.events("Started"), bool(await broken.events("Failed"))) == (True, [], True)


async def test_a_flood_passes_in_order_and_a_few_at_a_time():
    turnstile, passed, counts = Turnstile(3), [], []

    async def go(number):
        await turnstile.take_turn()
        passed.append(number)

    flood = asyncio.gather(*map(go, range(10)))
    while not flood.done():
        counts.append(len(passed))
        await asyncio.sleep(0)
    assert passed == list(range(10))
    assert max(later - earlier for earlier, later in itertools.pairwise(counts)) <= 3


def test_equal_values_are_shared_until_a_mebibyte_of_others_has_come():
    shared = Commons().shared
    first = shared({"a": "1"})
    assert shared({"a": "1"}) is first
    assert [shared({"a": 1}), shared([1]), shared((1,))] == [{"a": 1}, [1], (1,)]
    shared("x" * 2**20)
    shared("y")
    assert shared({"a": "1"}) is not first


def test_a_frozen_cycle_is_passed_over_until_the_whole_heap_is_searched(no_collector):
    class Loop:
        def __init__(self):
            self.itself, self.ballast = self, [[] for _ in range(40_000)]

    collector, loop = Collector(now=0), Loop()
    collector.collect(now=5)
    gone, loop = weakref.ref(loop), None
    collector.collect(now=10)
    assert gone() is not None
    collector.collect(now=86_400)
    assert gone() is None
