import copy

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kubette.schema.builtin import object_meta, schema_of
from kubette.schema.decode import DecodeError, decode
from kubette.schema.model import Schema
from kubette.schema.table import all_kinds

SCALARS = st.sampled_from([None, True, False, 0, 1, -1, 2**31, 2**70, 1.5, "", "1", "x", "2024-01-01T00:00:00Z"])
SAMPLES = {
    "quantity": ["0", 0.5, "1024Mi", 1000],
    "int-or-string": [0, "", "http"],
    "date-time": ["2024-01-01T00:00:00.5+01:00", "0001-01-01T00:00:00Z"],
    "micro-time": ["2024-01-01T00:00:00.000001+01:00"],
    "byte": ["", "YQ=="],
    "string": ["", "a"],
    "integer": [0, 7],
    "int32": [0, 7],
    "int64": [0, 2**40],
    "double": [0, 1.5, 2.0],
    "boolean": [False, True],
    "any": [{}, {"a": [None]}],
}


@st.composite
def values(draw, schema, faulty=False, depth=0):
    if draw(st.integers(0, 15)) == 15 or depth > 8:
        return draw(SCALARS) if faulty else None
    if schema.choices:
        return draw(values(draw(st.sampled_from(schema.choices)), faulty, depth + 1))
    if schema.items:
        return draw(st.lists(values(schema.items, faulty, depth + 1), max_size=2))
    if schema.values:
        return draw(st.dictionaries(st.sampled_from("ab"), values(schema.values, faulty, depth + 1)))
    if schema.type == "object":
        names = draw(st.lists(st.sampled_from(list(schema.properties)), max_size=5)) if schema.properties else ()
        return {name: draw(values(schema.properties[name], faulty, depth + 1)) for name in names}
    return copy.deepcopy(draw(st.sampled_from(SAMPLES[schema.format or schema.type])))


def containers_in(value):
    if not isinstance(value, dict | list):
        return set()
    return {id(value)}.union(*map(containers_in, value.values() if isinstance(value, dict) else value))


KINDS = st.sampled_from(all_kinds()).map(lambda kind: schema_of(*kind))


@given(KINDS, st.data())
def test_decoding_is_idempotent_and_leaves_its_input_alone(schema, data):
    value = data.draw(values(schema))
    before, unknown = copy.deepcopy(value), []
    decoded = decode(schema, value, unknown)
    assert (value, unknown) == (before, [])
    assert not containers_in(value) & containers_in(decoded)
    assert decode(schema, decoded) == decoded


@given(KINDS, st.data())
def test_an_ill_typed_object_raises_only_decode_errors(schema, data):
    try:
        decoded = decode(schema, data.draw(values(schema, faulty=True)))
    except DecodeError as error:
        assert "cannot unmarshal" in str(error) or "(at " in str(error)
    else:
        assert decode(schema, decoded) == decoded


def test_empty_fields_follow_their_go_tags():
    spec = {"replicas": 0, "paused": False, "template": {"spec": {"containers": [{"ports": []}], "hostNetwork": False}}}
    assert decode(schema_of("apps/v1", "Deployment"), {"spec": spec, "metadata": None}) == {
        "metadata": {},
        "spec": {
            "replicas": 0,
            "selector": None,
            "strategy": {},
            "template": {"metadata": {}, "spec": {"containers": [{"name": "", "resources": {}}]}},
        },
        "status": {},
    }


def test_unknown_fields_are_dropped_and_named():
    unknown = []
    pod = decode(
        schema_of("v1", "Pod"), {"Spec": {}, "spec": {"containers": [{}, {"name": "a", "foo": None}]}}, unknown
    )
    assert unknown == ["Spec", "spec.containers[1].foo"]
    assert pod["spec"]["containers"][1] == {"name": "a", "resources": {}}


@pytest.mark.parametrize("text", ["YQ", "Y Q==", "YQ=a", "é", "====", "Y==="])
def test_bad_base64_is_refused(text):
    with pytest.raises(DecodeError, match=r"illegal base64 data at input byte \d \(at data.a\)"):
        decode(schema_of("v1", "Secret"), {"data": {"a": text}})


@pytest.mark.parametrize("text", ["", "2024-01-01", "2024-13-01T00:00:00Z", "0001-01-01T00:00:00+01:00"])
def test_a_bad_time_is_refused(text):
    with pytest.raises(DecodeError, match="at creationTimestamp"):
        decode(object_meta(), {"creationTimestamp": text})


def test_a_node_has_the_fields_that_are_newer_than_the_table():
    node = {"spec": {"podPreemptionPolicy": {}}, "status": {"declaredFeatures": ["A"]}}
    decoded = decode(schema_of("v1", "Node"), node)
    assert (decoded["spec"], decoded["status"]["declaredFeatures"]) == (node["spec"], ["A"])


def test_a_custom_resource_is_only_pruned():
    fields = {
        "count": Schema("integer"),
        "gone": Schema("string"),
        "kept": Schema("string", nullable=True),
        "open": Schema("object", properties={"closed": Schema("object")}, preserves_unknown=True),
        "rows": Schema("array", items=Schema("object", properties={"on": Schema("boolean")})),
        "anything": Schema("any"),
    }
    value = {
        "metadata": {"name": "a", "labels": {}},
        "count": "many",
        "gone": None,
        "kept": None,
        "open": {"extra": {"a": None}, "closed": {"b": 1}},
        "rows": [{"on": False, "off": True}, None],
        "anything": {"c": [2.0]},
    }
    unknown = []
    decoded = decode(Schema("object", properties=fields | {"metadata": object_meta()}), value, unknown)
    assert unknown == ["open.closed.b", "rows[0].off"]
    assert decoded == {
        "metadata": {"name": "a"},
        "count": "many",
        "kept": None,
        "open": {"extra": {"a": None}, "closed": {}},
        "rows": [{"on": False}, None],
        "anything": {"c": [2]},
    }
    assert not containers_in(value) & containers_in(decoded)
