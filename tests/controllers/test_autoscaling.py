import pytest

from kubette.api.conditions import condition_of
from kubette.api.ids import API_SERVICES, DEPLOYMENTS, EVENTS, NODE_METRICS, POD_METRICS, PODS, ResourceId
from kubette.api.ids import HORIZONTAL_POD_AUTOSCALERS as AUTOSCALERS
from kubette.api.objects import Key, key_of, name_of
from kubette.api.replies import Document, Single
from kubette.api.status import NotFound
from kubette.controllers.autoscaling.replicas import Goal, Readings, Tolerance, for_pods
from kubette.registry.form import Form
from kubette.registry.resource import Action, Resource
from tests.support.workloads import workload

WEB = Key("default", "web")
TARGET = {"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"}
CPU = {"type": "Resource", "resource": {"name": "cpu", "target": {"type": "Utilization", "averageUtilization": 50}}}


@pytest.fixture
async def cluster(start_cluster):
    cluster = await start_cluster(nodes=1)
    containers = [
        {"name": name, "image": "web:1", "resources": {"requests": {"cpu": "10m"}}} for name in ("main", "log")
    ]
    await cluster.client.create(DEPLOYMENTS, workload("Deployment", replicas=2, pod={"containers": containers}))
    await cluster.advance(30)
    return cluster


async def autoscale(cluster, *metrics, name="web", **spec):
    spec = {"scaleTargetRef": TARGET, "maxReplicas": 12, "metrics": list(metrics), **spec}
    await cluster.client.create(AUTOSCALERS, {"metadata": {"namespace": "default", "name": name}, "spec": spec})


async def replicas_after(cluster, *steps):
    counts = []
    for seconds in steps:
        await cluster.advance(seconds)
        counts.append((await cluster.client.get(DEPLOYMENTS, WEB))["spec"]["replicas"])
    return counts


async def reason(cluster, kind):
    return condition_of(await cluster.client.get(AUTOSCALERS, WEB), kind)["reason"]


async def test_up_in_steps_and_down_after_five_minutes(cluster):
    load = cluster.running.nodes.scripts.add(cpu="50m")
    await autoscale(cluster, CPU)
    assert await replicas_after(cluster, 0, 15, 15) == [4, 8, 12]
    assert await reason(cluster, "ScalingLimited") == "TooManyReplicas"
    assert "cpu: 500%/50%" in await cluster.kubectl("get", "hpa")
    cluster.running.nodes.scripts.remove(load)
    assert await replicas_after(cluster, 285) == [12]
    assert await reason(cluster, "AbleToScale") == "ScaleDownStabilized"
    assert await replicas_after(cluster, 15) == [1]


async def test_behavior_sets_the_pace(cluster):
    load = cluster.running.nodes.scripts.add(cpu="50m")
    up = {"stabilizationWindowSeconds": 30, "policies": [{"type": "Pods", "value": 3, "periodSeconds": 60}]}
    policies = [{"type": kind, "value": value, "periodSeconds": 30} for kind, value in (("Percent", 50), ("Pods", 3))]
    down = {"stabilizationWindowSeconds": 0, "selectPolicy": "Min", "policies": policies}
    await autoscale(cluster, CPU, maxReplicas=8, behavior={"scaleUp": up, "scaleDown": down})
    assert await replicas_after(cluster, 15, 15, 45, 15, 30) == [2, 5, 5, 8, 8]
    cluster.running.nodes.scripts.remove(load)
    assert await replicas_after(cluster, 15, 15, 15, 30) == [5, 5, 2, 1]


async def test_one_container(cluster):
    cluster.running.nodes.scripts.add(container="log", cpu="10m")
    await autoscale(cluster, {"type": "ContainerResource", "containerResource": CPU["resource"] | {"container": "log"}})
    assert await replicas_after(cluster, 0) == [4]


def serve_metric(cluster, api_version, plural, below, items):
    """Stands in for a metrics adapter. Returns the requests that it gets."""
    requests = []

    async def answer(write):
        requests.append(write.request)
        return Single(Document.of({"items": await items()}))

    action = Action(below, Form(api_version, "MetricValueList"), answer, ("get", "list"))
    resource = Resource(ResourceId.of(api_version, plural), "MetricValueList", verbs=(), subresources=(action,))
    cluster.running.plane.catalog.add([resource])
    return requests


HITS = {"name": "hits", "selector": {"matchLabels": {"verb": "get"}}}
VALUE, AVERAGE = {"type": "Value", "value": "20"}, {"type": "AverageValue", "averageValue": "20"}
EXTERNAL = ("external.metrics.k8s.io/v1beta1", "hits", "")


@pytest.mark.parametrize(
    ("kind", "source", "served", "asked", "replicas"),
    [
        ("Pods", {"target": AVERAGE}, ("custom.metrics.k8s.io/v1beta2", "pods", "hits"), "pods/*/hits", 3),
        (
            "Object",
            {"target": VALUE, "describedObject": TARGET},
            ("custom.metrics.k8s.io/v1beta1", "deployments.apps", "hits"),
            "deployments.apps/web/hits",
            3,
        ),
        ("External", {"target": AVERAGE}, EXTERNAL, "hits", 3),
        ("External", {"target": VALUE}, EXTERNAL, "hits", 6),
    ],
)
async def test_metrics_of_adapters(cluster, kind, source, served, asked, replicas):
    async def items():
        return [{"describedObject": {"name": name_of(pod)}, "value": "30"} for pod in await cluster.client.list(PODS)]

    requests = serve_metric(cluster, *served, items)
    await autoscale(cluster, {"type": kind, kind.lower(): source | {"metric": HITS}}, behavior={})
    assert await replicas_after(cluster, 0) == [replicas]
    assert requests[0].path == f"/apis/{served[0]}/namespaces/default/{asked}"
    assert "verb=get" in dict(requests[0].options.pairs()).values()


async def test_an_unreadable_metric_blocks_scaling_down_and_is_told_once(cluster):
    async def items():
        return [{"value": "many"}]

    serve_metric(cluster, *EXTERNAL, items)
    await autoscale(cluster, CPU, {"type": "External", "external": {"metric": HITS, "target": VALUE}})
    await cluster.settle()
    before = [await cluster.client.list(resource, "default") for resource in (AUTOSCALERS, EVENTS)]
    assert await replicas_after(cluster, 400) == [2]
    assert await reason(cluster, "ScalingActive") == "FailedGetExternalMetric"
    assert [await cluster.client.list(resource, "default") for resource in (AUTOSCALERS, EVENTS)] == before


async def test_a_steady_autoscaler_writes_nothing(cluster):
    cluster.running.nodes.scripts.add(cpu="5m")
    await autoscale(cluster, CPU)
    await cluster.settle()
    before = await cluster.client.get(AUTOSCALERS, WEB)
    assert await replicas_after(cluster, 400) == [2]
    assert await cluster.client.get(AUTOSCALERS, WEB) == before


async def test_two_autoscalers_do_not_fight(cluster):
    for name in ("web", "other"):
        await autoscale(cluster, CPU, name=name)
    assert await replicas_after(cluster, 400) == [2]
    assert await reason(cluster, "ScalingActive") == "AmbiguousSelector"


@pytest.mark.parametrize(
    ("values", "unready", "missing", "wanted"),
    [
        ([200, 200], 0, 0, 4),
        ([105, 115], 0, 0, 2),
        ([150], 2, 0, 3),
        ([600], 1, 1, 6),
        ([10, 10, 10], 0, 1, 2),
        ([10, 10], 2, 0, 1),
    ],
)
def test_pods_without_figures_argue_against_change(values, unready, missing, wanted):
    readings = Readings(dict(enumerate(values)), [f"u{n}" for n in range(unready)], [f"m{n}" for n in range(missing)])
    assert for_pods(readings, Goal(100), len(values) + unready + missing, Tolerance.of({})) == wanted


async def test_resource_metrics(cluster):
    cluster.running.nodes.scripts.add(cpu="100m", memory="16Mi")
    await cluster.settle()
    pod = key_of((await cluster.client.list(PODS))[0])
    usage = {"cpu": "100m", "memory": "16Mi"}
    containers = (await cluster.client.get(POD_METRICS, pod))["containers"]
    assert containers == [{"name": name, "usage": usage} for name in ("main", "log")]
    assert await cluster.client.list(POD_METRICS, labels="app=other") == []
    assert (await cluster.client.list(NODE_METRICS))[0]["usage"] == {"cpu": "400m", "memory": "64Mi"}
    assert (await cluster.kubectl("get", "podmetrics", pod.name, "--no-headers")).split()[1:3] == ["200m", "32Mi"]
    assert "PodMetrics" in await cluster.kubectl("explain", "podmetrics")


async def test_resource_metrics_yield_to_a_metrics_server(cluster):
    name, catalog = "v1beta1.metrics.k8s.io", cluster.running.plane.catalog
    spec = {"group": "metrics.k8s.io", "version": "v1beta1", "groupPriorityMinimum": 100, "versionPriority": 100}
    spec["service"] = {"namespace": "kube-system", "name": "metrics-server"}
    body = {"apiVersion": API_SERVICES.api_version, "kind": "APIService", "metadata": {"name": name}, "spec": spec}
    await cluster.client.apply(API_SERVICES, body, "installer")
    await cluster.settle()
    assert POD_METRICS not in catalog and NODE_METRICS not in catalog
    await cluster.client.delete(API_SERVICES, Key("", name))
    await cluster.settle()
    assert len(await cluster.client.list(POD_METRICS)) == 2


async def test_no_resource_metrics_without_nodes(api):
    with pytest.raises(NotFound):
        await api.client.list(NODE_METRICS)
