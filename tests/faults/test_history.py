"""The checker accepts what a correct store can do, and names each thing that it cannot."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.faults.history import DONE, REFUSED, UNKNOWN, Read, Version, Watch, Write, anomalies

A1, A2, B3, A4 = Version(1, "a", "x"), Version(2, "a", "y"), Version(3, "b", "z"), Version(4, "a", None)
WRITES = [
    Write("a", "x", 0, DONE, 1, start=0, end=1),
    Write("a", "y", 1, DONE, 2, start=2, end=3),
    Write("b", "z", 0, DONE, 3, start=4, end=5),
    Write("a", None, 2, DONE, start=6, end=7),
]
B5, B6 = Version(5, "b", "w"), Version(6, "b", "w")


def kinds(writes=(), reads=(), watches=(), last=(B3,)):
    """Of the history above, with more in it."""
    reads = [*reads, Read(None, last, max(4, *(each.revision for each in last)), start=100, end=101)]
    return {each.kind for each in anomalies([*WRITES, *writes], reads, [Watch(0, [A1, A2, B3, A4]), *watches])}


def later(expected, outcome, revision=0, key="b", token="w"):
    return [Write(key, token, expected, outcome, revision, start=8, end=9)]


@pytest.mark.parametrize(
    "more",
    [
        {},
        {"writes": later(3, UNKNOWN)},
        {"writes": later(3, UNKNOWN), "last": (B5,)},
        {"writes": later(3, UNKNOWN), "reads": [Read("b", (B3,), start=20, end=21)], "last": (B5,)},
        {"writes": later(None, DONE, 5), "last": (B5,)},
        {"writes": later(1, REFUSED)},
        {"reads": [Read("a", (A1,), start=2.5, end=50), Read("a", (), start=1.5, end=6.5)]},
        {"watches": [Watch(1, [A2]), Watch(4, [], reached=9)]},
    ],
)
def test_what_a_correct_store_may_do(more):
    assert not kinds(**more)


@pytest.mark.parametrize(
    ("kind", "more"),
    [
        ("lost write", {"writes": later(3, DONE, 5)}),
        ("lost write", {"writes": later(0, DONE, 5, key="c")}),
        ("lost write", {"writes": later(3, DONE, token=None)}),
        ("lost write", {"writes": later(3, DONE, 5, token="v") + later(3, DONE, 6), "last": (B6,)}),
        ("stale compare-and-set won", {"writes": later(1, DONE, 5), "last": (B5,)}),
        ("stale compare-and-set won", {"writes": later(0, UNKNOWN), "last": (B5,)}),
        ("stale compare-and-set won", {"writes": [WRITES[3]]}),
        (
            "stale compare-and-set won",
            {"writes": later(1, UNKNOWN, token=None), "watches": [Watch(4, [B5._replace(token=None)])]},
        ),
        ("refused write applied", {"writes": later(3, REFUSED), "last": (B5,)}),
        ("write applied twice", {"writes": later(None, DONE, 6), "watches": [Watch(4, [B5, B6])], "last": (B6,)}),
        ("version that nobody wrote", {"last": (B5,)}),
        ("revision used twice", {"writes": later(0, DONE, 4, key="c")}),
        ("write out of order", {"writes": later(3, DONE, 5), "reads": [Read(None, (B5,), 5, 7, 7.5)], "last": (B5,)}),
        ("stale read", {"reads": [Read("a", (A1,), start=3.5, end=4)]}),
        ("stale read", {"reads": [Read("a", (A2,), start=8, end=9)]}),
        ("stale read", {"reads": [Read("b", (), start=8, end=9)]}),
        ("stale read", {"reads": [Read(None, (A2,), 2, start=5.5, end=6)]}),
        ("stale read", {"reads": [Read("a", (A2,), start=2, end=2.1), Read("a", (A1,), start=2.2, end=2.3)]}),
        ("list of no one moment", {"reads": [Read(None, (A1, B3), 3, start=0, end=9)]}),
        ("watch gap", {"watches": [Watch(0, [A1, B3])]}),
        ("watch gap", {"watches": [Watch(0, [A2])]}),
        ("watch gap", {"watches": [Watch(0, [A1], reached=2)]}),
        ("watch repeat", {"watches": [Watch(0, [A1, A2, A2])]}),
        ("watch repeat", {"watches": [Watch(1, [A1, A2])]}),
        ("watch reordering", {"watches": [Watch(0, [A2, A1])]}),
    ],
)
def test_what_it_may_not(kind, more):
    assert kind in kinds(**more)


@given(st.lists(st.tuples(st.sampled_from("ab"), st.booleans(), st.booleans(), st.booleans(), st.integers(0, 3))))
def test_any_history_of_a_model_passes_until_an_event_is_dropped(steps):
    state, writes, reads, events = {}, [], [], []
    for now, (key, deletes, arrives, answered, slack) in enumerate(steps):
        held, times = state.get(key), {"start": now - slack, "end": now + slack}
        reads.append(Read(key, (held,) if held else (), **times))
        version = Version(now + 1, key, None if deletes and held else str(now))
        if arrives:
            events.append(version)
            state[key] = version if version.token else None
        outcome = UNKNOWN if not answered else DONE if arrives else REFUSED
        revision = version.revision if outcome == DONE and version.token else 0
        writes.append(Write(key, version.token, held.revision if held else 0, outcome, revision, **times))
    end = len(steps) + 9
    reads.append(Read(None, tuple(filter(None, state.values())), end, start=end, end=end))
    assert not anomalies(writes, reads, [Watch(0, events, end)])
    for lost in events:
        watches = [Watch(0, events, end), Watch(0, [each for each in events if each != lost], end)]
        assert [each.kind for each in anomalies(writes, reads, watches)] == ["watch gap"]
