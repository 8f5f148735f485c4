"""Kills, pauses and cuts off each machine of a cluster in turn, under writers and watchers.

By default three faults strike: one of each kind, and one on each kind of machine. FAULTS=all runs all 21.
FAULT_SEED chooses the faults, their order and what the writers do.
"""

import itertools
import os
import random
import time

import pytest

from tests.e2e.scenario import is_true, pod, pod_template
from tests.faults.history import DONE, REFUSED, UNKNOWN
from tests.faults.machines import FAULTS, machines, struck
from tests.faults.workload import Workload
from tests.support.clusters import wait_until

EVERY_FAULT, SEED = os.environ.get("FAULTS") == "all", int(os.environ.get("FAULT_SEED", "1"))
BOTH = (0, 1)


def strike_member(cluster, load, number, fault):
    member = cluster.etcd.members[number]
    role = "leader" if cluster.etcd.leader() is member else "follower"
    with struck(cluster.network, member, fault):
        load.wait_for_writes(BOTH)
        assert not member.ask("kv/range", {"key": "AA=="}, seconds=1), "the member still serves"
    member.wait_until_serving()
    return f"{member.name} ({role})"


def strike_server(cluster, load, number, fault):
    server, begun = cluster.servers[number], time.monotonic()
    # One that is cut off can still be asked, and has to say so itself.
    least_code = 503 if fault == "partition" else -1
    with struck(cluster.network, server, fault):
        wait_until(lambda: any(c.failed and c.code >= least_code for c in load.since(begun, number)), "a failed call")
        load.wait_for_writes([1 - number])
        if number == 0:  # So that it cannot catch up from etcd's history, as the other can.
            cluster.etcd.compact()
    return server.name


def strike_node(cluster, load, number, fault):
    node, other, api = cluster.nodes[number], cluster.nodes[1 - number], cluster.apis[0]

    def runs_on(where):
        return is_true(api.get("pods", f"{fault}-{number}-{where.name}"), "Ready")

    with struck(cluster.network, node, fault):
        for each in (node, other):
            api.create(pod(f"{fault}-{number}-{each.name}", nodeName=each.name))
        wait_until(lambda: runs_on(other), "a pod on the other node")
        load.wait_for_writes(BOTH)
        assert not runs_on(node), "the node still works"
    wait_until(lambda: runs_on(node), "the pod that waited for its node")
    return node.name


def plan():
    dice, sizes = random.Random(SEED), {strike_member: 3, strike_server: 2, strike_node: 2}
    faults = dice.sample(FAULTS, len(FAULTS))
    if not EVERY_FAULT:
        return [(strike, 0, fault) for strike, fault in zip(sizes, faults, strict=True)]
    # The servers go through etcd's members in order, so each member is struck while they use it.
    victims = [(strike, number) for strike, size in sizes.items() for number in range(size)]
    return [(*victim, fault) for fault, victim in itertools.product(faults, victims)]


def roll_out(api, generation):
    """It takes the controllers, the scheduler and both nodes."""
    labels = {"app": "everywhere"}
    spec = {
        "selector": {"matchLabels": labels},
        "template": pod_template(labels | {"generation": str(generation)}),
        "updateStrategy": {"rollingUpdate": {"maxUnavailable": 2}},
    }
    wanted = {"apiVersion": "apps/v1", "kind": "DaemonSet", "metadata": {"name": "everywhere"}, "spec": spec}
    api.patch("daemonsets", "everywhere", wanted) if generation else api.create(wanted)

    def pods():
        found = api.list("pods", "app=everywhere")
        return [(each["metadata"]["labels"]["generation"], is_true(each, "Ready")) for each in found]

    wait_until(lambda: pods() == [(str(generation), True)] * 2, "one new pod on each node", 90)


@pytest.mark.timeout(1800 if EVERY_FAULT else 180)
def test_the_history_is_that_of_one_store_whatever_fails(tmp_path):
    with machines(tmp_path) as cluster, Workload(cluster.apis, SEED) as load:
        roll_out(cluster.apis[0], 0)
        for turn, (strike, number, fault) in enumerate(plan(), 1):
            begun = time.monotonic()
            victim = strike(cluster, load, number, fault)
            load.wait_for_writes(BOTH)
            roll_out(cluster.apis[turn % 2], turn)
            calls = [call for server in BOTH for call in load.since(begun, server)]
            failed, slowest = sum(call.failed for call in calls), max(call.end - call.start for call in calls)
            seconds = time.monotonic() - begun
            print(f"{fault} {victim}: {seconds:.1f} s, {len(calls)} calls, {failed} failed, slowest {slowest:.1f} s")
    print(load.figures())
    assert not load.anomalies()[:10]
    outcomes = {write.outcome for write in load.writes}
    assert outcomes >= ({DONE, REFUSED, UNKNOWN} if EVERY_FAULT else {DONE, REFUSED})
    assert all(call.failed or call.code in (200, 201, 404, 409) for call in load.calls)
