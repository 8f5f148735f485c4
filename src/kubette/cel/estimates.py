"""The most that an expression can cost, judged from the sizes that its variables' types allow.

A node's *shape* is a Type whose `max_size`, at every level, bounds the node's value. Where upstream knows
no bound and we can tell one, we use it: an estimate may be lower than upstream's, and should never be higher.
"""

from collections.abc import Mapping, Sequence

from kubette.cel.macros import TURN_COSTS
from kubette.cel.overloads import Overload, scan
from kubette.cel.steps import LIST_COST, MAP_COST
from kubette.cel.syntax import Call, ListLiteral, Literal, Macro, MapLiteral, Name, Node, Select
from kubette.cel.types import BOOL, DYN, INT, OPTIONAL, UNBOUNDED, Type, list_of, map_of, optional_of
from kubette.cel.values import size_of

ESTIMATED_COST_LIMIT = 10_000_000
_EMPTY = DYN.sized(0)


def estimate(node: Node, scope: Mapping[str, Type]) -> tuple[int, Type]:
    """The node's cost and shape."""
    if isinstance(node, Macro):
        return _macro(node, scope)
    parts = [estimate(child, scope) for child in node.children]
    costs, shapes = [cost for cost, _ in parts], [shape for _, shape in parts]
    match node:
        case Literal():
            return 0, node.type.sized(size_of(node.value))
        case Name():
            return 1, scope[node.name]
        case Select():
            return _select(node, costs[0], shapes[0])
        case ListLiteral():
            return sum(costs) + LIST_COST, list_of(_widest(shapes), len(shapes))
        case MapLiteral():
            return sum(costs) + MAP_COST, map_of(_widest(shapes[::2]), _widest(shapes[1::2]), len(shapes) // 2)
    assert isinstance(node, Call)
    if node.name == "_?_:_":
        return costs[0] + max(costs[1:]), _widest(shapes[1:])
    if not node.overloads:
        return sum(costs), BOOL
    own = max(_call_cost(overload, shapes) for overload in node.overloads)
    return min(sum(costs) + own, UNBOUNDED), _result(node, shapes)


def _widest(shapes: Sequence[Type]) -> Type:
    return max(shapes, key=lambda shape: shape.max_size, default=_EMPTY)


def _unwrapped(shape: Type) -> Type:
    return shape.item if shape.name == OPTIONAL else shape


def _select(node: Select, cost: int, operand: Type) -> tuple[int, Type]:
    if node.test:
        return cost, BOOL
    operand = _unwrapped(operand)
    found = (operand.fields or {}).get(node.field, operand.item)
    is_free = node.children[0].type.name in (DYN.name, OPTIONAL) and not node.optional
    return cost + (not is_free), optional_of(found) if node.type.name == OPTIONAL else found


def _call_cost(overload: Overload, shapes: Sequence[Type]) -> int:
    cost = overload.cost(*(shape.max_size for shape in shapes)) if overload.cost else 1
    if overload.reads_items and shapes[0].item.name in ("string", "bytes"):
        cost += scan(shapes[0].max_size * shapes[0].item.max_size)
    return cost


def _result(node: Call, shapes: Sequence[Type]) -> Type:
    match node.name:
        case "_[_]" | "_[?_]" | "first" | "last" | "min" | "max":
            item = _unwrapped(shapes[0]).item
            return optional_of(item) if node.type.name == OPTIONAL else item
        case "value" | "orValue":
            return shapes[0].item
        case "or" | "dyn":
            return shapes[0]
        case "optional.of" | "optional.ofNonZeroValue":
            return optional_of(shapes[0])
        case "join":
            each = shapes[0].item.max_size + sum(separator.max_size for separator in shapes[1:])
            return node.type.sized(min(shapes[0].max_size * each, UNBOUNDED))
    sizes = [shape.max_size for shape in shapes]
    size = max(overload.size(*sizes) if overload.size else overload.result.max_size for overload in node.overloads)
    if node.name == "split" and isinstance(limit := node.children[-1], Literal) and type(limit.value) is int:
        size = limit.value if limit.value >= 0 else size
    size = min(size, UNBOUNDED)
    if node.type.name == "list":
        # The pieces of a string are together no longer than it, so each counts as empty.
        return list_of(shapes[0].item if shapes[0].name == "list" else _EMPTY, size)
    return node.type.sized(size)


def _macro(node: Macro, scope: Mapping[str, Type]) -> tuple[int, Type]:
    cost, over = estimate(node.children[0], scope)
    if node.name == "bind":
        bound = [over]
    elif over.name == "map":
        bound = list(over.parameters[: len(node.variables)])
    else:
        bound = [INT, over.item][-len(node.variables) :]
    inner = {**scope, **dict(zip(node.variables, bound, strict=True))}
    body = [estimate(child, inner) for child in node.children[1:]]
    turn, last = sum(part for part, _ in body), body[-1][1]
    if node.name not in TURN_COSTS:
        return cost + turn, optional_of(last) if node.name == "optMap" else last
    cost = min(cost + 1 + over.max_size * (turn + TURN_COSTS[node.name]), UNBOUNDED)
    match node.name:
        case "filter" | "sortBy":
            return cost + LIST_COST, list_of(bound[0], over.max_size)
        case "map" | "transformList":
            return cost + LIST_COST, list_of(last, over.max_size)
        case "transformMap":
            return cost + MAP_COST, map_of(bound[0], last, over.max_size)
        case "transformMapEntry":
            return cost + MAP_COST, last.sized(over.max_size)
    return cost, BOOL
