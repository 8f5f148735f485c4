"""How a strategic merge patch tells the items of a list apart, and orders them."""

from collections import Counter, deque
from collections.abc import Hashable
from typing import Any

from kubette.api.fields import quote
from kubette.api.status import ApiError
from kubette.schema.patch.operations import rejected

MOST_REPEATS = 16
"""How many items of one list in a patch may share a merge key. Each of them goes over the whole live item again."""


def identity(item: Any, merge_key: str) -> Hashable:
    """What makes two items the same one: the merge key's value, or without a key the item itself."""
    if merge_key:
        if not isinstance(item, dict) or merge_key not in item:
            raise ApiError(f"map: {quote(item)} does not contain declared merge key: {merge_key}")
        item = item[merge_key]
    return item if isinstance(item, str) else (quote(item),)


def check_item_types(live: list[Any], patch: list[Any]) -> type | None:
    """The one type that all the items have, or None if there are no items."""
    types = list(dict.fromkeys(map(type, live + patch)))
    if types[:1] == [list]:
        raise rejected("lists of lists are not supported")
    if len(types) > 1 or type(None) in types:
        raise ApiError(f"list element types are not identical: {quote(patch)}")
    return types[0] if types else None


def check_order(changes: list[Any], order: list[Any], merge_key: str) -> None:
    """The items that a patch changes must appear in its $setElementOrder list, in the same order."""
    remaining = (identity(item, merge_key) for item in order)
    if order and not all(identity(item, merge_key) in remaining for item in changes):
        raise ApiError(f"The order in patch list {quote(changes)} doesn't match $setElementOrder list {quote(order)}")


def check_repeats(changes: list[Any], merge_key: str) -> None:
    if max(Counter(identity(item, merge_key) for item in changes).values(), default=0) > MOST_REPEATS:
        raise rejected(f"at most {MOST_REPEATS} items of a list may have the same {merge_key}")


def ordered(items: list[Any], wanted: list[Any], live: list[Any], merge_key: str) -> list[Any]:
    """Items that `wanted` names go in its order. Any other goes before the first that it preceded in `live`."""
    wanted_places, live_places = _first_places(wanted, merge_key), _first_places(live, merge_key)
    pairs = [(identity(item, merge_key), item) for item in items]
    named = sorted((pair for pair in pairs if pair[0] in wanted_places), key=lambda pair: wanted_places[pair[0]])
    rest = [(live_places.get(name, len(live)), item) for name, item in pairs if name not in wanted_places]
    others = deque(sorted(rest, key=lambda pair: pair[0]))
    result = []
    for name, item in named:
        while others and others[0][0] < live_places.get(name, -1):
            result.append(others.popleft()[1])
        result.append(item)
    return result + [item for _, item in others]


def _first_places(items: list[Any], merge_key: str) -> dict[Hashable, int]:
    return {identity(items[place], merge_key): place for place in reversed(range(len(items)))}
