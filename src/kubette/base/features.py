"""Feature gates: which are on at a version, and what they guard. The facts are in feature_gates.txt."""

import functools
import logging
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from kubette.base.errors import UserError

EMULATED_VERSIONS = ("1.31", "1.32", "1.33", "1.34")

log = logging.getLogger(__name__)

_WHOLE_STAGES = {"AllAlpha": "alpha", "AllBeta": "beta"}


class Stage(NamedTuple):
    since: str
    maturity: str
    on: bool
    locked: bool


class Gate(NamedTuple):
    stages: list[Stage]
    fields: list[tuple[str, str]]
    """Each is the name of a type and of its field."""
    resources: list[str]
    changes_behaviour: bool

    def at(self, version: str) -> Stage | None:
        return next((stage for stage in reversed(self.stages) if stage.since <= version), None)


@functools.cache
def gate_table() -> Mapping[str, Gate]:
    # An indented line goes on from the one before.
    text = Path(__file__).with_name("feature_gates.txt").read_text(encoding="utf-8").replace("\n ", " ")
    rows = (line.split() for line in text.splitlines() if line and not line.startswith("#"))
    return {name: _gate(words) for name, *words in rows}


def _gate(words: list[str]) -> Gate:
    stages = [word.split(":") for word in words if ":" in word]
    return Gate(
        [Stage(since, maturity, state == "on", bool(locked)) for since, maturity, state, *locked in stages],
        [(word.partition(".")[0], word.partition(".")[2]) for word in words if word[0].isupper()],
        [word for word in words if word[0].islower()],
        "*" in words,
    )


def enabled_gates(wishes: Mapping[str, bool], version: str = EMULATED_VERSIONS[-1]) -> frozenset[str]:
    """The gates that are on, given `--feature-gates` and `--emulated-version`."""
    if version not in EMULATED_VERSIONS:
        raise UserError(f"--emulated-version {version} is not one of {', '.join(EMULATED_VERSIONS)}")
    table = gate_table()
    stages = {name: stage for name, gate in table.items() if (stage := gate.at(version))}
    for name in wishes.keys() - _WHOLE_STAGES.keys():
        if name not in table:
            raise UserError(f"--feature-gates: unrecognized feature gate: {name}{_suggestion(name)}")
        if name not in stages:
            raise UserError(f"--feature-gates: cannot set feature gate {name}: it does not exist yet in {version}")
        if wishes[name] != stages[name].on:
            if stages[name].locked:
                wanted, fixed = str(wishes[name]).lower(), str(stages[name].on).lower()
                raise UserError(
                    f"--feature-gates: cannot set feature gate {name} to {wanted}, feature is locked to {fixed}"
                )
            if not (table[name].fields or table[name].resources or table[name].changes_behaviour):
                log.warning("the feature gate %s changes nothing in kubette", name)
    by_stage = {maturity: wishes[name] for name, maturity in _WHOLE_STAGES.items() if name in wishes}
    return frozenset(name for name, stage in stages.items() if wishes.get(name, by_stage.get(stage.maturity, stage.on)))


def withheld_resources(gates: frozenset[str]) -> set[str]:
    return {resource for name, gate in gate_table().items() if name not in gates for resource in gate.resources}


def _suggestion(name: str) -> str:
    import difflib

    return "".join(f". Did you mean {close}?" for close in difflib.get_close_matches(name, gate_table(), 1))
