import json
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kubette.api.objects import clone
from kubette.api.status import ApiError, Conflict
from kubette.schema.builtin import object_meta, schema_of
from kubette.schema.decode import decode
from kubette.schema.model import Schema
from kubette.schema.ownership import Manager, apply, parent_owners, scale_owners, track_update
from kubette.schema.ownership.fieldset import describe, difference, intersection, union
from kubette.schema.patch import merge_patch

POD = schema_of("v1", "Pod")
CUSTOM = Schema("object", properties={"metadata": object_meta(), "spec": Schema()}, preserves_unknown=True)
LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"


def at(second):
    return f"2030-01-01T00:00:{second:02}Z"


def manifest(**parts):
    return {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "p"}} | parts


def labelled(**labels):
    return {"metadata": {"name": "p", "labels": labels}}


def applied(live, name, *, force=False, second=0, schema=POD, **parts):
    manager = Manager(name, "v1", "", at(second))
    return decode(schema, apply(live, manifest(**parts), schema, manager, (("status",),), force=force))


def updated(live, name, *, second=0, subresource="", schema=POD, **patch):
    new = decode(schema, merge_patch(live or manifest(), patch))
    ignored = (("spec" if subresource else "status",),)
    entries = track_update(live, new, schema, Manager(name, "v1", subresource, at(second)), ignored)
    return decode(schema, new | {"metadata": new["metadata"] | {"managedFields": entries}})


def entries_of(obj):
    return obj["metadata"].get("managedFields", [])


def owners(obj):
    return {entry["manager"]: set(describe(entry["fieldsV1"])) for entry in entries_of(obj)}


def with_env(letters):
    return {"containers": [{"name": "c", "env": [{"name": name} for name in letters]}]}


def env_of(pod):
    return "".join(variable["name"] for variable in pod["spec"]["containers"][0].get("env", []))


def test_a_create_owns_what_the_empty_object_lacks():
    spec = {"containers": [{"name": "c", "args": ["a"]}], "nodeSelector": {"a": "b"}}
    pod = updated(None, "m", spec=spec, status={"phase": "Running"}, metadata={"finalizers": ["a<b"], "uid": "u"})
    container = {".": {}, "f:name": {}, "f:args": {}, "f:resources": {}}
    fields = {
        "f:metadata": {"f:finalizers": {".": {}, 'v:"a\\u003cb"': {}}},
        "f:spec": {"f:containers": {'k:{"name":"c"}': container}, "f:nodeSelector": {}},
    }
    identity = {"manager": "m", "operation": "Update", "apiVersion": "v1", "time": at(0)}
    assert entries_of(pod) == [identity | {"fieldsType": "FieldsV1", "fieldsV1": fields}]


def test_an_update_takes_what_it_changes_and_frees_what_it_removes():
    pod = applied(None, "first", **labelled(a="1", b="1", c="1"))
    pod = updated(pod, "second", **labelled(a="1", b="2", c=None))
    assert owners(pod) == {"first": {".metadata.labels.a"}, "second": {".metadata.labels.b"}}


def test_a_subresource_has_its_own_entry_and_cannot_edit_the_others():
    pod = updated(None, "m", spec={"hostname": "a"})
    patch = {"spec": {"hostname": "b"}, "status": {"phase": "Running"}, "metadata": {"managedFields": [{}]}}
    entries = entries_of(updated(pod, "m", subresource="status", **patch))
    assert [(entry.get("subresource"), entry["fieldsV1"]) for entry in entries] == [
        (None, {"f:spec": {"f:hostname": {}}}),
        ("status", {"f:status": {"f:phase": {}}}),
    ]


@pytest.mark.parametrize("write", [applied, updated])
def test_time_moves_only_with_a_change(write):
    pod = write(None, "m", **labelled(a="1"))
    assert entries_of(write(pod, "m", second=5, **labelled(a="1")))[0]["time"] == at(0)
    assert entries_of(write(pod, "m", second=5, **labelled(a="2")))[0]["time"] == at(5)


@pytest.mark.parametrize(
    ("edit", "owner"),
    [
        ({"manager": "renamed"}, "renamed"),
        ({"manager": "renamed", "operation": "Patch"}, "m"),
        ({"manager": "renamed", "apiVersion": ""}, "m"),
        ({"manager": "renamed", "fieldsType": "FieldsV2"}, "m"),
        ({"manager": "renamed", "fieldsV1": {"k:[": {}}}, "m"),
        ({"manager": "renamed", "fieldsV1": {"f:spec": 1}}, "m"),
    ],
)
def test_sent_entries_count_if_they_are_valid(edit, owner):
    pod = updated(None, "m", spec={"hostname": "a"})
    pod = updated(pod, "editor", metadata={"managedFields": [entries_of(pod)[0] | edit]})
    assert owners(pod) == {owner: {".spec.hostname"}}


def test_a_reset_object_is_not_tracked_until_it_is_applied():
    pod = updated(updated(None, "m", spec={"hostname": "a"}), "m", metadata={"managedFields": [{}]})
    pod = updated(pod, "m", spec={"hostname": "b"})
    assert owners(pod) == {}
    pod = applied(pod, "applier", spec={"subdomain": "s"})
    assert owners(pod) == {"applier": {".spec.subdomain"}, "before-first-apply": {".spec.hostname"}}


def test_the_oldest_updaters_are_folded():
    pod = applied(None, "applier", **labelled(a="1"))
    for number in range(12):
        pod = updated(pod, f"m{number}", second=number, **labelled(**{f"l{number}": "1"}))
    assert list(owners(pod)) == ["applier", "ancient-changes", *(f"m{number}" for number in range(3, 12))]
    assert owners(pod)["ancient-changes"] == {f".metadata.labels.l{number}" for number in range(3)}


def test_conflicts_name_each_field_and_force_takes_them():
    def spec(image):
        return {"containers": [{"name": "c", "image": image}]}

    pod = updated(applied(None, "first", spec=spec("1")), "editor", **labelled(a="1"))
    with pytest.raises(Conflict) as caught:
        applied(pod, "second", spec=spec("2"), **labelled(a="2"))
    image = '.spec.containers[name="c"].image'
    assert caught.value.message == (
        'Apply failed with 2 conflicts: conflicts with "editor" using v1:\n- .metadata.labels.a\n'
        f'conflicts with "first":\n- {image}'
    )
    cause = {"reason": "FieldManagerConflict", "message": 'conflict with "first"', "field": image}
    assert caught.value.details["causes"][1] == cause
    forced = applied(pod, "second", force=True, spec=spec("2"))
    assert [name for name, fields in owners(forced).items() if image in fields] == ["second"]


def test_a_shared_field_goes_with_its_last_owner():
    pod = applied(applied(None, "first", **labelled(a="1", b="1")), "second", **labelled(a="1"))
    pod = applied(pod, "first")
    assert pod["metadata"]["labels"] == {"a": "1"}
    assert applied(pod, "second")["metadata"] == {"name": "p"}


@pytest.mark.parametrize(
    ("live", "config", "result"),
    [("abc", "d", "abcd"), ("abc", "db", "adbc"), ("abc", "ca", "bca"), ("aba", "c", "abac"), ("aba", "a", "ab")],
)
def test_order_of_an_applied_list(live, config, result):
    pod = updated(None, "creator", spec=with_env(live))
    assert env_of(applied(pod, "m", force=True, spec=with_env(config))) == result


def test_a_missing_key_field_takes_its_default():
    pod = applied(None, "m", spec={"containers": [{"name": "c", "ports": [{"containerPort": 80}]}]})
    assert '.spec.containers[name="c"].ports[containerPort=80,protocol="TCP"]' in owners(pod)["m"]


@pytest.mark.parametrize(
    ("parts", "code", "message"),
    [
        ({"spec": {"hostnam": "a"}}, 500, ".spec.hostnam: field not declared in schema"),
        ({"spec": {"hostname": 1}}, 500, ".spec.hostname: expected string"),
        ({"spec": {"priority": True}}, 500, ".spec.priority: expected numeric"),
        ({"spec": {"containers": {}}}, 500, ".spec.containers: expected list"),
        ({"spec": {"containers": [None]}}, 500, ".spec.containers: element 0"),
        ({"spec": with_env("aa")}, 500, '.spec.containers[name="c"].env: duplicate entries for key [name="a"]'),
        ({"metadata": {"managedFields": []}}, 400, "metadata.managedFields must be nil"),
        ({"apiVersion": "v2"}, 400, "invalid object type"),
    ],
)
def test_an_ill_typed_configuration_is_refused(parts, code, message):
    with pytest.raises(ApiError) as caught:
        applied(None, "m", **parts)
    assert caught.value.code == code
    assert message in caught.value.message


def test_kubectl_takes_over_from_client_side_apply():
    spec = {"hostname": "a", "subdomain": "a"}
    annotations = {LAST_APPLIED: json.dumps(manifest(spec=spec))}
    pod = updated(None, "kubectl-client-side-apply", spec=spec, metadata={"annotations": annotations})
    pod = updated(pod, "editor", spec={"subdomain": "edited"})
    with pytest.raises(Conflict, match=r"1 conflict: .*\.spec\.hostname"):
        applied(pod, "other", spec={"hostname": "b"})
    with pytest.raises(Conflict, match=r"1 conflict: .*\.spec\.subdomain"):
        applied(pod, "kubectl", spec={"hostname": "b", "subdomain": "b"})
    pod = applied(pod, "kubectl", spec={"hostname": "b"})
    assert json.loads(pod["metadata"]["annotations"][LAST_APPLIED]) == manifest(spec={"hostname": "b"})


def test_untyped_objects_merge_and_their_lists_do_not():
    obj = applied(None, "first", schema=CUSTOM, spec={"map": {"a": 1}, "list": [1]})
    obj = applied(obj, "second", schema=CUSTOM, force=True, spec={"map": {"b": 2}, "list": [2]})
    assert obj["spec"] == {"map": {"a": 1, "b": 2}, "list": [2]}
    assert owners(obj)["first"] == {".spec.map", ".spec.map.a"}


def test_owning_a_part_of_what_became_atomic_is_owning_it_all():
    obj = applied(None, "first", schema=CUSTOM, spec={"a": 1})
    atomic = replace(CUSTOM, properties=CUSTOM.properties | {"spec": Schema(atomic=True)}, decoder=None)
    with pytest.raises(Conflict, match=r'"first": \.spec$'):
        applied(obj, "second", schema=atomic, spec={"b": 1})


def test_scaling_moves_only_the_replicas_field():
    path, scale = ("spec", "size"), schema_of("autoscaling/v1", "Scale")
    parent = applied(None, "first", schema=CUSTOM, spec={"size": 1, "image": "i"})
    view = {"metadata": {"managedFields": scale_owners(parent, path)}, "spec": {"replicas": 1}}
    assert owners(view) == {"first": {".spec.replicas"}}
    assert parent_owners(parent, path, entries_of(view)) == entries_of(parent)
    manager = Manager("scaler", "autoscaling/v1", "scale", at(1))
    entries = parent_owners(parent, path, track_update(view, view | {"spec": {"replicas": 2}}, scale, manager, ()))
    assert [(entry["manager"], entry["apiVersion"], entry["fieldsV1"]) for entry in entries] == [
        ("first", "v1", {"f:spec": {"f:image": {}}}),
        ("scaler", "v1", {"f:spec": {"f:size": {}}}),
    ]
    assert "time" not in entries[1]


letters = st.sampled_from("abcd")
variables = st.lists(st.fixed_dictionaries({"name": letters, "value": letters}), unique_by=lambda each: each["name"])
containers = st.lists(st.fixed_dictionaries({"name": letters, "env": variables}), unique_by=lambda each: each["name"])
specs = st.fixed_dictionaries({}, optional={"containers": containers, "hostname": letters})
histories = st.lists(st.tuples(st.sampled_from(["first", "second"]), specs), min_size=1, max_size=4)


def replayed(history):
    pod = None
    for name, spec in history:
        inputs = clone([pod, spec])
        result = applied(pod, name, force=True, spec=spec)
        assert [pod, spec] == inputs
        pod = result
    return pod


@given(histories)
def test_applying_again_changes_nothing(history):
    pod, (name, spec) = replayed(history), history[-1]
    assert applied(pod, name, spec=spec) == pod


@given(histories)
def test_nothing_is_left_when_every_manager_withdraws(history):
    assert applied(applied(replayed(history), "first"), "second") == decode(POD, manifest())


steps = st.sampled_from(["f:a", "f:b"])
nodes = st.recursive(
    st.just({}),
    lambda inner: st.builds(dict.__or__, st.dictionaries(steps, inner, min_size=1), st.sampled_from([{}, {".": {}}])),
    max_leaves=6,
)


@given(st.dictionaries(steps, nodes), st.dictionaries(steps, nodes))
def test_field_sets_behave_as_sets(left, right):
    for operation, model in ((union, set.union), (difference, set.difference), (intersection, set.intersection)):
        assert set(describe(operation(left, right))) == model(set(describe(left)), set(describe(right)))
    assert union(difference(left, right), intersection(left, right)) == left
