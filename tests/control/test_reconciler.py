import asyncio
import contextvars

import pytest

from kubette.api.ids import CONFIG_MAPS, EVENTS, SECRETS
from kubette.api.objects import Key, controller_reference
from kubette.api.status import ServiceUnavailable
from kubette.base.clock import RealClock, VirtualClock
from kubette.base.tasks import Tasks
from kubette.base.work import NotSettled
from kubette.client.journal import Written, journal, note
from kubette.cluster.running import ADMIN
from kubette.control import events
from kubette.control.queue import WorkQueue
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


async def test_similar_events_are_combined_from_the_tenth_until_there_is_a_pause(api, run):
    async def tell(self, key):
        obj = await self.client.get(CONFIG_MAPS, key)
        for number in range(12):
            self.events.normal(obj, "Made", f"pod {number}")
        await self.clock.sleep(601)
        self.events.normal(obj, "Made", "another")

    await run(tell)
    await api.advance(601)
    assert [(event["message"], event["count"]) for event in await api.client.list(EVENTS)] == [
        *((f"pod {number}", 1) for number in range(9)),
        ("(combined from similar events): pod 11", 3),
        ("another", 1),
    ]


async def test_a_backlog_of_events_is_bounded_and_keeps_its_order(api, run, monkeypatch):
    monkeypatch.setattr(events, "MOST_UNWRITTEN", 80)

    async def flood(self, key):
        obj = await self.client.get(CONFIG_MAPS, key)
        for number in range(100):
            subject = obj | {"metadata": obj["metadata"] | {"name": f"n{number // 2:02}"}}
            self.events.normal(subject, "Twice", "hello")

    await run(flood)
    await api.settle()
    written = [(event["involvedObject"]["name"], event["count"]) for event in await api.client.list(EVENTS)]
    assert written == [(f"n{number:02}", 2) for number in range(40)]


async def test_an_update_of_a_cached_object_keeps_its_managed_fields(api, run):
    async def fill(self, key):
        cached = self.informers.informer(CONFIG_MAPS, fields="metadata.name=a").cache[key]
        assert "managedFields" not in cached["metadata"]
        if "data" in cached:
            await self.client.update(CONFIG_MAPS, cached | {"data": cached["data"] | {"b": "2"}})

    await run(fill)
    mine = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": KEY._asdict(), "data": {"a": "1"}}
    await api.client.apply(CONFIG_MAPS, mine, "user")
    await api.settle()
    owners = (await api.client.get(CONFIG_MAPS, KEY))["metadata"]["managedFields"]
    assert {each["manager"]: [*each["fieldsV1"]["f:data"]] for each in owners} == {"user": ["f:a"], "example": ["f:b"]}


async def test_a_key_at_rest_gathers_its_changes_and_holds_up_no_other():
    clock, runs = RealClock(), []

    async def work(key):
        runs.append(key)
        if len(runs) == 1:
            queue.rest(key, 0.2)
        elif key == "small":
            for _ in range(3):
                queue.add("large")
                await asyncio.sleep(0)

    async with Tasks() as tasks:
        queue, start = WorkQueue("example", clock, tasks, work, 1), clock.now()
        queue.start()
        queue.add("large")
        queue.add("small")
        await clock.settle()
    assert (runs, clock.now() >= start + 0.2) == (["large", "small", "large"], True)


def test_a_journal_notes_nothing_from_a_task_that_outlives_it():
    with journal() as writes:
        inherited = contextvars.copy_context()
    inherited.run(note, Written(SECRETS, KEY, 1, ""))
    assert writes == []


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
