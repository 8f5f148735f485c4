"""Two servers on one etcd, on the test's loop. The second hears from etcd through a relay that can lag or break."""

import asyncio
import contextlib
import contextvars
import logging
import uuid
from typing import NamedTuple

import pytest

from kubette.api.ids import CONFIG_MAPS, ENDPOINT_SLICES, ENDPOINTS, LEASES, RESOURCE_QUOTAS, SERVICE_ACCOUNTS, SERVICES
from kubette.api.objects import Key, name_of
from kubette.api.request import Options, Request
from kubette.api.status import ApiError, Forbidden, ServiceUnavailable, Timeout
from kubette.base.clock import RealClock
from kubette.base.tasks import Tasks
from kubette.cluster import components, election
from kubette.cluster.identities import SCHEDULER
from kubette.cluster.running import ADMIN
from kubette.kinds.service import pools, servers
from kubette.store.etcd import store as etcd_module
from tests.support.clusters import Kubectl, local_cluster
from tests.support.etcd import Relay, etcd_cluster, eventually

KUBERNETES = Key("default", "kubernetes")


class Pair(NamedTuple):
    one: object
    two: object
    relay: Relay


@pytest.fixture(scope="module")
def etcd(tmp_path_factory):
    with etcd_cluster(tmp_path_factory.mktemp("etcd"), size=1) as cluster:
        yield cluster


@pytest.fixture
async def pair(etcd, tmp_path, caplog, monkeypatch):
    monkeypatch.setattr(servers, "RENEW_SECONDS", 0.3)
    settings = etcd.settings(f"/{uuid.uuid4()}") | {"api_only": True}
    async with Relay(etcd.members[0]) as relay, contextlib.AsyncExitStack() as stack:
        starts = [
            local_cluster(tmp_path / "one", RealClock(), **settings),
            local_cluster(tmp_path / "two", RealClock(), **settings | {"etcd": (relay.address,)}),
        ]
        # At once, so that they race to make the cluster.
        yield Pair(*await asyncio.gather(*map(stack.enter_async_context, starts)), relay)
        relay.delay = 0
    assert not [record for record in caplog.get_records("call") if record.levelno >= logging.ERROR]


def named(name, **content):
    return {"metadata": {"name": name, "namespace": "default"}, **content}


def listing(server, **options):
    return server.client.send(Request("list", CONFIG_MAPS, "default", options=Options.of(**options)))


async def test_a_lagging_server_shows_what_the_other_has_acknowledged(pair, monkeypatch):
    one, two, relay = pair
    relay.delay = 0.1
    await one.client.create(CONFIG_MAPS, named("a"))
    assert await two.client.find(CONFIG_MAPS, Key("default", "a"))
    made = await one.client.create(CONFIG_MAPS, named("b"))
    await two.client.update(CONFIG_MAPS, made | {"data": {"a": "b"}})
    version = (await one.client.create(CONFIG_MAPS, named("c")))["metadata"]["resourceVersion"]
    assert len((await listing(two, resourceVersion=version)).documents) == 3
    with pytest.raises(Timeout, match="Too large resource version"):
        await listing(two, resourceVersion=10**9)

    await one.client.create(CONFIG_MAPS, named("d"))
    first = await listing(one, limit=1)
    await one.client.delete(CONFIG_MAPS, Key("default", "b"))
    rest = await listing(two, **{"continue": first.metadata["continue"]})
    assert [each.key.name for each in (*first.documents, *rest.documents)] == ["a", "b", "c", "d"]

    await one.client.create(SERVICE_ACCOUNTS, named("robot"))
    token = (await one.client.act(SERVICE_ACCOUNTS, Key("default", "robot"), "token", {"spec": {}}))["status"]["token"]
    user, _ = await two.running.plane.authenticator.review_token(token, ())
    assert user.name == "system:serviceaccount:default:robot"

    store, barriers = two.running.plane.storage.store, []
    synchronize = store._synchronize
    monkeypatch.setattr(store, "_synchronize", lambda deadline: barriers.append(1) or synchronize(deadline))
    await asyncio.gather(*(listing(two) for _ in range(200)))
    assert 0 < len(barriers) < 50


async def test_a_server_that_is_cut_off_says_so_leaves_the_service_and_comes_back(pair, etcd, monkeypatch):
    one, two, relay = pair

    async def lists(*expected):
        subsets = (await one.client.get(ENDPOINTS, KUBERNETES))["subsets"]
        slices = await one.client.list(ENDPOINT_SLICES, "default", "kubernetes.io/service-name=kubernetes")
        ports = sorted(server.running.plane.address[1] for server in expected)
        return all(sorted(each["ports"][0]["port"] for each in found) == ports for found in (subsets, slices))

    async def is_ready():
        return (await asyncio.to_thread(Kubectl(two.kubeconfig).run, "get", "--raw=/readyz")).returncode == 0

    await eventually(lambda: lists(one, two))
    since = (store := one.running.plane.storage.store).revision
    monkeypatch.setattr(etcd_module, "PATIENCE_SECONDS", 1)
    monkeypatch.setattr(servers, "SILENCE_SECONDS", 1.5)
    cache = two.running.plane.context(components.CONTROLLER_MANAGER, "test", tasks := Tasks()).informers[CONFIG_MAPS]
    watch = await two.client.watch(CONFIG_MAPS, "default")
    relay.cut()
    with pytest.raises(ServiceUnavailable, match="cannot reach etcd"):
        await two.client.create(CONFIG_MAPS, named("refused"))
    assert not await is_ready()
    await listing(two, resourceVersion=0)
    await eventually(lambda: lists(one))

    await one.client.create(CONFIG_MAPS, named("missed"))
    await one.client.create(CONFIG_MAPS, named("also-missed"))
    etcd.compact()
    monkeypatch.undo()
    relay.heal()
    assert [(kind, document.decode()["code"]) for kind, document in await watch.next()] == [("ERROR", 410)]
    await eventually(lambda: Key("default", "missed") in cache)
    await eventually(is_ready)
    await eventually(lambda: lists(one, two))
    assert all(change.record.decode()["ports"] for change in store.changes(str(ENDPOINT_SLICES), since))
    await tasks.close()


async def outcomes(*writes):
    found = await asyncio.gather(*writes, return_exceptions=True)
    assert all(isinstance(each, dict | ApiError) for each in found), found
    return [each for each in found if isinstance(each, dict)]


async def test_no_address_or_node_port_is_given_twice(pair, monkeypatch):
    monkeypatch.setattr(pools, "NODE_PORTS", range(30000, 30008))
    spec = {"type": "NodePort", "ports": [{"port": 80}]}
    made = await outcomes(*(pair[n % 2].client.create(SERVICES, named(f"s{n}", spec=spec)) for n in range(12)))
    assert sorted(each["spec"]["ports"][0]["nodePort"] for each in made) == list(range(30000, 30008))
    spec = {"clusterIP": "10.96.0.77", "ports": [{"port": 80}]}
    assert len(await outcomes(*(pair[n % 2].client.create(SERVICES, named(f"t{n}", spec=spec)) for n in range(6)))) == 1


async def test_a_recount_between_a_charge_and_its_write_lets_nothing_past_a_quota(pair):
    one, two, _ = pair
    hard, quota = {"configmaps": "1"}, Key("default", "q")

    async def recount():
        status = {"hard": hard, "used": {"configmaps": "0"}}
        await two.client.update_status(RESOURCE_QUOTAS, await two.client.get(RESOURCE_QUOTAS, quota), status)

    await one.client.create(RESOURCE_QUOTAS, named("q", spec={"hard": hard}))
    await recount()
    store = one.running.plane.storage.store
    swap = store.swap

    async def overtaken(resource, *rest):
        if resource == "configmaps":
            store.swap = swap
            # In a context of its own, as another process is.
            await asyncio.create_task(meanwhile(), context=contextvars.Context())
        return await swap(resource, *rest)

    async def meanwhile():
        await recount()
        await two.client.create(CONFIG_MAPS, named("quicker"))

    store.swap = overtaken
    with pytest.raises(Forbidden, match="exceeded quota"):
        await one.client.create(CONFIG_MAPS, named("slower"))
    assert list(map(name_of, await one.client.list(CONFIG_MAPS, "default"))) == ["quicker"]


async def test_a_leader_that_stalled_cannot_write_and_one_that_stops_hands_over(pair, monkeypatch):
    monkeypatch.setattr(election, "LEASE_SECONDS", 1)
    monkeypatch.setattr(election, "RETRY_SECONDS", 0.1)
    terms, stalled = {"one": [], "two": []}, asyncio.Event()
    real_round = election.Election._round

    async def round_(self):
        if stalled.is_set() and self._clock is pair.one.clock:
            await asyncio.Future()
        await real_round(self)

    def stand(name, tasks):
        plane = getattr(pair, name).running.plane
        components._run(plane, tasks, "kube-scheduler", SCHEDULER, lambda _, of: terms[name].append(of(ADMIN)))

    async def holder():
        return (await pair.two.client.get(LEASES, Key("kube-system", "kube-scheduler")))["spec"]["holderIdentity"]

    monkeypatch.setattr(election.Election, "_round", round_)
    async with Tasks() as first, Tasks() as second:
        stand("one", first)
        [former] = await eventually(lambda: terms["one"])
        await former.create(CONFIG_MAPS, named("in-time"))
        stalled.set()
        stand("two", second)
        [present] = await eventually(lambda: terms["two"])
        with pytest.raises(ApiError, match="this server no longer leads kube-scheduler"):
            await former.create(CONFIG_MAPS, named("too-late"))
        await present.create(CONFIG_MAPS, named("next"))
        assert list(map(name_of, await present.list(CONFIG_MAPS, "default"))) == ["in-time", "next"]
        await first.close()
        assert await holder()
        await second.close()
        assert not await holder()
