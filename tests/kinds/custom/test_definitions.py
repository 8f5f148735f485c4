import pytest

from kubette.api.conditions import condition_of, is_true
from kubette.api.ids import CONFIG_MAPS, NAMESPACES
from kubette.api.ids import CUSTOM_RESOURCE_DEFINITIONS as CRDS
from kubette.api.objects import Key, controller_reference
from kubette.api.status import Forbidden, NotFound
from tests.support.clusters import local_cluster
from tests.support.custom import THINGS, causes, definition, install, kitchen, thing, version

KEY, A = Key("", "things.example.com"), Key("default", "a")
TEXT, RULES = {"type": "string"}, "x-kubernetes-validations"


def rule(text, **more):
    return {RULES: [{"rule": text, **more}]}


SCHEMA_FAULTS = [
    ({}, ".type Required"),
    ({"type": "text"}, ".type NotSupported"),
    ({"type": "array"}, ".items Required"),
    (TEXT | {"pattern": "(?=a)"}, ".pattern Invalid"),
    (TEXT | {"anyOf": [TEXT]}, ".anyOf[0].type Forbidden"),
    (TEXT | {"$ref": "#/a"}, ".$ref Forbidden"),
    (TEXT | {"default": 1}, ".default TypeInvalid"),
    (TEXT | {"default": "a"} | rule("self == 'b'"), ".default Invalid"),
    ({"type": "object", "default": {"unknown": 1}}, ".default Invalid"),
    ({"type": "object", "x-kubernetes-embedded-resource": True}, ".properties Required"),
    ({"type": "array", "items": TEXT, "uniqueItems": True}, ".uniqueItems Forbidden"),
    (
        {"type": "array", "items": {"type": "object"}, "x-kubernetes-list-type": "map"},
        ".x-kubernetes-list-map-keys Required",
    ),
    (TEXT | rule("self + 1 > 2"), f".{RULES}[0].rule Invalid"),
    (TEXT | rule("self"), f".{RULES}[0].rule Invalid"),
    (TEXT | rule("true", messageExpression="1"), f".{RULES}[0].messageExpression Invalid"),
    (TEXT | rule("true", fieldPath=".a"), f".{RULES}[0].fieldPath Invalid"),
    (TEXT | rule("true", optionalOldSelf=True), f".{RULES}[0].optionalOldSelf Invalid"),
    ({"type": "array", "items": {"type": "integer"} | rule("self == oldSelf")}, f".items.{RULES}[0].rule Invalid"),
    (
        {"type": "array", "maxItems": 100, "items": TEXT} | rule("self.all(each, each.contains('abc'))"),
        f".{RULES}[0].rule Forbidden",
    ),
]


async def test_faults_in_a_schema_are_named(api):
    for schema, cause in SCHEMA_FAULTS:
        found = await causes(api.client.create(CRDS, definition(version(properties={"a": schema}))))
        assert found == {f"spec.validation.openAPIV3Schema.properties[a]{cause}"}, schema


async def test_a_default_may_meet_keywords_that_are_themselves_at_fault(api):
    keyless = {"type": "array", "x-kubernetes-list-type": "map", "items": {"type": "object"}}
    for schema, cause in [
        (keyless | rule("true") | {"default": [{}]}, "x-kubernetes-list-map-keys Required"),
        (TEXT | rule("false", fieldPath=".a", reason="Unknown") | {"default": "a"}, "default Invalid"),
        ({"type": "number", "multipleOf": 0.5, "default": 10**400}, "default Invalid"),
    ]:
        found = await causes(api.client.create(CRDS, definition(version(properties={"a": schema}))))
        assert f"spec.validation.openAPIV3Schema.properties[a].{cause}" in found


async def test_faults_outside_the_schema_are_named(api):
    other = version("v2", {"a": {}})
    for crd, expected in [
        (definition(scope="Local"), "spec.scope NotSupported"),
        (
            definition(kind="A Thing", names={"plural": "things", "kind": "T", "listKind": "T"}),
            "spec.names.listKind Invalid",
        ),
        (definition(group="example.k8s.io"), "metadata.annotations[api-approved.kubernetes.io] Required"),
        (definition(version(), other), "spec.versions[1].schema.openAPIV3Schema.properties[a].type Required"),
        (definition(version(), version("v2", storage=True)), "spec.versions Invalid"),
        (definition(version(selectableFields=[{"jsonPath": ".a"}])), "spec.selectableFields[0].jsonPath Invalid"),
        (definition(preserveUnknownFields=True), "spec.preserveUnknownFields Invalid"),
    ]:
        found = await causes(api.client.create(CRDS, crd))
        assert expected in found and len(found) <= 2, found


async def test_what_is_stored_cannot_be_defined_away(api):
    await install(api, definition())
    assert await causes(install(api, definition(scope="Cluster"))) == {"spec.scope Invalid"}
    moved = version("v2", storage=True)
    assert await causes(install(api, definition(moved))) == {"status.storedVersions[0] Invalid"}
    await install(api, definition(version(storage=False), moved))
    crd = await api.client.get(CRDS, KEY)
    assert (crd["status"]["storedVersions"], crd["metadata"]["generation"]) == (["v1", "v2"], 2)


async def test_a_name_in_use_waits_until_it_is_free(api):
    await install(api, definition(plural="others"))
    await install(api, definition())
    crd = await api.client.get(CRDS, KEY)
    assert condition_of(crd, "NamesAccepted")["reason"] == "ListKindConflict"
    assert not is_true(crd, "Established")
    with pytest.raises(NotFound):
        await api.client.list(THINGS)
    await api.client.delete(CRDS, Key("", "others.example.com"))
    await api.settle()
    assert is_true(await api.client.get(CRDS, KEY), "Established")
    assert await api.client.list(THINGS) == []


async def test_approval_and_a_placeholder_bundle_show_in_conditions(api):
    await install(api, kitchen("kettles"))
    crd = await api.client.get(CRDS, Key("", "kettles.kitchen.x.k8s.io"))
    assert is_true(crd, "KubernetesAPIApprovalPolicyConformant")
    assert condition_of(crd, "Established")["reason"] == "InvalidCABundle"


async def test_a_watch_opened_at_established_misses_nothing_and_outlives_a_relabelling(api):
    definitions = await api.client.watch(CRDS)
    await api.client.create(CRDS, definition())
    while not any(is_true(event.document.decode(), "Established") for event in await definitions.next()):
        pass
    definitions.close()
    watch = await api.client.watch(THINGS)
    await api.client.patch(CRDS, KEY, {"metadata": {"labels": {"a": "b"}}})
    await api.client.create(THINGS, thing())
    assert [event.type for event in await watch.next()] == ["ADDED"]
    await api.client.patch(CRDS, KEY, {"spec": {"names": {"shortNames": ["th"]}}})
    assert await watch.next() == ()
    watch.close()


async def test_deletion_removes_instances_and_waits_for_their_finalizers(api):
    await install(api, definition())
    await api.client.create(THINGS, thing(metadata={"finalizers": ["example.com/hold"]}))
    await api.client.create(THINGS, thing("b"))
    await api.client.delete(CRDS, KEY)
    await api.settle()
    assert [each["metadata"]["name"] for each in await api.client.list(THINGS)] == ["a"]
    with pytest.raises(Forbidden, match="terminating"):
        await api.client.create(THINGS, thing("c"))
    await api.client.patch(THINGS, A, {"metadata": {"finalizers": None}})
    await api.settle()
    assert await api.client.find(CRDS, KEY) is None
    with pytest.raises(NotFound):
        await api.client.list(THINGS)


async def test_instances_go_even_when_no_version_is_served(api):
    await install(api, definition())
    await api.client.create(THINGS, thing())
    await install(api, definition(version(served=False)))
    await api.client.delete(CRDS, KEY)
    await api.settle()
    await install(api, definition())
    assert await api.client.list(THINGS) == []


async def test_a_definition_cannot_take_the_place_of_a_built_in_resource(api):
    crd = definition(plural="customresourcedefinitions", group="apiextensions.k8s.io")
    crd["metadata"]["annotations"] = {"api-approved.kubernetes.io": "unapproved"}
    await install(api, definition())
    await install(api, crd)
    await api.client.delete(CRDS, Key("", crd["metadata"]["name"]))
    await api.settle()
    assert [each["metadata"]["name"] for each in await api.client.list(CRDS)] == [KEY.name]


async def test_garbage_collection_and_namespace_deletion_follow_a_new_kind(start_cluster):
    cluster = await start_cluster(nodes=0)
    await install(cluster, definition())
    await cluster.client.create(NAMESPACES, {"metadata": {"name": "short"}})
    await cluster.client.create(THINGS, thing(metadata={"namespace": "short"}))
    owner = await cluster.client.create(THINGS, thing())
    owned = {"metadata": {"name": "a", "namespace": "default", "ownerReferences": [controller_reference(owner)]}}
    await cluster.client.create(CONFIG_MAPS, owned)
    await cluster.client.delete(THINGS, A)
    await cluster.client.delete(NAMESPACES, Key("", "short"))
    await cluster.advance(30)
    assert await cluster.client.list(THINGS) == []
    assert await cluster.client.find(CONFIG_MAPS, A) is None


async def test_stored_definitions_are_served_after_a_restart(tmp_path):
    settings = {"api_only": True, "data_dir": tmp_path / "data"}
    async with local_cluster(tmp_path, **settings) as first:
        await install(first, definition())
        await first.client.create(THINGS, thing())
        await install(first, definition(version(properties={"size": {"type": "integer", "default": 3}})))
    async with local_cluster(tmp_path, **settings) as second:
        assert (await second.client.get(THINGS, A))["size"] == 3
