"""One client floods a server on etcd with lists, while a joined node has no other server to go to.

By default a flood lasts until the node has renewed its Lease. FLOOD_SECONDS=70 outlasts the node's grace period.
"""

import asyncio
import math
import os
import ssl
import statistics
import time
from collections import Counter
from datetime import datetime
from itertools import pairwise

import aiohttp
import pytest

from kubette.node.heartbeat import LEASE_SECONDS
from tests.e2e.scenario import condition
from tests.support.etcd import etcd_cluster
from tests.support.hosts import lan
from tests.support.joining import joining, server_on, token_command, url_of
from tests.support.rest import Rest

SECONDS = float(os.environ.get("FLOOD_SECONDS", "0"))
CONNECTIONS = 200
LIST = "/api/v1/namespaces/default/configmaps"


class Flood:
    """Asks again as soon as it has an answer, whatever that says. The server has to compress each list."""

    def __init__(self, api, tls, headers):
        self._url, self._tls, self._headers = f"https://{api.address}{LIST}", tls, headers
        self.codes, self.waits = Counter(), []

    async def run(self):
        connector, no_limit = aiohttp.TCPConnector(ssl=self._tls, limit=0), aiohttp.ClientTimeout()
        async with (
            aiohttp.ClientSession(connector=connector, timeout=no_limit, auto_decompress=False) as session,
            asyncio.TaskGroup() as group,
        ):
            for _ in range(CONNECTIONS):
                group.create_task(self._ask(session))

    async def _ask(self, session):
        while True:
            begun = time.monotonic()
            async with session.get(self._url, headers=self._headers | {"Accept-Encoding": "gzip"}) as reply:
                await reply.read()
            self.codes[reply.status] += 1
            self.waits.append(time.monotonic() - begun)


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    directory = tmp_path_factory.mktemp("flood")
    with (
        lan() as network,
        etcd_cluster(directory, hosts=[network.host("etcd")]) as etcd,
        server_on(home := network.host("server"), directory / "server", *etcd.flags(), "-v") as server,
    ):
        flags = ["--name=far", f"--server={url_of(home)}", "--runtime=simulated", "-v"]
        with joining(network.host("far"), directory / "far", *flags, token=token_command(server, "create")) as node:
            api, kind = Rest(server.kubeconfig), {"apiVersion": "v1", "kind": "ConfigMap"}
            for number in range(20):
                api.create(kind | {"metadata": {"name": f"large-{number}"}, "data": {"text": "0123456789" * 5000}})
            node.joined()
            yield server


def as_administrator(server):
    return Flood(api := Rest(server.kubeconfig), api.tls, {})


def as_service_account(server):
    api, kubectl = Rest(server.kubeconfig), server.kubectl
    kubectl("create", "serviceaccount", "greedy")
    kubectl("create", "rolebinding", "greedy", "--clusterrole=view", "--serviceaccount=default:greedy")
    bearer = {"Authorization": f"Bearer {kubectl('create', 'token', 'greedy').strip()}"}
    return Flood(api, ssl.create_default_context(cadata=api.authority), bearer)


def standing(server):
    """What would change if the node were NotReady for a moment, or the controllers stopped to judge it."""
    ready = condition(Rest(server.kubeconfig).get("nodes", "far"), "Ready")
    return ready["status"], ready["lastTransitionTime"], server.log.read_text().count("this server stops its")


async def renewals_under(flood, api):
    """When renewals were seen to be stored, from the last one before the flood until now."""

    async def look():
        lease = await asyncio.to_thread(api.get, "leases", "far")
        return datetime.fromisoformat(lease["spec"]["renewTime"]).timestamp()

    seen, begun, in_full_flow = {(stamp := await look()): stamp}, time.time(), math.inf
    async with asyncio.TaskGroup() as group:
        flooding = group.create_task(flood.run())
        while time.time() < begun + SECONDS or stamp < in_full_flow:
            await asyncio.sleep(0.25)
            if len(flood.waits) > CONNECTIONS:
                in_full_flow = min(in_full_flow, time.time())
            seen.setdefault(stamp := await look(), time.time())
            assert time.time() - stamp < LEASE_SECONDS, "the node's Lease has run out"
        flooding.cancel()
    return list(seen.values())


@pytest.mark.timeout(180 + SECONDS)
@pytest.mark.parametrize("client", [as_administrator, as_service_account])
def test_the_node_keeps_renewing_its_lease(server, client):
    flood, before = client(server), standing(server)
    renewals = asyncio.run(renewals_under(flood, Rest(server.kubeconfig, "kube-node-lease")))
    longest = max(later - earlier for earlier, later in pairwise(renewals))
    print(f"answers {dict(flood.codes)}, median wait {statistics.median(flood.waits):.1f} s")
    print(f"{len(renewals) - 1} renewals, at most {longest:.1f} s apart")
    assert standing(server) == before and before[0] == "True"
    assert flood.codes[200] and flood.codes.keys() <= {200, 429}
    assert longest < LEASE_SECONDS
