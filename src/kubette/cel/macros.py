"""Evaluation of the macros that bind variables."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, TypeAlias

from kubette.cel.comparison import orderable
from kubette.cel.errors import CostExceeded, EvaluationError, no_overload
from kubette.cel.steps import ABSORBED_ERROR_COST, LIST_COST, Run, Step
from kubette.cel.values import NOTHING, Maybe, from_key, kind_of, to_key

# What upstream's expansion of each macro spends on a turn, besides the macro's own arguments.
TURN_COSTS = {
    "all": 3,
    "exists": 4,
    "exists_one": 2,
    "filter": LIST_COST + 3,
    "map": LIST_COST + 2,
    "sortBy": LIST_COST + 2,
    "transformList": LIST_COST + 2,
    "transformMap": 3,
    "transformMapEntry": 2,
}
# Each turn binds the variables and gives the value of the first.
_Turns: TypeAlias = Iterator[Any]


def holds(condition: Any) -> bool:
    if type(condition) is not bool:
        raise no_overload()
    return condition


def build(name: str, source: Step, keys: Sequence[str], body: Sequence[Step]) -> Step:
    last = body[-1]
    if name not in TURN_COSTS:
        return _binding(name, source, keys[0], last)
    collect = _COLLECTORS[name]
    guard = body[0] if len(body) == 2 or name == "filter" else None
    # A turn that its guard turns down costs one unit.
    cost, cost_if_kept = (1, TURN_COSTS[name] - 1) if guard else (TURN_COSTS[name], 0)

    def turns(run: Run, over: Any) -> _Turns:
        variables, first_key, second_key = run.variables, keys[0], keys[-1]
        is_pair = len(keys) == 2
        for entry in _entries(over, is_pair):
            run.left -= cost
            if run.left < 0:
                raise CostExceeded
            if is_pair:
                entry, variables[second_key] = entry
            variables[first_key] = entry
            if guard is None or holds(guard(run)):
                run.left -= cost_if_kept
                yield entry

    def step(run: Run) -> Any:
        run.left -= 1
        return collect(run, turns(run, source(run)), last)

    return step


def _entries(over: Any, in_pairs: bool) -> Iterable[Any]:
    kind = kind_of(over)
    if kind == "list":
        return enumerate(over) if in_pairs else over
    if kind == "map":
        return ((from_key(key), over.get(key)) for key in over) if in_pairs else map(from_key, over)
    raise EvaluationError(f"got '{kind}', expected iterable type")


def _binding(name: str, source: Step, key: str, body: Step) -> Step:
    def step(run: Run) -> Any:
        run.left -= 1
        value = source(run)
        if name != "bind":
            if type(value) is not Maybe:
                raise no_overload()
            if not value.present:
                return NOTHING
            value = value.value
        run.variables[key] = value
        return Maybe(body(run)) if name == "optMap" else body(run)

    return step


def settle(run: Run, operands: Iterable[Step], decisive: bool) -> bool:
    """An operand with the decisive value settles it, whatever errors the others have."""
    failure, neutral = None, not decisive
    for operand in operands:
        try:
            value = operand(run)
        except EvaluationError as error:
            run.charge(ABSORBED_ERROR_COST)
            failure = failure or error
            continue
        if value is decisive:
            return not neutral
        if value is not neutral:
            failure = failure or no_overload()
    if failure:
        raise failure
    return neutral


def _transformed(run: Run, turns: _Turns, transform: Step) -> list[Any]:
    return [transform(run) for _ in turns]


def _sorted_by(run: Run, turns: _Turns, key: Step) -> list[Any]:
    pairs = [(key(run), item) for item in turns]
    orderable(run, (pair[0] for pair in pairs))
    return [item for _, item in sorted(pairs, key=lambda pair: pair[0])]


def _merged(run: Run, turns: _Turns, transform: Step) -> dict[Any, Any]:
    merged = {}
    for _ in turns:
        if kind_of(entries := transform(run)) != "map":
            raise no_overload()
        run.charge(len(entries))
        for key in entries:
            if key in merged:
                raise EvaluationError(f"insert failed: key {from_key(key)} already exists")
            merged[key] = entries.get(key)
    return merged


_COLLECTORS: Mapping[str, Callable[[Run, _Turns, Step], Any]] = {
    "all": lambda run, turns, predicate: settle(run, (predicate for _ in turns), False),
    "exists": lambda run, turns, predicate: settle(run, (predicate for _ in turns), True),
    "exists_one": lambda run, turns, predicate: sum(holds(predicate(run)) for _ in turns) == 1,
    "filter": lambda run, turns, predicate: list(turns),
    "map": _transformed,
    "sortBy": _sorted_by,
    "transformList": _transformed,
    "transformMap": lambda run, turns, transform: {to_key(key): transform(run) for key in turns},
    "transformMapEntry": _merged,
}
