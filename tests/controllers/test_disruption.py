from kubette.api.conditions import condition_of
from kubette.api.ids import DEPLOYMENTS, POD_DISRUPTION_BUDGETS, PODS
from kubette.api.objects import Key, key_of
from kubette.api.timestamps import format_time
from tests.support.workloads import workload

WEB = Key("default", "web")


async def test_an_eviction_that_never_happens_is_forgotten(cluster):
    client, now = cluster.client, format_time(cluster.clock.now())
    await client.create(DEPLOYMENTS, workload("Deployment", replicas=2))
    await client.create(
        POD_DISRUPTION_BUDGETS, {"metadata": WEB._asdict(), "spec": {"maxUnavailable": 1, "selector": {}}}
    )
    await cluster.settle()
    pod = (await client.list(PODS))[0]
    mark = {"type": "DisruptionTarget", "status": "True", "lastTransitionTime": now}
    await client.update_status(PODS, pod, pod["status"] | {"conditions": [*pod["status"]["conditions"], mark]})
    await client.patch(POD_DISRUPTION_BUDGETS, WEB, {"status": {"disruptedPods": {key_of(pod).name: now}}}, "status")
    for seconds, allowed, marked in ((119, 0, "True"), (1, 1, "False")):
        await cluster.advance(seconds)
        assert (await client.get(POD_DISRUPTION_BUDGETS, WEB))["status"]["disruptionsAllowed"] == allowed
        assert condition_of(await client.get(PODS, key_of(pod)), "DisruptionTarget")["status"] == marked
