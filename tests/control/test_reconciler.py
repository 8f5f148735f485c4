import asyncio

import pytest

from kubette.api.ids import CONFIG_MAPS, EVENTS, SECRETS
from kubette.api.objects import Key, controller_reference
from kubette.api.status import ServiceUnavailable
from kubette.base.clock import RealClock, VirtualClock
from kubette.base.tasks import Tasks
from kubette.base.work import NotSettled
from kubette.cluster.running import ADMIN
from kubette.control.reconciler import Reconciler
from kubette.control.triggers import by_controller, own, owned

KEY = Key("default", "a")


@pytest.fixture
async def run(api):
    """Runs a function as a reconciler of ConfigMaps, and creates one."""
    async with Tasks() as tasks:

        async def start(function):
            class Example(Reconciler):
                name, reconcile = "example", function

                def triggers(self):
                    return (own(CONFIG_MAPS, fields="metadata.name=a"), owned(SECRETS, "ConfigMap"))

            Example(api.running.plane.context(ADMIN, "example", tasks)).start()
            await api.client.create(CONFIG_MAPS, {"metadata": KEY._asdict()})

        yield start


async def test_a_key_does_not_run_again_until_the_cache_shows_its_writes(api, run):
    async def make_one_secret(self, key):
        owner = await self.client.get(CONFIG_MAPS, key)
        if not self.informers[SECRETS].index(by_controller).count(owner["metadata"]["uid"]):
            self.queue.add(key)
            metadata = {"generateName": "s-", "namespace": "default", "ownerReferences": [controller_reference(owner)]}
            await self.client.create(SECRETS, {"metadata": metadata})

    await run(make_one_secret)
    await api.settle()
    assert len(await api.client.list(SECRETS, "default")) == 1


async def test_a_reconciler_wakes_when_it_asked_to(api, run):
    start, woken = api.clock.now(), []

    async def hourly(self, _):
        woken.append(self.clock.now() - start)
        return self.clock.now() + 3600

    await run(hourly)
    await api.advance(2.5 * 3600)
    assert woken == [0, 3600, 7200]


async def test_failures_back_off_and_do_not_keep_the_cluster_busy(api, run):
    start, tried = api.clock.now(), []

    async def fail(self, _):
        tried.append(round(self.clock.now() - start, 2))
        raise ServiceUnavailable("not now")

    await run(fail)
    await api.advance(0.2)
    assert tried == [0, 0.01, 0.03, 0.07, 0.15]


async def test_a_cluster_that_never_settles_names_its_busiest_key(api, run):
    async def fidget(self, key):
        self.queue.add(key)

    await run(fidget)
    with pytest.raises(NotSettled, match="Busiest: example default/a"):
        await api.clock.settle(limit=0.1)


async def test_a_repeated_event_is_counted_up_to_a_limit(api, run):
    async def complain(self, key):
        obj = await self.client.get(CONFIG_MAPS, key)
        for _ in range(40):
            self.events.warning(obj, "Noisy", "again")

    await run(complain)
    await api.settle()
    assert [(event["reason"], event["count"]) for event in await api.client.list(EVENTS)] == [("Noisy", 25)]


async def test_work_that_sleeps_is_not_waited_for_until_it_wakes():
    clock, steps = VirtualClock(0), []

    async def job():
        with clock.busy("job"):
            await clock.sleep(10)
            for _ in range(5):
                await asyncio.sleep(0)
            steps.append(clock.now())

    task = asyncio.create_task(job())
    await clock.advance(9)
    assert steps == []
    await clock.advance(5)
    assert (steps, task.done()) == ([10], True)


async def test_a_real_timer_is_never_early():
    clock = RealClock()
    due = clock.now() + 0.01
    await clock.sleep(0.01)
    assert clock.now() >= due
