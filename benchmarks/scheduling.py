"""How fast pods are placed in a full cluster: `python -m benchmarks.scheduling`. It fails if a target is missed.

The cluster is `kubette up` on SQLite, with every controller but the one that would find the nodes silent: as in
upstream's scheduler benchmark, the nodes are objects with no agent. They, and the pods that are already placed, are
copies of objects that the API made, put into the database before the start.

The pods to be placed are made through the API, and held back by one other pod, whose anti-affinity keeps them out of
the only region. So each has been tried once, and waits. What is timed runs from the request that deletes that pod until
a watch over TLS has shown them all bound: each pod's decision, its binding through the whole pipeline to the disk, and
whatever the cluster does meanwhile. The CPU time is the server's, until it is idle again, so it has all the Events too.
"""

import argparse
import asyncio
import contextlib
import math
import sys
import tempfile
import time
import uuid
from collections import Counter
from itertools import islice
from pathlib import Path

from benchmarks.load import changes, create_all, deployment, pod_spec
from benchmarks.processes import cpu_seconds, memory_of
from kubette.api.ids import NODES, PODS
from kubette.api.objects import key_of
from kubette.cluster.data_dir import DataDir
from kubette.rules.affinity import REQUIRED
from kubette.store.sqlite import SqliteStore
from tests.support.clusters import kubette_up, wait_until
from tests.support.rest import Rest

HOST, ZONE, REGION = "kubernetes.io/hostname", "topology.kubernetes.io/zone", "topology.kubernetes.io/region"
ZONES, PODS_A_NAMESPACE, PODS_AN_APP, SMALL = 3, 3000, 30, 5
PATH = "/api/v1/namespaces/default/pods"
FLAGS = ("--nodes=0", "--pod-cidr=10.0.0.0/11", "--controllers=*,-node-lifecycle-controller")


def selecting(case, key):
    return {"labelSelector": {"matchLabels": {"case": case}}, "topologyKey": key}


def apart(case, key):
    return {"podAntiAffinity": {REQUIRED: [selecting(case, key)]}}


def pods(api, case, count, **spec):
    metadata = ({"name": f"{case}-{number}", "labels": {"case": case}} for number in range(count))
    create_all(api, PATH, [{"metadata": meta, "spec": pod_spec(**spec)} for meta in metadata])


def deployments(api, case, count, size):
    made = [deployment(f"{case}-{start}", min(size, count - start)) for start in range(0, count, size)]
    for each in made:
        each["spec"]["template"]["metadata"] = {"labels": each["spec"]["selector"]["matchLabels"] | {"case": case}}
    create_all(api, "/apis/apps/v1/namespaces/default/deployments", made)


EVENLY = [selecting("zone-spread", ZONE) | {"maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule"}]
# Each with its target in pods a second, and how its pods are made.
CASES = {
    "plain": (1000, pods),
    "deployment": (1000, lambda api, case, count: deployments(api, case, count, count)),
    "small-deployments": (1000, lambda api, case, count: deployments(api, case, count, SMALL)),
    "zone-spread": (270, lambda *words: pods(*words, topologySpreadConstraints=EVENLY)),
    "anti-affinity": (270, lambda *words: pods(*words, affinity=apart("anti-affinity", HOST))),
}


def originals(api, namespaces):
    """A node and a placed pod as the API makes them. The copies take their place."""
    room = {"cpu": "32", "memory": "128Gi", "pods": "110"}
    status = {"capacity": room, "allocatable": room, "conditions": [{"type": "Ready", "status": "True"}]}
    node = api.call("POST", "/api/v1/nodes", {"metadata": {"name": "original"}, "status": status})
    create_all(api, "/api/v1/namespaces", [{"metadata": {"name": name}} for name in namespaces[1:]])
    # A full cluster has Deployments. Their controllers would otherwise start late, and read all pods once more.
    api.create(deployment("original", 0))
    wait_until(lambda: api.list("replicasets.apps") and api.list("serviceaccounts"), "the controllers")
    pod = api.call("POST", PATH, {"metadata": {"name": "original"}, "spec": pod_spec(nodeName="original")})
    api.call("DELETE", f"{PATH}/original")
    api.call("DELETE", "/api/v1/nodes/original")
    return node | {"spec": {}}, pod | {"status": pod["status"] | {"phase": "Running"}}


def copies(node, pod, nodes, placed, namespaces):
    def copy(obj, **meta):
        return obj | {"metadata": obj["metadata"] | meta | {"uid": str(uuid.uuid4())}}

    for number in range(nodes):
        labels = {HOST: f"node-{number}", ZONE: f"zone-{number % ZONES}", REGION: "only"}
        yield NODES, copy(node, name=labels[HOST], labels=labels)
    for number in range(placed):
        there = pod | {"spec": pod["spec"] | {"nodeName": f"node-{number % nodes}"}}
        namespace, labels = namespaces[number // PODS_A_NAMESPACE], {"app": f"app-{number // PODS_AN_APP}"}
        yield PODS, copy(there, name=f"placed-{number}", namespace=namespace, labels=labels)


async def store_all(database, objects):
    store = SqliteStore(database)
    while batch := list(islice(objects, 2000)):
        await asyncio.gather(*(store.swap(str(resource), key_of(obj), 0, obj) for resource, obj in batch))
    await store.close()


@contextlib.contextmanager
def full_cluster(nodes, placed):
    namespaces = ["default", *(f"placed-{number}" for number in range(1, math.ceil(placed / PODS_A_NAMESPACE)))]
    with tempfile.TemporaryDirectory() as name:
        directory = Path(name)
        with kubette_up(directory, *FLAGS) as server:
            node, pod = originals(Rest(server.kubeconfig), namespaces)
        asyncio.run(store_all(DataDir(directory / "data").database, copies(node, pod, nodes, placed, namespaces)))
        with kubette_up(directory, *FLAGS, patience=600) as server:
            yield Rest(server.kubeconfig), server.pid


def until_idle(pid):
    """Returns the CPU seconds that it has used."""
    used = -math.inf
    while (now := cpu_seconds([pid])) - used > 0.03:
        used = now
        time.sleep(0.7)
    return now


def check(case, node_names):
    by_zone = Counter(int(name.removeprefix("node-")) % ZONES for name in node_names)
    assert case != "anti-affinity" or len(set(node_names)) == len(node_names), "two pods share a node"
    assert case != "zone-spread" or max(by_zone.values()) - min(by_zone[zone] for zone in range(ZONES)) <= 1, by_zone


def measure(api, pid, case, count):
    """Returns pods a second, and CPU milliseconds a pod."""
    spec = pod_spec(nodeName="node-0", affinity=apart(case, REGION))
    api.call("POST", PATH, {"metadata": {"name": "barrier"}, "spec": spec})
    with changes(api, PATH, labelSelector=f"case%3D{case}") as events:
        CASES[case][1](api, case, count)
        tried = set()
        while len(tried) < count:
            pod = next(events)["object"]
            assert "nodeName" not in pod["spec"], "a pod was not held back"
            if pod["status"].get("conditions"):
                tried.add(pod["metadata"]["name"])
        used, started, bound = until_idle(pid), time.perf_counter(), {}
        api.call("DELETE", f"{PATH}/barrier")
        while len(bound) < count:
            if "nodeName" in (pod := next(events)["object"])["spec"]:
                bound[pod["metadata"]["name"]] = pod["spec"]["nodeName"]
        seconds = time.perf_counter() - started
    check(case, bound.values())
    return count / seconds, 1000 * (until_idle(pid) - used) / count


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--nodes", type=int, default=5000)
    parser.add_argument("--placed", type=int, default=150_000, help="how many pods are placed already")
    parser.add_argument("--pods", type=int, default=2000, help="how many to place in each case: one a node at most")
    parser.add_argument("--case", action="append", choices=CASES, help="only this one; may repeat")
    flags, missed, started = parser.parse_args(), False, time.perf_counter()
    count, cases = min(flags.pods, flags.nodes), flags.case or CASES
    if count < 1 or flags.placed < 0 or flags.placed + count * len(cases) > 100 * flags.nodes:
        parser.error("it needs a node and a pod at least, and no more than 100 pods a node")
    with full_cluster(flags.nodes, flags.placed) as (api, pid):
        until_idle(pid)
        print(f"{flags.nodes} nodes and {flags.placed} pods, set up in {time.perf_counter() - started:.0f} s")
        print(f"{f'{count} pods':20}{'a second':>10}{'target':>8}{'CPU ms a pod':>14}", flush=True)
        for case in cases:
            (rate, cost), target = measure(api, pid, case, count), CASES[case][0]
            missed |= rate < target
            print(f"{case:20}{rate:10.0f}{target:8}{cost:14.2f}{'  MISSED' * (rate < target)}", flush=True)
        print(f"The server's memory: {memory_of(pid):.0f} MiB")
    return missed


if __name__ == "__main__":
    sys.exit(main())
