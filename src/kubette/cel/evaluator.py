"""Turns a checked tree into closures."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from kubette.cel import macros
from kubette.cel.errors import EvaluationError, no_overload
from kubette.cel.overloads import Overload
from kubette.cel.steps import LIST_COST, MAP_COST, Run, Step
from kubette.cel.syntax import Call, ListLiteral, Literal, Macro, MapLiteral, Name, Node, Select
from kubette.cel.types import DYN, Type
from kubette.cel.values import NOTHING, Maybe, kind_of, kind_of_class, size_of, to_key


def build(node: Node, scope: Mapping[str, str]) -> Step:
    """`scope` gives, for each macro variable in sight, its key in `Run.variables`."""
    if isinstance(node, Macro):
        # A key of its own for each variable means that shadowing needs no saving and restoring.
        keys = {name: f"{name}@{node.offset}" for name in node.variables}
        body = [build(child, {**scope, **keys}) for child in node.children[1:]]
        return macros.build(node.name, build(node.children[0], scope), list(keys.values()), body)
    parts = [build(child, scope) for child in node.children]
    match node:
        case Literal():
            return _constant(node.value)
        case Name():
            return _variable(scope.get(node.name, node.name))
        case Select():
            return _select(node, parts[0])
        case ListLiteral():
            return _list(node, parts)
        case MapLiteral():
            return _map(node, parts)
    assert isinstance(node, Call)
    # Constants are free, so operators that are free too must charge for them, or time would have no bound.
    constants = sum(isinstance(child, Literal) or _is_constant_list(child) for child in node.children)
    match node.name:
        case "_&&_" | "_||_":
            return _logical(parts, node.name == "_||_", constants)
        case "_?_:_":
            return _conditional(parts[0], parts[1], parts[2], int(isinstance(node.children[0], Literal)))
        case "or" | "orValue":
            return _alternative(parts[0], parts[1], unwrap=node.name == "orValue")
    return _call(node.overloads, parts)


def _constant(value: Any) -> Step:
    return lambda run: value


def _variable(key: str) -> Step:
    def step(run: Run) -> Any:
        run.left -= 1
        try:
            return run.variables[key]
        except KeyError:
            raise EvaluationError(f"no such attribute(s): {key}") from None

    return step


def _select(node: Select, operand: Step) -> Step:
    field, test = node.field, node.test

    def look_up(target: Any) -> Any:
        if type(target) is Maybe:
            target = target.value
        try:
            found = Maybe(target[field]) if kind_of(target) == "map" else NOTHING
        except KeyError:
            found = NOTHING
        return found.present if test else found

    def careful(run: Run) -> Any:
        run.left -= 1
        return look_up(operand(run))

    def plain(run: Run) -> Any:
        run.left -= 1
        target = operand(run)
        try:
            return target[field]
        except (KeyError, TypeError):
            if type(target) is Maybe:
                return look_up(target)
            raise EvaluationError(f"no such key: {field}") from None

    return careful if test or node.optional else plain


def _is_constant_list(node: Node) -> bool:
    return (
        isinstance(node, ListLiteral)
        and not any(node.optional)
        and all(isinstance(child, Literal) for child in node.children)
    )


def _as_optional(value: Any) -> Maybe:
    if type(value) is not Maybe:
        raise no_overload()
    return value


def _list(node: ListLiteral, parts: Sequence[Step]) -> Step:
    if _is_constant_list(node):
        return _constant(tuple(child.value for child in node.children if isinstance(child, Literal)))
    cost, entries = max(LIST_COST, len(parts)), list(zip(parts, node.optional, strict=True))

    def step(run: Run) -> list[Any]:
        run.charge(cost)
        items = []
        for part, optional in entries:
            value = part(run)
            if not optional:
                items.append(value)
            elif _as_optional(value).present:
                items.append(value.value)
        return items

    return step


def _map(node: MapLiteral, parts: Sequence[Step]) -> Step:
    cost, entries = max(MAP_COST, len(parts)), list(zip(parts[::2], parts[1::2], node.optional, strict=True))

    def step(run: Run) -> dict[Any, Any]:
        run.charge(cost)
        built = {}
        for key_part, value_part, optional in entries:
            key, value = to_key(key_part(run)), value_part(run)
            if not optional:
                built[key] = value
            elif _as_optional(value).present:
                built[key] = value.value
        return built

    return step


def _logical(operands: Sequence[Step], decisive: bool, cost: int) -> Step:
    def step(run: Run) -> bool:
        run.left -= cost
        return macros.settle(run, operands, decisive)

    return step


def _conditional(condition: Step, chosen: Step, otherwise: Step, cost: int) -> Step:
    def step(run: Run) -> Any:
        run.left -= cost
        return chosen(run) if macros.holds(condition(run)) else otherwise(run)

    return step


def _alternative(first: Step, second: Step, *, unwrap: bool) -> Step:
    def step(run: Run) -> Any:
        run.left -= 1
        value = _as_optional(first(run))
        if not value.present:
            return second(run)
        return value.value if unwrap else value

    return step


def _accepts(parameter: Type, cls: type) -> bool:
    return parameter == DYN or parameter.is_variable or parameter.name == kind_of_class(cls)


class _Dispatch(dict[tuple[type, ...], Overload]):
    """The overload for each combination of classes. Data may belie its declared type, so every call asks."""

    def __init__(self, overloads: Sequence[Overload]) -> None:
        self._overloads = overloads

    def __missing__(self, classes: tuple[type, ...]) -> Overload:
        for overload in self._overloads:
            if all(map(_accepts, overload.parameters, classes)):
                return self.setdefault(classes, overload)
        raise no_overload()


def _call(overloads: Sequence[Overload], parts: Sequence[Step]) -> Step:
    dispatch = _Dispatch(overloads)
    gather = _gatherer(parts)

    def step(run: Run) -> Any:
        arguments, classes = gather(run)
        overload = dispatch[classes]
        run.left -= 1
        try:
            if overload.metered:
                return overload.run(run, *arguments)
            if overload.cost:
                run.charge(max(overload.cost(*map(size_of, arguments)) - 1, 0))
            return overload.run(*arguments)
        except ValueError as error:
            raise EvaluationError(str(error)) from None

    return step


def _gatherer(parts: Sequence[Step]) -> Callable[[Run], tuple[Sequence[Any], tuple[type, ...]]]:
    """Evaluates arguments. Nearly all calls have one or two, and spelling those out halves their time."""
    if len(parts) == 1:
        (only,) = parts
        return lambda run: (((value := only(run)),), (type(value),))
    if len(parts) == 2:
        first, second = parts
        return lambda run: (((left := first(run)), (right := second(run))), (type(left), type(right)))
    return lambda run: ((values := [part(run) for part in parts]), tuple(map(type, values)))
