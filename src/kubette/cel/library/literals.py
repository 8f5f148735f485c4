"""Arguments that are literals are checked, and patterns compiled, with the expression."""

from kubette.cel import times
from kubette.cel.library import formatting, regex
from kubette.cel.overloads import succeeds
from kubette.cel.syntax import Call, ListLiteral, Literal, Node

_PARSERS = {"duration": times.parse_duration, "timestamp": times.parse_timestamp}


def prepare(call: Call) -> tuple[Node, str] | None:
    """Returns the argument at fault and what is wrong with it, if anything is."""
    texts = {
        index: child.value
        for index, child in enumerate(call.children)
        if isinstance(child, Literal) and isinstance(child.value, str)
    }
    if call.name in _PARSERS and texts and not succeeds(_PARSERS[call.name])(texts[0]):
        return call.children[0], f"invalid {call.name} argument"
    if call.name in ("matches", "find", "findAll") and 1 in texts:
        try:
            call.overloads = tuple(regex.precompiled(overload, texts[1]) for overload in call.overloads)
        except ValueError as error:
            return call.children[1], "invalid matches argument" if call.name == "matches" else str(error)
    if call.name == "format" and 0 in texts and isinstance(arguments := call.children[1], ListLiteral):
        try:
            formatting.check(texts[0], [argument.type for argument in arguments.children])
        except ValueError as error:
            return call, str(error)
    return None
