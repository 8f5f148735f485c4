import asyncio
import json

import pytest

from kubette.api.objects import Key
from kubette.api.request import MERGE_PATCH, Request
from kubette.api.status import Invalid
from kubette.kinds.custom.instances.formats import conforms
from kubette.store.contract import Record
from tests.support.custom import OVENS, THINGS, causes, definition, install, kitchen, thing, version

A, OVEN = Key("default", "a"), Key("default", "oven")
UNCHECKED = "<nil> Invalid"


def oven(**spec):
    metadata = {"name": "oven", "namespace": "default"}
    return {"apiVersion": OVENS.api_version, "kind": "Oven", "metadata": metadata, "spec": {"mode": "bake", **spec}}


@pytest.fixture
async def client(api):
    await install(api, kitchen("ovens"))
    return api.client


async def test_an_object_is_pruned_and_defaulted(client):
    sent = oven(unknown=1, fan=None, note=None, steps=[None], timers={"a": None}, extras={"a": 1, "known": {"b": 1}})
    assert (await client.create(OVENS, sent))["spec"] == {
        "mode": "bake",
        "fan": False,
        "shelves": 2,
        "note": None,
        "steps": ["1m"],
        "timers": {"a": 5},
        "door": {"hinge": "left"},
        "extras": {"a": 1, "known": {}},
    }


async def test_faults_are_named(client):
    for spec, expected in [
        ({"mode": "fry"}, {"spec.mode NotSupported", UNCHECKED}),
        ({"fan": 1}, {"spec.fan TypeInvalid", UNCHECKED}),
        ({"power": True}, {"spec.power TypeInvalid", UNCHECKED}),
        ({"degrees": 300}, {"spec.degrees Invalid"}),
        ({"degrees": 1.3}, {"spec.degrees Invalid"}),
        ({"serial": "ab-1"}, {"spec.serial Invalid"}),
        ({"serial": "A" * 13}, {"spec.serial TooLong", UNCHECKED}),
        ({"tags": ["a", "a"]}, {"spec.tags[1] Duplicate"}),
        ({"tags": [*"abcd"]}, {"spec.tags TooMany", UNCHECKED}),
        ({"trays": [{"name": "a"}, {"name": "a", "side": "left"}]}, {"spec.trays[1] Duplicate"}),
        ({"trays": [{}]}, {"spec.trays[0].name Required", UNCHECKED}),
        ({"steps": ["soon"]}, {"spec.steps[0] TypeInvalid", UNCHECKED}),
        ({"door": {"hinge": "left", "slides": True}}, {"<nil> Invalid"}),
        ({"recipe": {"apiVersion": "v1", "metadata": {"name": "a/b"}}}, {"spec.recipe.metadata.name Invalid"}),
        ({"timers": {"a": 0}}, {"spec.timers[a] Required"}),
        ({"uses": -1}, {"spec.uses Invalid"}),
    ]:
        assert await causes(client.create(OVENS, oven(**spec))) == expected, spec
    assert await causes(client.apply(OVENS, oven(uses=None), "m")) == {"spec.uses TypeInvalid", UNCHECKED}
    with pytest.raises(Invalid, match=r"spec\.degrees: Forbidden: too hot to defrost"):
        await client.create(OVENS, oven(mode="defrost", degrees=60))


async def test_transition_rules_match_list_items_by_key(client):
    await client.create(OVENS, oven(serial="A-1", trays=[{"name": "a", "minutes": 9}, {"name": "b", "minutes": 1}]))
    assert await causes(client.patch(OVENS, OVEN, {"spec": {"serial": "A-2"}})) == {"spec.serial Invalid"}
    trays = [{"name": "b", "minutes": 2}, {"name": "a", "minutes": 8}]
    assert await causes(client.patch(OVENS, OVEN, {"spec": {"trays": trays}})) == {"spec.trays[1].minutes Invalid"}


async def test_apply_merges_lists_and_maps_by_their_types(client):
    await client.apply(OVENS, oven(tags=["a"], trays=[{"name": "a"}], steps=["1s"], door={"hinge": "top"}), "first")
    second = oven(tags=["b"], trays=[{"name": "b"}], steps=["2s"], door={"slides": True})
    spec = (await client.apply(OVENS, second, "second"))["spec"]
    assert (spec["tags"], [tray["name"] for tray in spec["trays"]]) == (["a", "b"], ["a", "b"])
    assert (spec["steps"], spec["door"]) == (["2s"], {"slides": True})


async def test_status_and_spec_are_written_apart(client):
    assert "status" not in await client.create(OVENS, oven() | {"status": {"phase": "Hot"}})
    both = {"spec": {"uses": 1}, "status": {"phase": "Hot"}}
    after = await client.patch(OVENS, OVEN, both, "status")
    assert ("uses" in after["spec"], after["status"], after["metadata"]["generation"]) == (False, both["status"], 1)
    after = await client.patch(OVENS, OVEN, both | {"status": None})
    assert (after["spec"]["uses"], after["status"], after["metadata"]["generation"]) == (1, both["status"], 2)
    assert "status.phase NotSupported" in await causes(client.patch(OVENS, OVEN, {"status": {"phase": "x"}}, "status"))


async def test_true_is_another_value_than_one(client):
    await client.create(OVENS, oven(anything=1, uses=1))
    assert (await client.patch(OVENS, OVEN, {"spec": {"anything": True}}))["spec"]["anything"] is True
    assert "spec.uses TypeInvalid" in await causes(client.patch(OVENS, OVEN, {"spec": {"uses": True}}))


async def test_kubectl_works_with_a_custom_kind(api, client):
    await api.kubectl("apply", "--filename=-", stdin=kitchen("every-field"))
    await api.kubectl("scale", "ov/every-field", "--replicas=5")
    header, row = (await api.kubectl("get", "kitchen", "--output=wide", "--field-selector=spec.fan=true")).splitlines()
    assert header.split() == ["NAME", "MODE", "SHELVES", "DEGREES", "FAN", "BREAD", "TAGS", "AGE"]
    assert row.split() == ["every-field", "bake", "5", "180.5", "true", "40", '["steel","wide"]', "0s"]
    assert "Bakes things." in await api.kubectl("explain", "ovens")
    assert json.loads(await api.kubectl("get", f"--raw=/apis/{OVENS.api_version}/ovens"))["kind"] == "OvenCollection"


async def test_a_stricter_schema_spares_what_an_update_leaves_alone(api):
    number = {"type": "integer"}
    await install(api, definition(version(properties=dict.fromkeys("abc", number))))
    await api.client.create(THINGS, thing(a=9, b=9))
    ruled = number | {"x-kubernetes-validations": [{"rule": "self < 5"}]}
    await install(api, definition(version(properties={"a": number | {"maximum": 5}, "b": ruled, "c": number})))
    await api.client.send(request := Request("patch", THINGS, *A, body={"c": 1}, patch_type=MERGE_PATCH))
    assert request.warnings == ["b: Invalid value: 9: failed rule: self < 5"]
    assert await causes(api.client.patch(THINGS, A, {"a": 8, "b": 8})) == {"a Invalid", "b Invalid"}


async def test_reads_follow_the_schema_and_otherwise_serve_stored_bytes(api):
    text = {"type": "string"}
    await install(api, definition(version(properties={"gone": text})))
    await api.client.create(THINGS, thing(gone="x"))
    selectable = [{"jsonPath": ".added"}]
    await install(api, definition(version(properties={"added": text | {"default": "y"}}, selectableFields=selectable)))
    await api.client.create(THINGS, thing("b"))
    old, new = (await api.client.listing(THINGS, fields="added=y")).documents
    assert old.decode().keys() - thing().keys() == {"added"}
    assert (isinstance(old, Record), isinstance(new, Record)) == (False, True)


async def test_a_costly_rule_is_stopped_while_other_requests_go_on(api):
    texts = {"type": "array", "maxItems": 900, "items": {"type": "string", "maxLength": 2}}
    rules = {"x-kubernetes-validations": [{"rule": "self.all(a, self.all(b, a == b))"}]}
    await install(api, definition(version(properties={"texts": texts | rules})))
    await api.client.create(THINGS, thing("first", texts=["a"]))
    costly = asyncio.create_task(api.client.create(THINGS, thing(texts=["a"] * 900)))
    await asyncio.sleep(0)
    await api.client.create(THINGS, thing("second", texts=["a"]))
    assert not costly.done()
    with pytest.raises(Invalid, match="actual cost limit exceeded"):
        await costly


async def test_a_costly_pattern_is_refused_and_a_backtracking_one_is_harmless(api):
    patterns = {"huge": r"\pL{200}x", "nested": "^(a+)+$"}
    properties = {name: {"type": "string", "pattern": pattern} for name, pattern in patterns.items()}
    await install(api, definition(version(properties=properties)))
    with pytest.raises(Invalid, match="validation stopped"):
        await api.client.create(THINGS, thing(huge="a" * 1_000_000))
    assert await causes(api.client.create(THINGS, thing(nested="a" * 100_000 + "b"))) == {"nested Invalid"}


@pytest.mark.parametrize(
    ("name", "good", "bad"),
    [
        ("bsonobjectid", "507f1f77bcf86cd799439011", "507f"),
        ("byte", "YQ==", "YQ"),
        ("cidr", "10.0.0.0/8", "10.0.0.0"),
        ("creditcard", "4111 1111 1111 1111", "4111 1111 1111 1112"),
        ("date", "2024-02-29", "2023-02-29"),
        ("date-time", "2024-02-29T10:00:00.5+01:00", "2024-02-29T24:00:00Z"),
        ("duration", "3 days", "soon"),
        ("email", "A <a@example.com>", "a.example.com"),
        ("hexcolor", "#fff", "#ffff"),
        ("hostname", "a-b.example.com", "-a.example.com"),
        ("ipv4", "192.0.2.1", "::1"),
        ("ipv6", "::1", "192.0.2.1"),
        ("isbn", "978-0321751041", "0321751044"),
        ("mac", "00:00:5e:00:53:01", "00:00:5e:00:53"),
        ("rgbcolor", "rgb(1, 2, 255)", "rgb(1,2,256)"),
        ("ssn", "123-45-6789", "123-456-789"),
        ("uri", "https://example.com/a", "example.com"),
        ("uuid4", "9f2c8d58-f627-440d-81fc-a68e31ad571c", "9f2c8d58-f627-140d-81fc-a68e31ad571c"),
    ],
)
def test_formats(name, good, bad):
    assert (conforms(good, name), conforms(bad, name)) == (True, False)
