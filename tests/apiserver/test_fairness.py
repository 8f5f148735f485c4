import asyncio
import contextlib

import aiohttp
import pytest
from hypothesis import given
from hypothesis import strategies as st

from kubette.api.ids import CLUSTER_ROLE_BINDINGS, CONFIG_MAPS, FLOW_SCHEMAS, PRIORITY_LEVEL_CONFIGURATIONS
from kubette.api.objects import Key
from kubette.api.status import Invalid
from kubette.apiserver.fairness import gate
from kubette.apiserver.fairness.levels import Level, Waiter
from tests.support.rest import Rest

MAPS = "/api/v1/namespaces/default/configmaps"
LEASE = "/apis/coordination.k8s.io/v1/namespaces/kube-node-lease/leases/n"


class Callers:
    """Sends requests as anybody. One whose query has `hold` stays in the pipeline until `go` is set."""

    def __init__(self, api, session):
        self.api, self._session, self.go, self.served = api, session, asyncio.Event(), []
        api.running.plane.intercept(self._holding)

    def _holding(self, handle):
        async def hold(request):
            if not request.in_process:
                self.served.append(request.user.name)
            if "hold" in request.options:
                await self.go.wait()
            return await handle(request)

        return hold

    async def get(self, path, user="", *groups):
        headers = [("Impersonate-User", user), *(("Impersonate-Group", each) for each in groups)] if user else []
        async with self._session.get(self.api.url + path, headers=headers) as answer:
            await answer.read()
            return answer

    def start(self, count, *words):
        return [asyncio.create_task(self.get(*words)) for _ in range(count)]

    async def metric(self, name, level):
        async with self._session.get(f"{self.api.url}/metrics") as answer:
            lines = (await answer.text()).splitlines()
        start = f'apiserver_flowcontrol_{name}{{priority_level="{level}"}}'
        return float(next(line for line in lines if line.startswith(start)).split()[1])

    async def until(self, name, level, number):
        while await self.metric(name, level) != number:
            pass


@pytest.fixture
async def callers(api):
    everyone = [{"kind": "Group", "name": "system:authenticated"}]
    role = {"kind": "ClusterRole", "name": "cluster-admin"}
    await api.client.create(CLUSTER_ROLE_BINDINGS, {"metadata": {"name": "all"}, "roleRef": role, "subjects": everyone})
    await api.client.create(CONFIG_MAPS, {"metadata": {"name": "one", "namespace": "default"}})
    await api.settle()
    connector = aiohttp.TCPConnector(ssl=Rest(api.kubeconfig).tls, limit=0)
    async with aiohttp.ClientSession(connector=connector) as session:
        yield Callers(api, session)


async def small_level(api, response):
    """Three seats, for the group `tenants`."""
    limited = {"nominalConcurrencyShares": 1, "limitResponse": response}
    await api.client.create(
        PRIORITY_LEVEL_CONFIGURATIONS, {"metadata": {"name": "small"}, "spec": {"type": "Limited", "limited": limited}}
    )
    maps = {"verbs": ["*"], "apiGroups": [""], "resources": ["configmaps"], "namespaces": ["default"]}
    spec = {
        "priorityLevelConfiguration": {"name": "small"},
        "distinguisherMethod": {"type": "ByUser"},
        "rules": [{"subjects": [{"kind": "Group", "group": {"name": "tenants"}}], "resourceRules": [maps]}],
    }
    await api.client.create(FLOW_SCHEMAS, {"metadata": {"name": "tenants"}, "spec": spec})
    await api.settle()


@pytest.mark.parametrize(
    ("schema", "path", "caller"),
    [
        ("exempt", MAPS, ()),
        ("probes", "/readyz", ("ann",)),
        ("global-default", "/version", ("ann",)),
        ("system-node-high", LEASE, ("system:node:n", "system:nodes")),
        ("system-node-high", "/api/v1/nodes/n/status", ("system:node:n", "system:nodes")),
        ("system-nodes", MAPS, ("system:node:n", "system:nodes")),
        ("system-leader-election", LEASE, ("system:serviceaccount:kube-system:a",)),
        ("kube-system-service-accounts", MAPS, ("system:serviceaccount:kube-system:a",)),
        ("service-accounts", LEASE, ("system:serviceaccount:kube-system-not:a",)),
    ],
)
async def test_the_first_schema_that_matches_is_named(callers, schema, path, caller):
    found = await callers.api.client.get(FLOW_SCHEMAS, Key("", schema))
    level = Key("", found["spec"]["priorityLevelConfiguration"]["name"])
    headers = (await callers.get(path, *caller)).headers
    assert headers["X-Kubernetes-PF-FlowSchema-UID"] == found["metadata"]["uid"]
    level = await callers.api.client.get(PRIORITY_LEVEL_CONFIGURATIONS, level)
    assert headers["X-Kubernetes-PF-PriorityLevel-UID"] == level["metadata"]["uid"]


async def test_a_new_schema_takes_over_a_request_that_was_seen_before(callers):
    async def schema():
        return (await callers.get(MAPS, "ann", "tenants")).headers["X-Kubernetes-Pf-Flowschema-Uid"]

    before = await schema()
    await small_level(callers.api, {"type": "Reject"})
    assert (
        before != await schema() == (await callers.api.client.get(FLOW_SCHEMAS, Key("", "tenants")))["metadata"]["uid"]
    )


async def test_a_full_level_without_queues_refuses_at_once_and_others_go_on(callers):
    await small_level(callers.api, {"type": "Reject"})
    held = callers.start(3, f"{MAPS}/one?hold", "ann", "tenants")
    await callers.until("current_executing_seats", "small", 3)
    refused = await callers.get(f"{MAPS}/one", "bob", "tenants")
    assert (refused.status, refused.headers["Retry-After"]) == (429, "1")
    assert (await callers.get(f"{MAPS}/one", "bob")).status == 200
    callers.go.set()
    assert [answer.status for answer in await asyncio.gather(*held)] == [200] * 3
    await callers.until("current_executing_seats", "small", 0)


async def test_a_flood_fills_only_its_own_queues(callers):
    await small_level(callers.api, {"type": "Queue", "queuing": {"queues": 64, "handSize": 2, "queueLengthLimit": 5}})
    flood = callers.start(11, f"{MAPS}?hold", "ann", "tenants")
    await callers.until("current_inqueue_requests", "small", 10)
    assert (await callers.get(MAPS, "ann", "tenants")).status == 429
    modest = callers.start(1, MAPS, "bob", "tenants")
    await callers.until("current_inqueue_requests", "small", 11)
    callers.go.set()
    assert {answer.status for answer in await asyncio.gather(*flood, *modest)} == {200}
    assert callers.served.index("bob") <= 3


async def test_a_wait_ends_when_the_caller_leaves_or_time_runs_out(callers, monkeypatch):
    await small_level(callers.api, {"type": "Queue", "queuing": {}})
    (first,) = callers.start(1, f"{MAPS}?hold", "ann", "tenants")
    await callers.until("current_executing_seats", "small", 10)
    rest = callers.start(2, MAPS, "bob", "tenants")
    await callers.until("current_inqueue_requests", "small", 2)
    for task in rest:
        task.cancel()
    await callers.until("current_inqueue_requests", "small", 0)
    monkeypatch.setattr(gate, "MOST_WAIT_SECONDS", 0.01)
    assert (await callers.get(MAPS, "bob", "tenants")).status == 429
    first.cancel()
    await callers.until("current_executing_seats", "small", 0)
    assert callers.served == ["ann"]


async def test_the_administrator_is_never_refused_but_takes_turns(callers):
    flood = callers.start(40, f"{MAPS}?hold")
    await callers.until("current_inqueue_requests", "exempt", 35)
    assert (await callers.get(f"{MAPS}/one")).status == 200
    callers.go.set()
    assert {answer.status for answer in await asyncio.gather(*flood)} == {200}


async def test_watches_keep_no_seat(callers):
    await small_level(callers.api, {"type": "Reject"})
    async with contextlib.AsyncExitStack() as watches:
        for _ in range(5):
            headers = {"Impersonate-User": "ann", "Impersonate-Group": "tenants"}
            request = callers._session.get(f"{callers.api.url}{MAPS}?watch=1", headers=headers)
            assert (await watches.enter_async_context(request)).status == 200


async def test_defaults_come_back_unless_taken_over_and_a_schema_says_that_its_level_is_gone(api):
    client, key = api.client, Key("", "global-default")
    with pytest.raises(Invalid, match="must equal the fixed value"):
        await client.patch(FLOW_SCHEMAS, Key("", "catch-all"), {"spec": {"matchingPrecedence": 5}})
    await client.delete(PRIORITY_LEVEL_CONFIGURATIONS, key)
    await client.patch(FLOW_SCHEMAS, key, {"spec": {"matchingPrecedence": 5}})
    await api.settle()
    assert await client.find(PRIORITY_LEVEL_CONFIGURATIONS, key)
    assert (await client.get(FLOW_SCHEMAS, key))["spec"]["matchingPrecedence"] == 9900
    mine = {"annotations": {"apf.kubernetes.io/autoupdate-spec": "false"}}
    await client.patch(FLOW_SCHEMAS, key, {"metadata": mine, "spec": {"priorityLevelConfiguration": {"name": "no"}}})
    await api.settle()
    (condition,) = (await client.get(FLOW_SCHEMAS, key))["status"]["conditions"]
    assert (condition["type"], condition["status"], condition["reason"]) == ("Dangling", "True", "NotFound")


@given(st.lists(st.tuples(st.sampled_from("abcd"), st.sampled_from([1, 10]))))
def test_all_who_wait_are_served_once(arrivals):
    level, queuing = Level(), {"queues": 8, "handSize": 2, "queueLengthLimit": 3}
    spec = {"type": "Limited", "limited": {"limitResponse": {"queuing": queuing}}}
    level.configure({"metadata": {"uid": "u"}, "spec": spec}, seats=4)
    queued = [n for n, (flow, seats) in enumerate(arrivals) if level.enqueue(flow, Waiter(seats, n))]
    assert level.waiting == len(queued) <= 4 * 2 * 3
    assert sorted(waiter.turn for waiter in iter(level.take_next, None)) == queued
