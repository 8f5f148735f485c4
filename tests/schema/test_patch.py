import pytest
from hypothesis import given
from hypothesis import strategies as st

from kubette.api.objects import clone
from kubette.api.status import ApiError
from kubette.schema.builtin import schema_of
from kubette.schema.limits import MOST_DEPTH
from kubette.schema.model import Schema
from kubette.schema.patch import json_patch, merge_patch, strategic_patch
from kubette.schema.patch.lists import MOST_REPEATS
from kubette.schema.patch.operations import MOST_OPERATIONS

POD = schema_of("v1", "Pod")
CONTAINER = POD.properties["spec"].properties["containers"].items
DOCUMENT = {"a": {"b": 1}, "list": [1, 2, 3], "x/y~": True}

names = st.sampled_from("abc")
scalars = st.none() | st.booleans() | st.integers(2, 4) | names
objects = st.dictionaries(names, st.recursive(scalars, lambda inner: st.dictionaries(names, inner), max_leaves=8))


def json_with(keys, leaves):
    return st.recursive(leaves, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(keys, inner), max_leaves=10)


def code_of(function, *arguments):
    with pytest.raises(ApiError) as caught:
        function(*arguments)
    return caught.value.code


def op(name, path, value=None, source=None):
    return {"op": name, "path": path, "value": value, "from": source}


@pytest.mark.parametrize(
    ("operation", "changed"),
    [
        (op("add", "/a/c", 2), {"a": {"b": 1, "c": 2}}),
        (op("add", "/list/0", 9), {"list": [9, 1, 2, 3]}),
        (op("add", "/list/-", 9), {"list": [1, 2, 3, 9]}),
        (op("add", "/list/-1", 9), {"list": [1, 2, 3, 9]}),
        (op("remove", "/list/-1"), {"list": [1, 2]}),
        (op("replace", "/x~1y~0", False), {"x/y~": False}),
        (op("replace", "/absent", 1), {"absent": 1}),
        (op("move", "/list/2", source="/list/0"), {"list": [2, 3, 1]}),
        (op("copy", "/c", source="/a"), {"c": {"b": 1}}),
        (op("test", "/a", {"b": 1}), {}),
        (op("test", "/absent", None), {}),
    ],
)
def test_json_patch_operation(operation, changed):
    document = clone(DOCUMENT)
    assert json_patch(document, [operation]) == DOCUMENT | changed
    assert document == DOCUMENT


@pytest.mark.parametrize(
    ("operations", "code"),
    [
        ({}, 400),
        ([1], 400),
        ([op("add", 3)], 400),
        ([op("test", "/a/b", 1)] * (MOST_OPERATIONS + 1), 413),
        ([{}], 422),
        ([op("rename", "/a")], 422),
        ([op("remove", "/absent")], 422),
        ([op("add", "/absent/b", 1)], 422),
        ([op("add", "/list/4", 1)], 422),
        ([op("replace", "/list/" + "9" * 5000, 1)], 422),
        ([op("test", "/a/b", True)], 422),
        ([op("move", "/a/b/c", source="/a")], 422),
        ([op("copy", "/list/-", source="/list")] * 30, 422),
    ],
)
def test_json_patch_refusal(operations, code):
    assert code_of(json_patch, DOCUMENT, operations) == code


@pytest.mark.parametrize("levels", [MOST_DEPTH, 3000])
@pytest.mark.parametrize("then", [[], [op("copy", "/c", source="/a")]])
def test_json_patch_cannot_nest_past_the_limit(levels, then):
    wrap = [op("add", "/b", {}), op("move", "/b/a", source="/a"), op("move", "/a", source="/b")]
    assert code_of(json_patch, DOCUMENT, wrap * levels + then) == 422


pointers = st.lists(st.sampled_from(["/a", "/b", "/list", "/0", "/-", "/-1"]), max_size=3).map("".join)
verbs = st.sampled_from(["add", "remove", "replace", "move", "copy", "test"])


@given(st.lists(st.builds(op, verbs, pointers, json_with(names, scalars), pointers), max_size=4))
def test_json_patch_changes_no_input_and_fails_only_with_a_status(operations):
    inputs = clone([DOCUMENT, operations])
    try:
        json_patch(*inputs)
    except ApiError as error:
        assert error.code == 422
    assert inputs == [DOCUMENT, operations]


@pytest.mark.parametrize(
    ("live", "patch", "result"),
    [
        ({"a": {"b": 1, "c": 2}}, {"a": {"b": None, "d": 3}}, {"a": {"c": 2, "d": 3}}),
        ({"a": [1, 2]}, {"a": [3]}, {"a": [3]}),
        ({"a": 1}, {"a": {"b": None}}, {"a": {}}),
        ({}, {"a": [{"b": None}, None]}, {"a": [{}, None]}),
    ],
)
def test_merge_patch(live, patch, result):
    assert merge_patch(live, patch) == result


def test_merging_patches_must_be_objects():
    assert code_of(merge_patch, {}, []) == code_of(strategic_patch, {}, [], POD) == 400


@given(objects, objects)
def test_without_lists_a_strategic_patch_is_a_merge_patch_and_both_are_idempotent(live, patch):
    maps = Schema("object")
    maps.values = maps
    result = merge_patch(live, patch)
    assert strategic_patch(live, patch, maps) == result == merge_patch(result, patch)


def env(letters):
    """A capital letter stands for the directive that deletes that variable."""
    return [{"name": name} if name.islower() else {"name": name.lower(), "$patch": "delete"} for name in letters]


@pytest.mark.parametrize(
    ("live", "patch", "order", "result"),
    [
        ("abc", "d", None, "dabc"),
        ("abc", "bd", None, "abdc"),
        ("abc", "ca", None, "bca"),
        ("abca", "A", None, "bc"),
        ("abc", "d", "abcd", "abcd"),
        ("abc", "", "ca", "bca"),
        ("abc", "dA", "d", "bcd"),
    ],
)
def test_order_of_a_merged_list(live, patch, order, result):
    change = {"env": env(patch)} | ({"$setElementOrder/env": env(order)} if order else {})
    assert strategic_patch({"env": env(live)}, change, CONTAINER) == {"env": env(result)}


@pytest.mark.parametrize(
    ("live", "patch", "result"),
    [
        (
            {"spec": {"containers": [{"name": "a", "image": "1", "args": ["x"], "tty": True}]}},
            {"spec": {"containers": [{"name": "a", "args": ["y"], "tty": None}]}},
            {"spec": {"containers": [{"name": "a", "image": "1", "args": ["y"]}]}},
        ),
        (
            {"spec": {"containers": [{"name": "a"}]}},
            {"spec": {"containers": [{"name": "b"}, {"$patch": "replace"}]}},
            {"spec": {"containers": [{"name": "b"}]}},
        ),
        (
            {"spec": {"volumes": [{"name": "v", "emptyDir": {}}]}},
            {"spec": {"volumes": [{"name": "v", "hostPath": {"path": "/"}, "$retainKeys": ["name", "hostPath"]}]}},
            {"spec": {"volumes": [{"name": "v", "hostPath": {"path": "/"}}]}},
        ),
        (
            {"metadata": {"labels": {"a": "1"}, "annotations": {"a": "1"}}},
            {"metadata": {"labels": {"$patch": "replace", "b": "2"}, "annotations": {"$patch": "delete"}}},
            {"metadata": {"labels": {"b": "2"}, "annotations": {}}},
        ),
        (
            {"metadata": {"finalizers": ["a", "b"]}},
            {"metadata": {"finalizers": ["c"], "$deleteFromPrimitiveList/finalizers": ["a"]}},
            {"metadata": {"finalizers": ["c", "b"]}},
        ),
        ({"spec": {}}, {"spec": {"volumes": [{"name": "v", "$patch": "delete"}]}}, {"spec": {"volumes": []}}),
    ],
)
def test_strategic_directives(live, patch, result):
    assert strategic_patch(live, patch, POD) == result


@pytest.mark.parametrize(
    ("patch", "code"),
    [
        ({"$retainKeys": "name"}, 400),
        ({"$retainKeys": ["name"], "image": "i"}, 400),
        ({"$setElementOrder": []}, 400),
        ({"env": env("a" * (MOST_REPEATS + 1))}, 422),
        ({"$patch": "merge"}, 500),
        ({"env": [{"value": "no name"}]}, 500),
        ({"env": ["a"]}, 500),
        ({"env": env("ab"), "$setElementOrder/env": env("ba")}, 500),
    ],
)
def test_strategic_refusal(patch, code):
    assert code_of(strategic_patch, {"env": env("a")}, patch, CONTAINER) == code


directives = ["$patch", "$retainKeys", "$setElementOrder/env", "$deleteFromPrimitiveList/args"]
keys = st.sampled_from(["env", "args", "name", *directives])


@given(st.dictionaries(keys, json_with(keys, scalars | st.sampled_from(["delete", "replace"]))))
def test_strategic_patch_changes_no_input_and_fails_only_with_a_status(patch):
    live = {"name": "a", "env": env("ab"), "args": ["a"]}
    inputs = clone([live, patch])
    try:
        strategic_patch(*inputs, CONTAINER)
    except ApiError as error:
        assert error.code in (400, 422, 500)
    assert inputs == [live, patch]
