"""What a write may skip gives the same result as if it had not."""

import random

import pytest
import yaml

from kubette.api import ids
from kubette.api.checks import fields, one_of, remembered
from kubette.api.fields import Field
from kubette.api.objects import key_of
from kubette.api.status import BadRequest
from kubette.registry.shaping import bulky_parts, normalize
from tests.support.manifests import deployment, pod_spec
from tests.support.programs import ROOT


def thinned(value, rng):
    """With fields left out, which is what defaults fill in."""
    if isinstance(value, dict):
        return {name: thinned(member, rng) for name, member in value.items() if rng.random() < 0.8}
    return [thinned(item, rng) for item in value] if isinstance(value, list) else value


async def test_defaults_leave_the_bulky_parts_of_every_kind_in_shape(api):
    rng, compared = random.Random(1), 0
    for path in sorted((ROOT / "tests/manifests/every_field").iterdir()):
        for manifest in filter(None, yaml.load_all(path.read_bytes(), yaml.CSafeLoader)):
            if not (resource := api.running.plane.catalog.of_kind(manifest["apiVersion"], manifest["kind"])):
                continue
            form = resource.form
            for sent in ({}, manifest, *(thinned(manifest, rng) for _ in range(10))):
                once = form.normalize(sent)
                compared += bool(shaped := bulky_parts(form, once))
                assert normalize(form, once, shaped) == form.normalize(once), (path.name, form.kind)
    assert compared > 1000


async def test_what_admission_adds_to_a_pod_is_in_shape(api):
    async def create(resource, name, namespace="", **content):
        return await api.client.create(resource, {"metadata": {"name": name, "namespace": namespace}, **content})

    placement = {"nodeSelector": {"a": "b"}, "tolerations": [{"key": "a", "operator": "Exists"}]}
    await create(ids.RUNTIME_CLASSES, "r", handler="h", overhead={"podFixed": {"cpu": "1000m"}}, scheduling=placement)
    await create(ids.PRIORITY_CLASSES, "p", value=0, globalDefault=True)
    await create(ids.SERVICE_ACCOUNTS, "s", "default", imagePullSecrets=[{"name": "pull"}])
    await create(ids.LIMIT_RANGES, "l", "default", spec={"limits": [{"type": "Container", "default": {"cpu": "0.5"}}]})
    await api.settle()
    stored = await create(
        ids.PODS, "a", "default", spec=pod_spec("a") | {"runtimeClassName": "r", "serviceAccountName": "s"}
    )
    assert {"overhead", "nodeSelector", "priorityClassName", "imagePullSecrets", "volumes"} <= stored["spec"].keys()
    assert stored["spec"]["containers"][0]["resources"]["limits"] == {"cpu": "500m"}
    assert api.running.plane.catalog[ids.PODS].form.normalize(stored) == stored


async def test_true_is_not_taken_for_the_stored_one(api):
    stored = await api.client.create(
        ids.DEPLOYMENTS, deployment(replicas=1) | {"metadata": {"name": "a", "namespace": "default"}}
    )
    with pytest.raises(BadRequest, match="cannot unmarshal bool"):
        await api.client.update(ids.DEPLOYMENTS, stored | {"spec": stored["spec"] | {"replicas": True}})
    assert await api.client.get(ids.DEPLOYMENTS, key_of(stored)) == stored


def test_a_remembered_rule_reports_every_time_and_follows_the_gates():
    def gated(colour):
        one_of("red", *colour.findings.gates)(colour)

    rule = fields(car=remembered(fields(colour=gated)))

    def faults(colour, *gates):
        rule(root := Field.root({"car": {"colour": colour}}, gates=frozenset(gates)))
        return [error.path for error in root.findings.errors]

    for _ in range(2):
        assert faults("red") == faults("blue", "blue") == []
        assert faults("blue") == ["car.colour"]
