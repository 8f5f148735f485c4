import contextlib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kubette.api.jsonpath import JsonPath

DATA = {"a": {"b.c/d": 1, "e": None}, "list": [{"n": 1, "s": "x]"}, {"n": 2, "s": "y", "on": True}, {"n": 3}]}


@pytest.mark.parametrize(
    ("path", "expected"),
    [
        (".", [DATA]),
        ("{$.a.e}", [None]),
        (".a.missing.deeper", []),
        (r".a.b\.c/d", [1]),
        (".a['b.c/d']", [1]),
        (".a.*", [1, None]),
        (".list[*].n", [1, 2, 3]),
        (".list[-1].n", [3]),
        (".list[9]", []),
        (".list[0:2].n", [1, 2]),
        (".list[::2].n", [1, 3]),
        (".list[2,0].n", [3, 1]),
        ("..s", ["x]", "y"]),
        ('.list[?(@.s=="x]")].n', [1]),
        (".list[?(@.s != 'y')].n", [1]),
        (".list[?(@.n >= 2)].n", [2, 3]),
        (".list[?(@.on)].n", [2]),
        (".list[?(@.n==true)]", []),
    ],
)
def test_matches(path, expected):
    assert JsonPath(path).find(DATA) == expected


@pytest.mark.parametrize("path", ["a", ".a[", ".a[]", ".a[x]", ".a[::0]", ".a[?(@.n=1)]", ".a[?(@.n==x)]"])
def test_malformed_paths_are_refused(path):
    with pytest.raises(ValueError, match="invalid JSONPath"):
        JsonPath(path)


def test_a_path_that_multiplies_is_stopped():
    nested = [1]
    for _ in range(30):
        nested = [nested]
    with pytest.raises(ValueError, match="matches more than"):
        JsonPath("[0,0]" * 30).find(nested)


@given(st.lists(st.sampled_from([*".[]()?@*'\"\\,:-=<01 ", "list", "n", "[?(", ")]"]), max_size=12).map("".join))
def test_any_text_gives_matches_or_a_value_error(path):
    with contextlib.suppress(ValueError):
        assert isinstance(JsonPath(path).find(DATA), list)


@given(st.text(min_size=1))
def test_any_key_can_be_quoted(key):
    escaped = "".join(f"\\{each}" if each in "'\\" else each for each in key)
    assert JsonPath(f"['{escaped}']").find({key: 1}) == [1]
