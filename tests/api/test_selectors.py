import contextlib
import itertools

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kubette.api.selectors import Matcher, Requirement, Selector, parse_field_selector, parse_label_selector

LABELS = {"app": "web", "size": "3", "empty": ""}


@pytest.mark.parametrize(
    ("text", "matches"),
    [
        ("", True),
        ("app=web", True),
        ("app == web , size", True),
        ("app!=web", False),
        ("absent!=web", True),
        ("app in (db, web)", True),
        ("app notin (db,web)", False),
        ("!absent,!app", False),
        ("empty=", True),
        ("empty in ()", True),
        ("absent=", False),
        ("size>2,size<4", True),
        ("app>2", False),
    ],
)
def test_label_selectors(text, matches):
    assert parse_label_selector(text).matches(LABELS) == matches


@pytest.mark.parametrize("text", ["=a", "a=b=c", "a,", "a in b", "a in (b", "!a=b", "a>b", "a b", "a/b/c", "a=_"])
def test_bad_label_selectors(text):
    with pytest.raises(ValueError, match=r"found|Invalid value"):
        parse_label_selector(text)


def test_field_selectors_unescape_values():
    expected = (Requirement("a", "In", ("x,y=z\\",)), Requirement("b", "NotIn", ("",)))
    assert parse_field_selector(r"a==x\,y\=z\\,,b!=").requirements == expected
    for text in ("a", "a=b=c", r"a=\n"):
        with pytest.raises(ValueError, match="invalid"):
            parse_field_selector(text)


def test_an_absent_selector_selects_nothing_and_an_empty_one_all():
    assert not Selector.of(None).matches({})
    assert Selector.of({}).matches({})


words = st.sampled_from(["a", "b", "in", "1"])
requirements = st.builds(
    Requirement, words, st.sampled_from(["In", "NotIn"]), st.lists(words, min_size=1).map(tuple)
) | st.builds(Requirement, words, st.sampled_from(["Exists", "DoesNotExist"]), st.just(()))


@given(st.lists(requirements), st.dictionaries(words, words))
def test_a_printed_selector_selects_the_same(terms, labels):
    selector = Selector(tuple(terms))
    assert parse_label_selector(str(selector)).matches(labels) == selector.matches(labels)


@given(st.text("ab1=!(),<> \\in", max_size=12))
def test_any_text_is_read_or_refused(text):
    for parse in (parse_label_selector, parse_field_selector):
        with contextlib.suppress(ValueError):
            assert parse(text).matches(LABELS) in (True, False)


_keys, _values = st.sampled_from("ab"), st.sampled_from(["", "1", "2", "3", "x"])
_terms = st.one_of(
    st.builds(Requirement, _keys, st.sampled_from(["In", "NotIn"]), st.lists(_values, max_size=3).map(tuple)),
    st.builds(Requirement, _keys, st.sampled_from(["Exists", "DoesNotExist"])),
    st.builds(Requirement, _keys, st.sampled_from(["Gt", "Lt"]), st.tuples(st.sampled_from("0123"))),
)


@given(st.lists(_terms, max_size=4))
def test_a_matcher_agrees_with_its_selector(terms):
    selector = Selector(tuple(terms))
    matcher = Matcher(selector)
    for pair in itertools.product([None, "", "1", "2", "3", "x"], repeat=2):
        labels = {key: value for key, value in zip("ab", pair, strict=True) if value is not None}
        assert matcher.matches(labels) == selector.matches(labels)
