"""A program that was written against a release keeps working."""

import argparse

import pytest

from tests.promises.surface import breaches, of_callable, of_command, recorded, surface


def test_nothing_public_is_gone_or_changed():
    listed, present = recorded(), surface()
    assert breaches(listed, present) == []
    for subject in ("Cluster.aio.wait", "pytest marker kubette", "kubette up --port", "$KUBETTE_TOKEN", "/api/v1/pods"):
        without = {name: facts for name, facts in present.items() if name != subject}
        assert breaches(listed, without) == [f"{subject} is gone"]


@pytest.mark.parametrize(
    ("changed", "breach"),
    [
        (lambda a, b=1, *, c=2: 0, None),
        (lambda a=0, b=1, c=2, d=3, **more: 0, None),
        (lambda a, renamed=1, *, c=2: 0, "f has lost `b`"),
        (lambda a, c=2, b=1: 0, "f has lost `2:b`"),
        (lambda a, *, b=1, c=2: 0, "f has lost `2:b`"),
        (lambda a, /, b=1, *, c=2: 0, "f has lost `a`"),
        (lambda a, b=1, *, c=3: 0, "f has lost `c=2`"),
        (lambda a, b, *, c=2: 0, "f now needs b"),
        (lambda a, b=1, *, c=2, d: 0, "f now needs d"),
    ],
)
def test_the_check_sees_a_changed_signature(changed, breach):
    found = breaches({"f": of_callable(lambda a, b=1, *, c=2: 0)}, {"f": of_callable(changed)})
    assert breach in found if breach else not found


@pytest.mark.parametrize(
    ("flags", "breach"),
    [
        ({"--new": {}, "--mode": {"choices": ["a", "b", "c"]}}, None),
        ({"--mode": {"choices": ["a"]}}, "kubette up --mode has lost `b`"),
        ({"--mode": {"action": "store_true"}}, "kubette up --mode has lost `takes a value`"),
        ({"--file": {}}, "kubette up --file has lost `repeats`"),
        ({"--file": {"action": "append", "choices": ["x"]}}, "kubette up --file now needs a listed value"),
        ({"--new": {"required": True}}, "kubette up now needs --new"),
        ({"name": {}}, "kubette up now needs ARGUMENT1"),
        ({"--file": None}, "kubette up --file is gone"),
    ],
)
def test_the_check_sees_a_changed_flag(flags, breach):
    def command(changes):
        up = (parser := argparse.ArgumentParser()).add_subparsers().add_parser("up")
        for name, options in ({"--mode": {"choices": ["a", "b"]}, "--file": {"action": "append"}} | changes).items():
            if options is not None:
                up.add_argument(name, **options)
        return dict(of_command(parser))

    found = breaches(command({}), command(flags))
    assert breach in found if breach else not found
