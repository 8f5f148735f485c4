import pytest
from hypothesis import given
from hypothesis import strategies as st

from kubette.rules.jobs import Indexes

SETS = st.sets(st.integers(0, 19))


@given(SETS, SETS)
def test_behaves_as_a_set(first, second):
    indexes = Indexes.parse(str(Indexes.of(first)), 20)
    assert {index for index in range(20) if index in indexes} == first
    assert list(indexes.missing(15)) == sorted(set(range(15)) - first)
    assert len(indexes | Indexes.of(second)) == len(first | second)
    assert indexes.shared_with(Indexes.of(second)) == len(first & second)


def test_text():
    assert str(Indexes.of([0, 1, 3, 4, 5, 9])) == "0,1,3-5,9"
    assert str(Indexes.read("0,x,3-2000000000", 6)) == "0,3-5"


@pytest.mark.parametrize("text", ["1,", "2,1", "1-1", "0-2,2", "5", "-1", "1-2-3"])
def test_refusals(text):
    with pytest.raises(ValueError):
        Indexes.parse(text, 5)
