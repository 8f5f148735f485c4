import json
from pathlib import Path

import pytest
import yaml

from kubette.api.ids import HORIZONTAL_POD_AUTOSCALERS as V2
from kubette.api.ids import JOBS
from kubette.api.objects import Key, annotations_of, name_of
from kubette.api.status import Invalid

V1 = V2._replace(version="v1")
MANIFESTS = Path(__file__).parents[1] / "manifests" / "every_field"
CARRIER = "autoscaling.alpha.kubernetes.io/"


async def create(api, resource, file, name):
    (found,) = (each for each in yaml.safe_load_all((MANIFESTS / file).read_bytes()) if name_of(each) == name)
    found["metadata"]["namespace"] = "default"
    return await api.client.create(resource, found)


@pytest.mark.parametrize(
    ("part", "patch", "faults"),
    [
        ("spec", {"completions": 9}, {"spec.completions"}),
        ("spec", {"template": {"spec": {"nodeSelector": {"a": "b"}}}}, {"spec.template"}),
        ("status", {"completedIndexes": "1", "failedIndexes": "0-2"}, {"status.failedIndexes"}),
        (
            "status",
            {"conditions": [{"type": "Complete", "status": "True"}]},
            {"status.conditions", "status.startTime", "status.completionTime"},
        ),
    ],
)
async def test_what_a_job_refuses(api, part, patch, faults):
    await create(api, JOBS, "batch.yaml", "indexed")
    with pytest.raises(Invalid) as refusal:
        await api.client.patch(JOBS, Key("default", "indexed"), {part: patch}, "status" * (part == "status"))
    assert {cause["field"] for cause in refusal.value.details["causes"]} == faults


async def test_a_job_that_never_started_can_be_steered(api):
    await create(api, JOBS, "batch.yaml", "queued.manually")
    patch = {"spec": {"template": {"spec": {"nodeSelector": None, "affinity": None}}}}
    assert (await api.client.patch(JOBS, Key("default", "queued.manually"), patch))["metadata"]["generation"] == 2


async def test_jobs_by_successes(api):
    await create(api, JOBS, "batch.yaml", "plain")
    assert [len(await api.client.list(JOBS, fields=f"status.successful={count}")) for count in (0, 1)] == [1, 0]


@pytest.mark.parametrize("name", ["plain", "resources", "outside", "behaving"])
async def test_a_write_through_v1_loses_nothing(api, name):
    def by_type(spec):
        return spec | {"metrics": {metric["type"]: metric for metric in spec["metrics"]}}

    spec, key = (await create(api, V2, "autoscaling.yaml", name))["spec"], Key("default", name)
    await api.client.patch(V1, key, {"spec": {"maxReplicas": 20}})
    stored = await api.client.get(V2, key)
    assert by_type(stored["spec"]) == by_type(spec) | {"maxReplicas": 20}
    assert not annotations_of(stored)


@pytest.mark.parametrize("text", ["{", "7", '[7, {"pods": []}]', '{"ScaleUp": {"Policies": [{"Value": "x"}]}}'])
async def test_v1_drops_annotations_that_it_cannot_read(api, text):
    before = await create(api, V1, "autoscaling.yaml", "old")
    patch = {"metadata": {"annotations": {f"{CARRIER}{name}": text for name in ("behavior", "conditions")}}}
    assert await api.client.patch(V1, Key("default", "old"), patch) == before


async def test_a_status_write_through_v1_cannot_change_the_spec(api):
    spec, key = (await create(api, V2, "autoscaling.yaml", "plain"))["spec"], Key("default", "plain")
    metrics = json.dumps([{"type": "Pods", "pods": {"metricName": "hits", "targetAverageValue": "1"}}])
    patch = {"metadata": {"annotations": {f"{CARRIER}metrics": metrics}}, "status": {"desiredReplicas": 2}}
    await api.client.patch(V1, key, patch, "status")
    stored = await api.client.get(V2, key)
    assert (stored["spec"], stored["status"]["desiredReplicas"]) == (spec, 2)
