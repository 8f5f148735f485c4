"""Whatever is done to a cluster's workloads, it comes to rest in the right state, and then stays still."""

import asyncio
import random
from collections import Counter
from contextlib import suppress

import pytest

from kubette.api.conditions import is_true
from kubette.api.ids import (
    CONTROLLER_REVISIONS,
    CRON_JOBS,
    DAEMON_SETS,
    DEPLOYMENTS,
    HORIZONTAL_POD_AUTOSCALERS,
    JOBS,
    NODES,
    POD_DISRUPTION_BUDGETS,
    PODS,
    REPLICA_SETS,
    REPLICATION_CONTROLLERS,
    RESOURCE_QUOTAS,
    SERVICES,
    STATEFUL_SETS,
)
from kubette.api.objects import Key, controller_of, is_terminating, key_of, labels_of, name_of, uid_of
from kubette.api.status import AlreadyExists, ApiError, NotFound
from kubette.base.tasks import Tasks
from kubette.cluster.components import start_controllers, start_scheduler
from kubette.cluster.running import ADMIN
from kubette.node.node_status import NodeSpec
from kubette.rules.pods import is_active, is_finished, is_ready, node_name_of
from kubette.rules.resources import pod_requests
from tests.support.custom import THINGS, definition, install, thing, version
from tests.support.workloads import workload

KINDS = {
    "Deployment": DEPLOYMENTS,
    "ReplicaSet": REPLICA_SETS,
    "StatefulSet": STATEFUL_SETS,
    "DaemonSet": DAEMON_SETS,
    "Job": JOBS,
}
SMALL_NODES, MILLICORES, MOST_PODS = ("a", "b", "c"), 1000, 4
STEPS = 40


def job(name, pod, **spec):
    template = workload("Job", name, pod={"restartPolicy": "Never", **pod})["spec"]["template"]
    return {"metadata": {"name": name, "namespace": "default"}, "spec": {"template": template, **spec}}


def cpu_of(pod):
    return pod_requests(pod)["cpu"].millis


def overfull(pods):
    running = [pod for pod in pods if node_name_of(pod) in SMALL_NODES and not is_finished(pod)]
    on = {node: [cpu_of(pod) for pod in running if node_name_of(pod) == node] for node in SMALL_NODES}
    return [node for node, requests in on.items() if sum(requests) > MILLICORES or len(requests) > MOST_PODS]


class Mischief:
    """Runs the controllers and the scheduler itself, so that it can stop them in the middle of their work."""

    def __init__(self, cluster, seed):
        self.cluster, self.client, self.nodes = cluster, cluster.client, cluster.running.nodes
        self.chance, self.tasks, self.partitioned = random.Random(seed), Tasks(), set()

    async def restart(self):
        await self.tasks.close()
        self.tasks = Tasks()
        start_controllers(self.cluster.running.plane, self.tasks)
        start_scheduler(self.cluster.running.plane, self.tasks)

    def _containers(self):
        requests = {"cpu": f"{self.chance.choice([100, 250, 400])}m"}
        return [{"name": "main", "image": f"web:{self.chance.randrange(3)}", "resources": {"requests": requests}}]

    def _some_workload(self, kinds=tuple(KINDS)):
        kind = self.chance.choice(kinds)
        return kind, Key("default", f"{kind.lower()}{0 if kind == 'DaemonSet' else self.chance.randrange(2)}")

    async def _create(self, kind, key):
        pick, pod = self.chance.choice, {"containers": self._containers()}
        spec = {"replicas": self.chance.randrange(1, 5), "minReadySeconds": pick([0, 0, 5])}
        if kind == "Deployment":
            spec["strategy"] = pick([{}, {"type": "Recreate"}, {"rollingUpdate": {"maxSurge": 0, "maxUnavailable": 1}}])
        elif kind == "StatefulSet":
            spec["podManagementPolicy"] = pick(["OrderedReady", "Parallel"])
        elif kind == "DaemonSet":
            # It preempts its way onto full nodes.
            pod["priorityClassName"] = "system-node-critical"
            spec = {"updateStrategy": pick([{}, {"rollingUpdate": {"maxSurge": 1, "maxUnavailable": 0}}])}
        mode = pick(["Indexed", "NonIndexed"])
        batch = job(key.name, pod, completions=4, parallelism=2, backoffLimit=100, completionMode=mode)
        with suppress(AlreadyExists):
            await self.client.create(KINDS[kind], batch if kind == "Job" else workload(kind, key.name, pod=pod, **spec))

    async def create(self):
        await self._create(*self._some_workload())

    async def scale(self):
        kind, key = self._some_workload(("Deployment", "ReplicaSet", "StatefulSet", "Job"))
        size = {"parallelism": self.chance.randrange(1, 4)} if kind == "Job" else {"replicas": self.chance.randrange(6)}
        await self.client.patch(KINDS[kind], key, {"spec": size})

    async def roll_out(self):
        kind, key = self._some_workload(("Deployment", "StatefulSet", "DaemonSet"))
        await self.client.patch(KINDS[kind], key, {"spec": {"template": {"spec": {"containers": self._containers()}}}})

    async def delete(self):
        kind, key = self._some_workload()
        await self.client.delete(KINDS[kind], key, propagation=self.chance.choice(["Background", "Foreground"]))

    async def orphan_and_adopt(self):
        kind, key = self._some_workload(("Deployment", "ReplicaSet", "StatefulSet", "DaemonSet"))
        if not is_terminating(await self.client.get(KINDS[kind], key)):
            await self.client.delete(KINDS[kind], key, propagation="Orphan")
            await self.cluster.settle()
            await self._create(kind, key)

    async def delete_a_replica_set(self):
        if found := await self.client.list(REPLICA_SETS):
            await self.client.delete(REPLICA_SETS, key_of(self.chance.choice(found)))

    async def harm_a_pod(self):
        if not (pods := await self.client.list(PODS)):
            return
        key, harm = key_of(self.chance.choice(pods)), self.chance.choice(["delete", "force", "fail", "crash"])
        if harm == "fail":
            await self.client.patch(PODS, key, {"status": {"phase": "Failed", "reason": "Evicted"}}, "status")
        elif harm == "crash":
            with suppress(LookupError):
                self.nodes.finish(key, exit_code=1)
        else:
            await self.client.delete(PODS, key, grace=0 if harm == "force" else None)

    async def cut_or_heal(self):
        node = self.chance.choice(SMALL_NODES)
        self.partitioned ^= {node}
        (self.nodes.partition if node in self.partitioned else self.nodes.heal)(node)

    async def wait(self):
        await self.cluster.advance(self.chance.choice([0, 1, 10, 60]))

    async def step(self):
        odds = {self.create: 4, self.scale: 4, self.roll_out: 4, self.delete: 2, self.orphan_and_adopt: 1}
        odds |= {self.delete_a_replica_set: 1, self.harm_a_pod: 5, self.restart: 2, self.cut_or_heal: 1, self.wait: 4}
        with suppress(NotFound):
            await self.chance.choices(list(odds), list(odds.values()))[0]()
        # The next step falls among the controllers' answers to this one.
        for _ in range(self.chance.choice([0, 2, 5, 12, 30])):
            await asyncio.sleep(0)


async def assert_nobody_waits_needlessly(client):
    pods = await client.list(PODS)
    for pod in pods:
        if is_active(pod) and not node_name_of(pod) and "affinity" not in pod["spec"]:
            for node in SMALL_NODES:
                assert overfull([*pods, pod | {"spec": pod["spec"] | {"nodeName": node}}]), f"{name_of(pod)} fits"


async def assert_all_is_as_asked(client):
    pods, nodes = await client.list(PODS), [name_of(node) for node in await client.list(NODES)]
    owners = [each for resource in KINDS.values() for each in await client.list(resource)]
    assert not [name_of(each) for each in (*pods, *owners) if is_terminating(each)]
    generated = [each for each in owners if "pod-template-hash" in labels_of(each)]
    for dependent in (*pods, *generated, *await client.list(CONTROLLER_REVISIONS)):
        assert (controller_of(dependent) or {}).get("uid") in map(uid_of, owners), f"{name_of(dependent)} is an orphan"
    for owner in (each for each in owners if each not in generated):
        kind, name, spec, status = owner["kind"], name_of(owner), owner["spec"], owner["status"]
        active = [pod for pod in pods if labels_of(pod)["app"] == name and is_active(pod)]
        if kind == "Job":
            assert (is_true(owner, "Complete"), status.get("succeeded"), active) == (True, spec["completions"], [])
            continue
        wanted = len(nodes) if kind == "DaemonSet" else spec["replicas"]
        available = status.get("numberAvailable" if kind == "DaemonSet" else "availableReplicas", 0)
        assert (len(active), sum(map(is_ready, active)), available) == (wanted, wanted, wanted), name
        assert status["observedGeneration"] == owner["metadata"]["generation"]
        if kind == "DaemonSet":
            assert sorted(map(node_name_of, active)) == nodes
        if kind == "StatefulSet":
            assert [name_of(pod) for pod in active] == [f"{name}-{ordinal}" for ordinal in range(wanted)]
        if kind != "ReplicaSet":
            latest = spec["template"]["spec"]["containers"][0]["image"], cpu_of(spec["template"])
            assert {(pod["spec"]["containers"][0]["image"], cpu_of(pod)) for pod in active} <= {latest}, name


@pytest.mark.parametrize("seed", range(8))
async def test_every_run_settles_with_the_right_replicas_no_orphan_and_no_overfull_node(start_cluster, seed):
    cluster = await start_cluster(api_only=True, seed=seed)
    client, mischief, crowded = cluster.client, Mischief(cluster, seed), set()
    async with Tasks() as tasks:
        pods = cluster.running.plane.context(ADMIN, "test", tasks).informers[PODS]

        def check(old, new):
            if new and (not old or node_name_of(old) != node_name_of(new)):
                crowded.update(overfull(pods.all()))
            if new and new["status"].get("reason", "").startswith("OutOf"):
                crowded.add(node_name_of(new))

        pods.observe(check)
        try:
            await mischief.restart()
            for name in SMALL_NODES:
                await mischief.nodes.add(NodeSpec(name, capacity={"cpu": f"{MILLICORES}m", "pods": str(MOST_PODS)}))
            for _ in range(6):
                await mischief.create()
            for _ in range(STEPS):
                await mischief.step()
            for node in sorted(mischief.partitioned):
                mischief.nodes.heal(node)
            await cluster.advance(60)
            await assert_nobody_waits_needlessly(client)
            await mischief.nodes.add(NodeSpec("large", capacity={"cpu": "64"}))
            await cluster.advance(400)
            await assert_all_is_as_asked(client)
            assert not crowded
            await mischief.tasks.close()
            at_rest = [await client.list(resource) for resource in (PODS, *KINDS.values())]
            await mischief.restart()
            await cluster.settle()
            assert [await client.list(resource) for resource in (PODS, *KINDS.values())] == at_rest
        finally:
            await mischief.tasks.close()


async def test_an_idle_cluster_writes_nothing_but_leases_and_node_heartbeats(start_cluster, monkeypatch):
    cluster = await start_cluster(nodes=2)
    pod = {"containers": [{"name": "main", "image": "web", "resources": {"requests": {"cpu": "100m"}}}]}
    pod["containers"][0]["readinessProbe"] = {"httpGet": {"port": 80}}
    claim = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
    web, meta = {"app": "web"}, {"metadata": {"name": "web", "namespace": "default"}}
    target = {"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"}
    yearly = {"schedule": "0 0 29 2 *", "suspend": True, "jobTemplate": {"spec": job("yearly", pod)["spec"]}}
    claims = [{"metadata": {"name": "data"}, "spec": claim}]
    for resource, obj in (
        (RESOURCE_QUOTAS, meta | {"spec": {"hard": {"pods": "50"}}}),
        (DEPLOYMENTS, workload("Deployment", pod=pod, replicas=2)),
        (DEPLOYMENTS, workload("Deployment", "stuck", pod={"nodeSelector": web}, progressDeadlineSeconds=30)),
        (REPLICA_SETS, workload("ReplicaSet", "set")),
        (REPLICATION_CONTROLLERS, workload("ReplicationController", "old")),
        (STATEFUL_SETS, workload("StatefulSet", "db", replicas=2, volumeClaimTemplates=claims)),
        (DAEMON_SETS, workload("DaemonSet", "agent")),
        (JOBS, job("once", pod)),
        (CRON_JOBS, meta | {"spec": yearly}),
        (SERVICES, meta | {"spec": {"selector": web, "ports": [{"port": 80}]}}),
        (POD_DISRUPTION_BUDGETS, meta | {"spec": {"selector": {"matchLabels": web}, "minAvailable": 1}}),
        (HORIZONTAL_POD_AUTOSCALERS, meta | {"spec": {"scaleTargetRef": target, "minReplicas": 2, "maxReplicas": 4}}),
    ):
        await cluster.client.create(resource, obj)
        await cluster.settle()
    await cluster.advance(600)
    phases = Counter(pod["status"]["phase"] for pod in await cluster.client.list(PODS))
    assert phases == {"Running": 8, "Succeeded": 1, "Pending": 1}

    store, written = cluster.running.plane.storage.store, Counter()
    nodes, swap = await cluster.client.list(NODES), store.swap

    def counting_swap(resource, *arguments):
        written[resource] += 1
        return swap(resource, *arguments)

    monkeypatch.setattr(store, "swap", counting_swap)
    await cluster.advance(900)
    assert written.keys() == {"leases.coordination.k8s.io", "nodes"}
    assert written["nodes"] <= 2 * 3
    assert list(map(without_heartbeats, await cluster.client.list(NODES))) == list(map(without_heartbeats, nodes))


def without_heartbeats(node):
    conditions = [each | {"lastHeartbeatTime": None} for each in node["status"]["conditions"]]
    return labels_of(node), node["spec"], node["status"] | {"conditions": conditions}


async def test_controllers_start_although_a_custom_resource_cannot_be_listed(api):
    """Its conversion webhook may be a pod that needs them."""
    await install(api, definition(version("v1"), version("v2")))
    await api.client.create(THINGS, thing())
    service = {"namespace": "default", "name": "not-running"}
    webhook = {"conversionReviewVersions": ["v1"], "clientConfig": {"service": service}}
    conversion = {"strategy": "Webhook", "webhook": webhook}
    await install(api, definition(version("v1"), version("v2"), conversion=conversion))
    with pytest.raises(ApiError, match="conversion webhook"):
        await api.client.list(THINGS._replace(version="v2"))
    await api.client.create(DEPLOYMENTS, workload("Deployment"))
    async with Tasks() as tasks:
        start_controllers(api.running.plane, tasks)
        await api.advance(5)
        assert len(await api.client.list(PODS)) == 1
