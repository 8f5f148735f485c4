"""Tokens to a tree."""

import math
from collections.abc import Callable
from typing import TypeVar

from kubette.cel.errors import CompileError
from kubette.cel.lexer import Token, tokenize
from kubette.cel.syntax import Call, ListLiteral, Literal, Macro, MapLiteral, Name, Node, Select
from kubette.cel.values import MAX_INT, MAX_UINT, MIN_INT, UInt

MAX_LENGTH = 100_000
# Every later pass recurses over the tree, and must fit in Python's stack.
MAX_DEPTH = 100

RESERVED = frozenset(
    {"as", "break", "const", "continue", "else", "false", "for", "function", "if", "import", "in", "let", "loop"}
    | {"namespace", "null", "package", "return", "true", "var", "void", "while"}
)
_PRECEDENCE = {
    "||": 1,
    "&&": 2,
    **dict.fromkeys(("==", "!=", "<", "<=", ">", ">=", "in"), 3),
    **dict.fromkeys("+-", 4),
    **dict.fromkeys("*/%", 5),
}
# (name, number of arguments) -> how many of those arguments are variables
_MACROS = {
    **{(name, 2): 1 for name in ("all", "exists", "exists_one", "map", "filter", "sortBy", "optMap", "optFlatMap")},
    **{(name, 3): 2 for name in ("all", "exists", "exists_one", "existsOne")},
    **{(name, count): 2 for name in ("transformList", "transformMap", "transformMapEntry") for count in (3, 4)},
    ("map", 3): 1,
}
_T = TypeVar("_T")


def parse(source: str, *, with_bind: bool = False) -> Node:
    if len(source) > MAX_LENGTH:
        raise CompileError(
            f"ERROR: <input>:-1:0: expression code point size exceeds limit: size: {len(source)}, limit {MAX_LENGTH}"
        )
    return _Parser(source, with_bind).whole()


class _Parser:
    def __init__(self, source: str, with_bind: bool) -> None:
        self._source = source
        self._with_bind = with_bind
        self._ahead = tokenize(source)[::-1]
        self._nesting = 0

    def whole(self) -> Node:
        tree = self._expression()
        self._expect("end", "<EOF>")
        return tree

    def _error(self, offset: int, message: str) -> CompileError:
        return CompileError.at(self._source, offset, message)

    def _mismatch(self, wanted: str) -> CompileError:
        token = self._ahead[-1]
        return self._error(token.offset, f"Syntax error: mismatched input '{token.text}' expecting {wanted}")

    def _accept(self, kind: str) -> Token | None:
        return self._ahead.pop() if self._ahead[-1].kind == kind else None

    def _expect(self, kind: str, wanted: str = "") -> Token:
        if token := self._accept(kind):
            return token
        raise self._mismatch(wanted or f"'{kind}'")

    def _limit(self, depth: int) -> None:
        if depth > MAX_DEPTH:
            raise self._error(self._ahead[-1].offset, f"expression recursion limit exceeded: {MAX_DEPTH}")

    def _expression(self) -> Node:
        node = self._binary(1)
        if mark := self._accept("?"):
            self._nesting += 1
            chosen = self._binary(1)
            self._expect(":")
            node = Call(mark.offset, [node, chosen, self._expression()], "_?_:_")
            self._nesting -= 1
        self._limit(node.depth)
        return node

    def _binary(self, lowest: int) -> Node:
        self._nesting += 1
        self._limit(self._nesting)
        node = self._unary()
        while (level := _PRECEDENCE.get(self._ahead[-1].kind, 0)) >= lowest:
            operator = self._ahead.pop()
            operands = [node, self._binary(level + 1)]
            # A chain of && or || is one node, so that its length is not depth.
            while operator.kind in ("&&", "||") and self._accept(operator.kind):
                operands.append(self._binary(level + 1))
            node = Call(operator.offset, operands, "@in" if operator.kind == "in" else f"_{operator.kind}_")
            self._limit(node.depth)
        self._nesting -= 1
        return node

    def _unary(self) -> Node:
        first, count = self._ahead[-1], 0
        if first.kind == "!" or (first.kind == "-" and self._ahead[-2].kind not in ("int", "double")):
            while self._accept(first.kind):
                count += 1
        node = self._suffixes(self._primary())
        return Call(first.offset, [node], f"{first.kind}_") if count % 2 else node

    def _suffixes(self, node: Node) -> Node:
        while True:
            self._limit(node.depth)
            if dot := self._accept("."):
                optional = bool(self._accept("?"))
                name = self._expect("name", "IDENTIFIER").text
                if not optional and (opening := self._accept("(")):
                    node = self._method(opening.offset, node, name, self._separated(self._expression, ")"))
                else:
                    node = Select(dot.offset, [node], name, optional)
            elif opening := self._accept("["):
                name = "_[?_]" if self._accept("?") else "_[_]"
                node = Call(opening.offset, [node, self._expression()], name)
                self._expect("]")
            else:
                return node

    def _primary(self) -> Node:
        token = self._ahead[-1]
        if self._accept("constant"):
            return Literal(token.offset, [], token.value)
        if token.kind in ("int", "uint", "double"):
            return self._number(1)
        if token.kind == "-" and self._ahead[-2].kind in ("int", "double"):
            self._ahead.pop()
            return self._number(-1)
        if self._accept("("):
            node = self._expression()
            self._expect(")")
            return node
        if self._accept("["):
            items = self._separated(self._item, "]")
            return ListLiteral(token.offset, [item for _, item in items], [optional for optional, _ in items])
        if self._accept("{"):
            entries = self._separated(self._entry, "}")
            parts = [part for _, pair in entries for part in pair]
            return MapLiteral(token.offset, parts, [optional for optional, _ in entries])
        if self._accept(".") or token.kind == "name":
            return self._named(self._expect("name", "IDENTIFIER"))
        raise self._mismatch(
            "{'[', '{', '(', '.', '-', '!', 'true', 'false', 'null', "
            "NUM_FLOAT, NUM_INT, NUM_UINT, STRING, BYTES, IDENTIFIER}"
        )

    def _number(self, sign: int) -> Literal:
        token = self._ahead.pop()
        value: float
        if token.kind == "double":
            value = sign * float(token.text)
            fits = math.isfinite(value)
        else:
            digits = token.text.rstrip("uU").removeprefix("0x").lstrip("0")
            # Twenty-one digits are already too many, and Python refuses to read thousands.
            value = sign * int(digits[:21] or "0", 16 if token.text.startswith("0x") else 10)
            fits = value <= MAX_UINT if token.kind == "uint" else MIN_INT <= value <= MAX_INT
        if not fits:
            raise self._error(token.offset, f"invalid {token.kind} literal")
        return Literal(token.offset, [], UInt(value) if token.kind == "uint" else value)

    def _item(self) -> tuple[bool, Node]:
        return bool(self._accept("?")), self._expression()

    def _entry(self) -> tuple[bool, tuple[Node, Node]]:
        optional, key = bool(self._accept("?")), self._expression()
        self._expect(":")
        return optional, (key, self._expression())

    def _separated(self, element: Callable[[], _T], closing: str) -> list[_T]:
        elements: list[_T] = []
        if self._accept(closing):
            return elements
        while True:
            elements.append(element())
            if not self._accept(",") or (closing != ")" and self._ahead[-1].kind == closing):
                self._expect(closing)
                return elements

    def _named(self, name: Token) -> Node:
        if name.text in RESERVED:
            raise self._error(name.offset, f"reserved identifier: {name.text}")
        if not (opening := self._accept("(")):
            return Name(name.offset, [], name.text)
        arguments = self._separated(self._expression, ")")
        if name.text != "has" or len(arguments) != 1:
            return Call(opening.offset, arguments, name.text)
        tested = arguments[0]
        if not isinstance(tested, Select) or tested.optional or tested.test:
            raise self._error(tested.offset, "invalid argument to has() macro")
        return Select(opening.offset, tested.children, tested.field, test=True)

    def _method(self, offset: int, receiver: Node, name: str, arguments: list[Node]) -> Node:
        count = _MACROS.get((name, len(arguments)), 0)
        is_bind = isinstance(receiver, Name) and (receiver.name, name, len(arguments)) == ("cel", "bind", 3)
        if is_bind and self._with_bind:
            count, receiver = 1, arguments.pop(1)
        if not count:
            return Call(offset, [receiver, *arguments], name, is_method=True)
        variables: list[str] = []
        for variable in arguments[:count]:
            if not isinstance(variable, Name):
                raise self._error(variable.offset, "argument must be a simple name")
            if variable.name in variables:
                raise self._error(variable.offset, f"duplicate variable name: {variable.name}")
            variables.append(variable.name)
        return Macro(offset, [receiver, *arguments[count:]], name.replace("existsOne", "exists_one"), variables)
