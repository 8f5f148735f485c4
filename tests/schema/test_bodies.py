import codecs
import contextlib
import json
import subprocess

import msgspec
import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from kubette.schema.bodies import dump_yaml, parse_json, parse_yaml, parse_yaml_documents
from kubette.schema.limits import MOST_DEPTH, MOST_REPORTED_FIELDS, MOST_YAML_VALUES
from kubette.schema.model import DecodeError
from tests.support.programs import require

TRICKY = """y Y n yes No ON oFF True tRUE ~ null Null nULL 010 08 0o17 0x1F -0x1f 0b11 1_000 1__0 _1 +1 -0 1e3 1E-2 1.0
1. .5 -.5 +.5e1 . 1:30 1.2.3 2001-01-01 2001-01-01T10:00:00Z = << 0x 1e999 9223372036854775807 ._5 .5_0""".split()  # noqa: SIM905
TEXT = st.text() | st.sampled_from([*TRICKY, ".inf", "", "a\n", " a\n b", '"[{\\', "a:b"])
FRACTIONS = st.floats(-1e9, 1e9).filter(lambda number: not number.is_integer())
DATA = st.recursive(
    st.none() | st.booleans() | st.integers(-(2**63), 2**63 - 1) | FRACTIONS | TEXT,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(TEXT, inner, max_size=3),
    max_leaves=12,
)


def test_yaml_reads_as_kubectl_reads_it(tmp_path):
    text = "apiVersion: example.com/v1\nkind: Thing\nmetadata: {name: a}\nscalars:\n"
    text += "".join(f"- {scalar}\n" for scalar in [*TRICKY, "!!str 1", "!!int '1'", "!!binary YQ==", "'no'", "!x 1"])
    text += "keys: {1: a, on: b, 0x10: c, 1.5: d}\nbase: &base {a: 1, b: 1}\n"
    text += "merged: {a: 0, <<: [*base, {b: 2, c: 2}], c: 3}\n"
    command = [require("kubectl"), "--kubeconfig", tmp_path / "none", "patch", "--local", "-f-", "-ojson"]
    (tmp_path / "none").touch()
    output = subprocess.run([*command, "--type=merge", "-p{}"], input=text.encode(), capture_output=True, check=True)
    assert json.dumps(parse_yaml(text.encode()), sort_keys=True) == json.dumps(json.loads(output.stdout))


@given(DATA)
def test_what_is_dumped_reads_back(value):
    assert parse_yaml(dump_yaml(value)) == value == yaml.safe_load(dump_yaml(value))


@given(DATA, st.sampled_from([MOST_DEPTH - 20, 0]))
def test_json_reads_back_without_duplicates(value, levels):
    for _ in range(levels):
        value = [value, {}]
    duplicates = []
    assert parse_json(json.dumps(value).encode(), duplicates) == value
    assert duplicates == []


@pytest.mark.parametrize("parse", [parse_json, parse_yaml])
@given(st.binary(max_size=20) | st.text("[]{}:,-&*!<?'\"\\ \nau0.", max_size=20).map(str.encode))
def test_any_bytes_give_encodable_data_or_a_decode_error(parse, body):
    with contextlib.suppress(DecodeError):
        value = parse(body, [])
        assert msgspec.json.decode(msgspec.json.encode(value)) == value


@pytest.mark.parametrize("parse", [parse_json, parse_yaml])
def test_duplicate_keys_are_named_and_the_last_wins(parse):
    duplicates = []
    assert parse(rb'{"a": [0, {"b": 1, "b": "\u003a"}]}', duplicates) == {"a": [0, {"b": ":"}]}
    assert duplicates == ["a[1].b"]


@pytest.mark.parametrize("parse", [parse_json, parse_yaml])
@pytest.mark.parametrize(("opening", "closing"), [(b"[", b"]"), (b'{"]\\"": ', b"}")])
def test_nesting_is_limited(parse, opening, closing):
    assert parse(opening * MOST_DEPTH + b"1" + closing * MOST_DEPTH)
    for body in (opening * (MOST_DEPTH + 1) + b"1" + closing * (MOST_DEPTH + 1), opening * 300_000):
        with pytest.raises(DecodeError, match=r"exceeded max.* depth"):
            parse(body)


@pytest.mark.parametrize("parse", [parse_json, parse_yaml])
def test_only_so_many_duplicates_are_named(parse):
    duplicates = []
    parse(b"[" + b'{"a": 1, "a": 2},' * 500 + b"{}]", duplicates)
    assert duplicates == [f"[{index}].a" for index in range(MOST_REPORTED_FIELDS)]


def test_json_sent_as_yaml_reads_as_yaml():
    body = b'{"a": [2.0, 1e3, 1e999, 0.5], "b": {"c": 1, "c": 2}}'
    quickly, slowly = [], []
    assert repr(parse_yaml(body, quickly)) == repr(parse_yaml(b"---\n" + body, slowly))
    assert quickly == slowly == ["b.c"]


def test_the_size_of_a_yaml_document_is_limited_unless_it_is_json():
    values = b"[" + b"1," * MOST_YAML_VALUES + b"1]"
    assert len(parse_yaml(b'{"a": ' + values + b"}")["a"]) > MOST_YAML_VALUES
    with pytest.raises(DecodeError, match="send it as JSON"):
        parse_yaml(b"a: " + values)


def test_aliases_are_copies_within_limits():
    value = parse_yaml(b"a: &a [1]\nb: *a")
    assert value["a"] == value["b"]
    assert value["a"] is not value["b"]
    bomb = "a0: &a0 []\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}, *a{n}]\n" for n in range(40))
    with pytest.raises(DecodeError, match="excessive aliasing"):
        parse_yaml(bomb.encode())
    chain = "a0: &a0 []\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}]\n" for n in range(MOST_DEPTH))
    with pytest.raises(DecodeError, match="max depth"):
        parse_yaml(chain.encode())


@pytest.mark.parametrize(
    ("body", "message"),
    [
        (b"a: 1\nb: .nan", "line 2: unsupported value"),
        (b"a: &a [*a]", "line 1: unknown anchor"),
        (b"a: 1\n b: 2", "line 2: mapping values"),
        (b"a: 1\nb: \xff", "line 2: invalid"),
        (b'a: "\\ud800"', "line 1: found invalid Unicode"),
        (b"[1]: 2", "a key must be"),
        (b"<<: 1", "map merge requires"),
        (b"a: !!int x", "cannot decode"),
    ],
)
def test_bad_yaml_names_its_cause(body, message):
    with pytest.raises(DecodeError, match=message):
        parse_yaml(body)


@pytest.mark.parametrize("body", [b"", b"{", b"NaN", b"1e999", b'"\\ud800"', b'"\xff"', b"9" * 5000, b"{} {}"])
def test_bad_json_is_refused(body):
    with pytest.raises(DecodeError, match="json parse error"):
        parse_json(body)


def test_files_read_alike_however_they_were_saved():
    saved = codecs.BOM_UTF8 + b"---\r\n# nothing\r\n---\r\na: |\r\n  x\r\n  y\r\n---\r\n---\r\nb: 1\r\n"
    assert parse_yaml_documents(saved) == [{"a": "x\ny\n"}, {"b": 1}]
    assert parse_yaml(saved) == {"a": "x\ny\n"}
    assert parse_json(codecs.BOM_UTF8 + b"{}\r\n") == {}
