"""Disruption budgets and autoscalers, which both reach workloads through their scale."""

import time

import pytest

from tests.e2e.scenario import condition, is_true, name_of, pod, pod_template

WEB = {"app": "web"}
DEPLOYMENT = {"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"}
NO_METRICS = pytest.mark.not_on_reference("it has no metrics server")


def deployment(k8s, replicas, **usage):
    template = pod_template(WEB, container={"resources": {"requests": {"memory": "100Mi"}}})
    template["metadata"]["annotations"] |= {f"kubette.dev/{name}": amount for name, amount in usage.items()}
    spec = {"replicas": replicas, "selector": {"matchLabels": WEB}, "template": template}
    k8s.create({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "web"}, "spec": spec})
    k8s.wait("deployments", "web", lambda found: found["status"]["readyReplicas"] == replicas)


def custom_workload(k8s, replicas):
    """A reference to a Deployment of another group than `apps`."""
    group = f"{k8s.namespace}.example.com"
    version = {
        "name": "v1",
        "served": True,
        "storage": True,
        "schema": {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}},
        "subresources": {"scale": {"specReplicasPath": ".spec.replicas", "statusReplicasPath": ".status.replicas"}},
    }
    spec = {
        "group": group,
        "scope": "Namespaced",
        "names": {"plural": "fleets", "kind": "Deployment"},
        "versions": [version],
    }
    definition = {"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition", "spec": spec}
    k8s.create(definition | {"metadata": {"name": f"fleets.{group}"}})
    k8s.eventually(lambda: group in [each["name"] for each in k8s.call("GET", "/apis")["groups"]])
    kind = {"apiVersion": f"{group}/v1", "kind": "Deployment"}
    created = k8s.create(kind | {"metadata": {"name": "web"}, "spec": {"replicas": replicas}})
    return kind | {"name": "web"}, created["metadata"]["uid"], f"fleets.{group}"


def budget(k8s, **spec):
    spec["selector"] = {"matchLabels": WEB}
    k8s.create({"apiVersion": "policy/v1", "kind": "PodDisruptionBudget", "metadata": {"name": "web"}, "spec": spec})


def budget_shows(k8s, *figures):
    names = ("expectedPods", "desiredHealthy", "currentHealthy", "disruptionsAllowed")
    return k8s.wait("poddisruptionbudgets", "web", lambda found: tuple(map(found["status"].get, names)) == figures)


def evict(k8s, name):
    eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": name}}
    return k8s.send("POST", k8s.path("pods", name, "eviction"), eviction).code


def autoscaler(k8s, target, **spec):
    head = {"apiVersion": "autoscaling/v2", "kind": "HorizontalPodAutoscaler", "metadata": {"name": "web"}}
    k8s.create(head | {"spec": {"scaleTargetRef": target, "maxReplicas": 5, **spec}})


def autoscaler_says(k8s, kind, reason):
    return k8s.wait("horizontalpodautoscalers", "web", lambda found: condition(found, kind)["reason"] == reason)


@pytest.mark.conformance("sig-apps", "Evictions are refused once a disruption budget is spent")
def test_evictions_stop_at_the_budget(k8s):
    for name in "abc":
        k8s.create(pod(name, WEB))
    budget(k8s, minAvailable=2)
    assert is_true(budget_shows(k8s, 3, 2, 3, 1), "DisruptionAllowed")
    assert evict(k8s, "a") == 201
    assert condition(budget_shows(k8s, 2, 2, 2, 0), "DisruptionAllowed")["reason"] == "InsufficientPods"
    assert evict(k8s, "b") == 429


@pytest.mark.conformance("sig-cli", "kubectl drain keeps within a disruption budget")
def test_drain_keeps_within_the_budget(k8s):
    deployment(k8s, 3)
    budget(k8s, maxUnavailable="30%")
    budget_shows(k8s, 3, 2, 3, 1)
    node = k8s.list("pods")[0]["spec"]["nodeName"]
    k8s.change_node(node, {}, {"spec": {"unschedulable": None}})
    k8s.kubectl("drain", node, "--pod-selector=app=web", "--timeout=60s")
    budget_shows(k8s, 3, 2, 3, 1)
    assert node not in [each["spec"]["nodeName"] for each in k8s.list("pods")]


@pytest.mark.conformance("sig-apps", "A disruption budget reads the scale of a custom workload")
def test_a_budget_reads_the_scale_of_a_custom_kind(k8s):
    owner, uid, _ = custom_workload(k8s, 4)
    owned = pod("a", WEB)
    owned["metadata"]["ownerReferences"] = [owner | {"uid": uid, "controller": True}]
    k8s.create(owned)
    budget(k8s, minAvailable="50%")

    def look_again():
        """Upstream learns of a new kind up to 30 s late, and by itself does not try again."""
        return k8s.patch("poddisruptionbudgets", "web", {"metadata": {"annotations": {"at": str(int(time.time()))}}})

    k8s.eventually(look_again, lambda found: found["status"]["expectedPods"])
    budget_shows(k8s, 4, 2, 1, 0)


@pytest.mark.conformance("sig-apps", "A disruption budget that needs a scale and finds none allows nothing")
def test_a_budget_allows_nothing_where_there_is_no_scale(k8s):
    spec = {"template": pod_template(WEB, restartPolicy="Never")}
    k8s.create({"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": "web"}, "spec": spec})
    k8s.wait_ready(name := name_of(k8s.eventually(lambda: k8s.list("pods"))[0]))
    budget(k8s, maxUnavailable=1)
    k8s.wait(
        "poddisruptionbudgets", "web", lambda found: condition(found, "DisruptionAllowed")["reason"] == "SyncFailed"
    )
    assert evict(k8s, name) == 429


@pytest.mark.conformance("sig-autoscaling", "An autoscaler scales the target of its API version up to its minimum")
def test_an_autoscaler_finds_its_target_by_api_version(k8s):
    deployment(k8s, 1)
    target, _, resource = custom_workload(k8s, 1)
    autoscaler(k8s, target, minReplicas=3)
    k8s.wait(resource, "web", lambda found: found["spec"]["replicas"] == 3)
    assert k8s.get("deployments.apps", "web")["spec"]["replicas"] == 1
    k8s.eventually(lambda: "SuccessfulRescale" in [event["reason"] for event in k8s.events("web")])


@pytest.mark.conformance("sig-autoscaling", "An autoscaler whose target is missing says FailedGetScale")
def test_an_autoscaler_without_a_target(k8s):
    autoscaler(k8s, DEPLOYMENT)
    autoscaler_says(k8s, "AbleToScale", "FailedGetScale")


@pytest.mark.conformance("sig-autoscaling", "An autoscaler that gets no metrics says FailedGetResourceMetric")
def test_an_autoscaler_without_metrics(k8s):
    deployment(k8s, 1)
    autoscaler(k8s, DEPLOYMENT)
    status = autoscaler_says(k8s, "ScalingActive", "FailedGetResourceMetric")["status"]
    assert (status["currentReplicas"], status["desiredReplicas"], status["currentMetrics"]) == (1, 0, [{"type": ""}])


@NO_METRICS
def test_an_autoscaler_adds_pods_under_load(k8s):
    deployment(k8s, 1, memory="150Mi")
    target = {"type": "AverageValue", "averageValue": "1Ki"}
    autoscaler(
        k8s, DEPLOYMENT, maxReplicas=3, metrics=[{"type": "Resource", "resource": {"name": "memory", "target": target}}]
    )
    autoscaler_says(k8s, "ScalingLimited", "TooManyReplicas")
    k8s.wait("deployments", "web", lambda found: found["status"]["readyReplicas"] == 3)


@NO_METRICS
def test_kubectl_top(k8s):
    deployment(k8s, 1)
    k8s.create(pod("other"))
    k8s.wait_ready("other")
    names = [line.split()[0] for line in k8s.kubectl("top", "pods", "--no-headers", "--selector=app=web").splitlines()]
    assert names == list(map(name_of, k8s.list("pods", "app=web")))
    assert [line.split()[0] for line in k8s.kubectl("top", "nodes", "--no-headers").splitlines()] == k8s.nodes()
