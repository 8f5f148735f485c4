import pytest

from kubette.api.ids import NODES
from kubette.api.objects import Key
from kubette.api.request import Request
from kubette.api.status import Invalid

ONE = Key("", "one")
SOURCE = {"configMap": {"namespace": "kube-system", "name": "kubelet", "kubeletConfigKey": "config"}}
NEWER = {"NodeDeclaredFeatures": True, "InPlacePodVerticalScalingSchedulerPreemption": True}


def node(status=None, **spec):
    return {"metadata": {"name": "one"}, "spec": spec, "status": status}


async def warnings_of(cluster, verb, body):
    request = Request(verb, NODES, name="one" if verb == "update" else "", body=body)
    await cluster.client.send(request)
    return request.warnings


async def test_dynamic_configuration_is_kept_only_where_it_was_stored(api):
    made = await api.client.create(NODES, node({"config": {"error": "x"}}, configSource=SOURCE))
    assert "configSource" not in made["spec"] and "config" not in made["status"]
    assert await warnings_of(api, "update", node(configSource=SOURCE)) == []
    assert "configSource" not in (await api.client.get(NODES, ONE))["spec"]

    plane = api.running.plane
    await plane.storage.modify(plane.catalog[NODES], ONE, lambda old: old["spec"].update(configSource=SOURCE))
    assert await warnings_of(api, "update", node(configSource=SOURCE)) == ["spec.configSource: the feature is removed"]
    assert (await api.client.get(NODES, ONE))["spec"]["configSource"] == SOURCE


async def test_each_outdated_field_gets_one_warning(api):
    found = await warnings_of(api, "create", node(externalID="i-1", podCIDRs=["010.000.001.000/24", "fd00::1234/64"]))
    assert [warning.partition(":")[0] for warning in found] == [
        "spec.externalID",
        "spec.podCIDRs[0]",
        "spec.podCIDRs[1]",
    ]
    assert found[1].endswith('use "10.0.1.0/24"')
    assert found[2].endswith('(should be "fd00::/64" or "fd00::1234/128"?)')


async def test_a_new_node_is_tainted_and_may_have_several_sizes_of_huge_pages(api):
    capacity = {"hugepages-2Mi": "4Mi", "hugepages-1Gi": "1Gi"}
    made = await api.client.create(NODES, node({"capacity": capacity}))
    assert made["status"]["allocatable"] == capacity
    assert made["spec"]["taints"] == [{"key": "node.kubernetes.io/not-ready", "effect": "NoSchedule"}]


async def test_a_name_selector_scans_nothing(api, monkeypatch):
    await api.client.create(NODES, node())
    monkeypatch.setattr(api.running.plane.storage.store, "scan", None)
    assert len(await api.client.list(NODES, fields="metadata.name=one")) == 1


@pytest.mark.parametrize("on", [False, True])
async def test_the_newer_fields_follow_their_gates(start_cluster, on):
    cluster = await start_cluster(api_only=True, feature_gates=NEWER if on else {})
    made = await cluster.client.create(NODES, node({"declaredFeatures": ["First"]}, podPreemptionPolicy={}))
    assert ("podPreemptionPolicy" in made["spec"], "declaredFeatures" in made["status"]) == (on, on)
    assert (await cluster.client.update(NODES, node({"declaredFeatures": ["Second"]})))["status"] == made["status"]


@pytest.mark.parametrize(
    ("features", "owners", "error"),
    [
        (["lower"], [], r"declaredFeatures\[0\]: Invalid"),
        (["B", "A"], [], r"declaredFeatures\[1\]: .*sorted"),
        (["A", "A"], [], r"declaredFeatures\[1\]: Duplicate"),
        ([], ["not a key"], r"disableResizePreemption\[0\]: Invalid"),
        ([], [f"owner-{number}" for number in range(21)], "disableResizePreemption: Too many"),
    ],
)
async def test_the_newer_fields_are_validated(start_cluster, features, owners, error):
    cluster = await start_cluster(api_only=True, feature_gates=NEWER)
    wanted = node({"declaredFeatures": features}, podPreemptionPolicy={"disableResizePreemption": owners})
    with pytest.raises(Invalid, match=error):
        await cluster.client.create(NODES, wanted)
