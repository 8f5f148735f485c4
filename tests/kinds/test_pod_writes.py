"""What may happen to a pod once it exists. Every expectation here is upstream's answer."""

import asyncio

import pytest

from kubette.api.conditions import condition_of, is_true
from kubette.api.ids import BINDINGS, POD_DISRUPTION_BUDGETS, PODS
from kubette.api.objects import Key, is_terminating, labels_of
from kubette.api.request import Request
from kubette.api.status import BadRequest, Conflict, TooManyRequests
from tests.support.pod_api import WEB, Pods, causes, flow

BUDGET = Key("default", "budget")
READY = "status: {phase: Running, conditions: [{type: Ready, status: 'True'}]}"


@pytest.fixture
async def pods(api):
    return await Pods.of(api)


async def test_an_update_changes_little(pods):
    await pods.create("activeDeadlineSeconds: 9, nodeSelector: {a: b}, schedulingGates: [{name: a}]")
    for change, cause in [
        ("hostname: a", "spec Forbidden"),
        ("activeDeadlineSeconds: 10", "spec.activeDeadlineSeconds Invalid"),
        ("containers: [{name: more, image: a}]", "spec.containers Forbidden"),
        ("nodeSelector: {a: c}", "spec.nodeSelector Invalid"),
        ("schedulingGates: [{name: b}]", "spec.schedulingGates[0].name Forbidden"),
        ("tolerations: [{operator: Exists}]", "spec.tolerations Forbidden"),
    ]:
        assert await causes(pods.patch(f"spec: {{{change}}}")) == {cause}
    allowed = (
        "activeDeadlineSeconds: 8, nodeSelector: {c: d}, schedulingGates: null, containers: [{name: main, image: b}]"
    )
    assert (await pods.patch(f"spec: {{{allowed}}}"))["metadata"]["generation"] == 2
    assert await causes(pods.patch("spec: {nodeSelector: {e: f}}")) == {"spec Forbidden"}


@pytest.mark.parametrize("address", ["127.0.0.1", "::ffff:127.0.0.1", "::", "169.254.0.9", "224.0.1.1"])
async def test_the_proxy_goes_to_no_address_that_a_pod_cannot_have(pods, address):
    await pods.create()
    await pods.patch(f"status: {{podIP: '{address}'}}", "status")
    with pytest.raises(BadRequest, match="address not allowed"):
        await pods.client.send(Request("get", PODS, *WEB, "proxy"))


async def test_status(pods):
    await pods.create("restartPolicy: Never")
    ended = "containerStatuses: [{name: main, state: {terminated: {exitCode: 1}}}]"
    updated = await pods.patch(f"spec: {{hostname: a}}, status: {{podIP: 10.0.0.1, qosClass: null, {ended}}}", "status")
    assert "hostname" not in updated["spec"]
    assert (updated["status"]["podIPs"], updated["status"]["qosClass"]) == ([{"ip": "10.0.0.1"}], "BestEffort")
    for change, cause in [
        ("qosClass: Guaranteed", "qosClass Invalid"),
        ("podIP: nonsense", "podIPs[0] Invalid"),
        ("hostIPs: [{ip: 10.0.0.2}]", "hostIPs[0].ip Invalid"),
        ("containerStatuses: [{name: main, state: {running: {}}}]", "containerStatuses[0].state Forbidden"),
    ]:
        assert await causes(pods.patch(f"status: {{{change}}}", "status")) == {f"status.{cause}"}


async def test_a_pod_is_bound_once(pods):
    await pods.create("schedulingGates: [{name: a}]")
    binding = flow("metadata: {namespace: default, name: web, annotations: {a: b}}, target: {name: node-1}")
    with pytest.raises(Conflict, match="schedulingGates"):
        await pods.client.act(PODS, WEB, "binding", binding)
    await pods.patch("spec: {schedulingGates: null}")
    await pods.client.create(BINDINGS, binding)
    (bound,) = await pods.client.list(PODS, fields="spec.nodeName=node-1,spec.hostNetwork=false")
    assert is_true(bound, "PodScheduled")
    assert bound["metadata"]["annotations"] == {"a": "b"}
    with pytest.raises(Conflict, match='already assigned to node "node-1"'):
        await pods.client.act(PODS, WEB, "binding", binding)


@pytest.mark.parametrize(
    ("spec", "phase", "stays"),
    [("", "Pending", False), ("nodeName: a", "Running", True), ("nodeName: a", "Failed", False)],
)
async def test_only_a_pod_that_may_be_running_gets_a_grace_period(pods, spec, phase, stays):
    await pods.create(spec)
    await pods.patch(f"status: {{phase: {phase}}}", "status")
    await pods.client.delete(PODS, WEB)
    assert [each["metadata"]["deletionGracePeriodSeconds"] for each in await pods.client.list(PODS)] == [30] * stays


async def test_ephemeral_containers_are_only_added(pods):
    await pods.create()
    change = "metadata: {labels: {a: b}}, spec: {hostname: a, ephemeralContainers: [{name: debug, image: %s}]}"
    updated = await pods.patch(change % "shell", "ephemeralcontainers")
    assert [each["name"] for each in updated["spec"]["ephemeralContainers"]] == ["debug"]
    assert "hostname" not in updated["spec"]
    assert not labels_of(updated)
    assert await causes(pods.patch(change % "other", "ephemeralcontainers")) == {"spec.ephemeralContainers Forbidden"}


async def test_resize(pods):
    await pods.create("", "resources: {requests: {cpu: 1}, limits: {cpu: 2}}")

    def resize(resources):
        return pods.patch(f"spec: {{containers: [{{name: main, image: other, resources: {{{resources}}}}}]}}", "resize")

    (container,) = (await resize("limits: {cpu: 3}"))["spec"]["containers"]
    assert (container["image"], container["resources"]["limits"]) == ("web:1", {"cpu": "3"})
    assert await causes(resize("limits: null")) == {"spec.containers[0].resources.limits Forbidden"}
    assert await causes(resize("limits: {ephemeral-storage: 1}")) == {"spec Forbidden"}
    assert await causes(resize("limits: {cpu: 1, memory: 1Gi}")) == {"spec Invalid"}


def evict(pods, name="web", **more):
    return pods.client.act(PODS, Key("default", name), "eviction", {"metadata": {"name": name}, **more})


async def budget_with(pods, status, spec=""):
    await pods.add(
        POD_DISRUPTION_BUDGETS, f"metadata: {{namespace: default, name: budget}}, spec: {{selector: {{}}, {spec}}}"
    )
    await pods.client.patch(
        POD_DISRUPTION_BUDGETS, BUDGET, {"status": flow(f"observedGeneration: 1, {status}")}, "status"
    )


async def test_evictions_never_share_an_allowance(pods):
    for name in ("a", "b"):
        await pods.create("nodeName: node-1", meta=f"name: {name}")
        await pods.client.patch(PODS, Key("default", name), flow(READY), "status")
    await budget_with(pods, "disruptionsAllowed: 1, currentHealthy: 2, desiredHealthy: 1")
    await evict(pods, "b", apiVersion="policy/v1beta1", deleteOptions={"dryRun": ["All"]})
    answers = await asyncio.gather(evict(pods, "a"), evict(pods, "b"), return_exceptions=True)
    (refused,) = (answer for answer in answers if isinstance(answer, TooManyRequests))
    assert refused.has_cause("DisruptionBudget")
    (evicted,) = filter(is_terminating, await pods.client.list(PODS))
    assert condition_of(evicted, "DisruptionTarget")["reason"] == "EvictionByEvictionAPI"
    status = (await pods.client.get(POD_DISRUPTION_BUDGETS, BUDGET))["status"]
    assert (status["disruptionsAllowed"], list(status["disruptedPods"])) == (0, [evicted["metadata"]["name"]])


@pytest.mark.parametrize(
    ("phase", "healthy", "policy", "goes"),
    [
        ("Pending", 0, "IfHealthyBudget", True),
        ("Running", 0, "IfHealthyBudget", False),
        ("Running", 1, "IfHealthyBudget", True),
        ("Running", 0, "AlwaysAllow", True),
    ],
)
async def test_eviction_of_a_pod_that_is_not_ready(pods, phase, healthy, policy, goes):
    await pods.create("nodeName: node-1")
    await pods.patch(f"status: {{phase: {phase}}}", "status")
    await budget_with(pods, f"currentHealthy: {healthy}, desiredHealthy: 1", f"unhealthyPodEvictionPolicy: {policy}")
    (answer,) = await asyncio.gather(evict(pods), return_exceptions=True)
    assert isinstance(answer, dict if goes else TooManyRequests)
    assert is_terminating(await pods.client.get(PODS, WEB)) == goes
