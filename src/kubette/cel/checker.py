"""Gives every node its type, and every call its possible overloads."""

from collections.abc import Mapping, Sequence

from kubette.cel import library
from kubette.cel.comparison import ORDERED
from kubette.cel.errors import CompileError
from kubette.cel.library import literals
from kubette.cel.syntax import Call, ListLiteral, Literal, Macro, MapLiteral, Name, Node, Select
from kubette.cel.types import BOOL, DYN, INT, OPTIONAL, Type, list_of, map_of, optional_of, type_of_type
from kubette.cel.unification import TypeTooLarge, Unifier, most_general
from kubette.cel.values import TypeValue, kind_of


def check(
    source: str, tree: Node, variables: Mapping[str, Type], hidden: frozenset[str]
) -> tuple[Node, frozenset[str]]:
    """The annotated tree, and the variables that it reads. It may not call the `hidden` functions."""
    checker = _Checker(source, variables, hidden)
    try:
        tree = checker.visit(tree)
        tree.type = checker.types.resolve(tree.type, finally_=True)
    except TypeTooLarge:
        raise CompileError.at(source, 0, "the expression's types are nested too deeply") from None
    return tree, frozenset(checker.referenced)


def _is_open(checked: Type) -> bool:
    return checked == DYN or checked.is_variable


class _Checker:
    def __init__(self, source: str, variables: Mapping[str, Type], hidden: frozenset[str]) -> None:
        self._source = source
        self._variables = variables
        self._locals: dict[str, Type] = {}
        self._hidden = hidden
        self._formatting = 0
        self.types = Unifier()
        self.referenced: set[str] = set()

    def visit(self, node: Node) -> Node:
        if isinstance(node, Name | Select) and (named := self._global(node)):
            return named
        match node:
            case Literal():
                found = Type(kind_of(node.value))
            case Name() if node.name in self._locals:
                found = self._locals[node.name]
            case Name():
                raise self._undeclared(node, node.name)
            case Select():
                found = self._select(node)
            case Call():
                found = self._call(node)
            case ListLiteral():
                self._visit_children(node)
                found = list_of(self._common(node.children, node.optional))
            case MapLiteral():
                self._visit_children(node)
                keys = self._common(node.children[::2], [False] * len(node.optional))
                found = map_of(keys, self._common(node.children[1::2], node.optional))
            case Macro():
                found = self._macro(node)
        node.type = self.types.resolve(found)
        return node

    def _visit_children(self, node: Node, start: int = 0) -> None:
        node.children[start:] = map(self.visit, node.children[start:])

    def _error(self, node: Node, message: str) -> CompileError:
        return CompileError.at(self._source, node.offset, message)

    def _undeclared(self, node: Node, name: str) -> CompileError:
        return self._error(node, f"undeclared reference to '{name}' (in container '')")

    def _mismatch(self, node: Node, wanted: Type, found: Type) -> CompileError:
        return self._error(node, f"expected type '{wanted}' but found '{found}'")

    def _require(self, node: Node, wanted: Type) -> None:
        if not self.types.fit([node.type], [wanted]):
            raise self._mismatch(node, wanted, node.type)

    def _dotted(self, node: Node) -> str | None:
        if isinstance(node, Select) and not (node.optional or node.test):
            prefix = self._dotted(node.children[0])
            return prefix and f"{prefix}.{node.field}"
        return node.name if isinstance(node, Name) and node.name not in self._locals else None

    def _global(self, node: Node) -> Node | None:
        """The variable or the type that a name, perhaps with dots in it, stands for."""
        name = self._dotted(node) or ""
        if name in self._variables:
            self.referenced.add(name)
            node = Name(node.offset, [], name)
            node.type = self._variables[name]
        elif name in library.TYPES:
            node = Literal(node.offset, [], TypeValue(name))
            node.type = type_of_type(library.TYPES[name])
        else:
            return None
        return node

    def _select(self, node: Select) -> Type:
        self._visit_children(node)
        operand = node.children[0].type
        if chained := operand.name == OPTIONAL:
            operand = operand.item
        if operand.fields is not None:
            if not (found := operand.fields.get(node.field)):
                raise self._error(node, f"undefined field '{node.field}'")
        elif operand.name == "map" or _is_open(operand):
            found = operand.item
        else:
            raise self._error(node, f"type '{operand}' does not support field selection")
        if node.test:
            return BOOL
        return optional_of(found) if chained or node.optional else found

    def _call(self, node: Call) -> Type:
        functions = library.functions()
        if node.is_method and (qualified := f"{self._dotted(node.children[0])}.{node.name}") in functions:
            node.name, node.is_method, node.children = qualified, False, node.children[1:]
        # The arguments of a format string are the one place where a literal may mix types.
        self._formatting += node.name == "format"
        self._visit_children(node)
        self._formatting -= node.name == "format"
        if node.name in ("_&&_", "_||_"):
            for operand in node.children:
                self._require(operand, BOOL)
            return BOOL
        if node.name not in functions or node.name in self._hidden:
            raise self._undeclared(node, node.name)
        result = self._choose_overloads(node)
        if problem := literals.prepare(node):
            raise self._error(*problem)
        return result

    def _choose_overloads(self, node: Call) -> Type:
        arguments = [child.type for child in node.children]
        results = []
        for overload in library.functions()[node.name]:
            same_shape = overload.is_method == node.is_method and len(overload.parameters) == len(arguments)
            if same_shape and (result := self.types.apply(overload, arguments)):
                node.overloads += (overload,)
                results.append(result)
        if not results:
            raise self._no_overload(node, node.name, arguments, node.is_method)
        return results[0] if all(result == results[0] for result in results) else DYN

    def _no_overload(self, node: Node, name: str, arguments: Sequence[Type], is_method: bool) -> CompileError:
        shown = [str(argument) for argument in arguments]
        receiver = f"{shown.pop(0)}." if is_method else ""
        return self._error(node, f"found no matching overload for '{name}' applied to '{receiver}({', '.join(shown)})'")

    def _common(self, parts: Sequence[Node], optional: Sequence[bool]) -> Type:
        """The one type of a literal's items, keys or values."""
        common = None
        for part, is_optional in zip(parts, optional, strict=True):
            found = part.type
            if is_optional:
                self._require(part, optional_of(found.item))
                found = found.item
            common = common or found
            fits = self.types.fit([found], [common])
            known = [self.types.resolve(each, finally_=True) for each in (common, found)]
            if known[0] != known[1] and not self._formatting:
                raise self._mismatch(part, *known)
            common = most_general(common, found) if fits else DYN
        return common or self.types.fresh()

    def _macro(self, node: Macro) -> Type:
        if node.name in self._hidden:
            raise self._undeclared(node, node.name)
        source = node.children[0] = self.visit(node.children[0])
        bound = self._macro_variables(node, source)
        outer = self._locals
        self._locals = outer | dict(zip(node.variables, bound, strict=True))
        self._visit_children(node, 1)
        self._locals = outer
        last = node.children[-1]
        if len(node.children) == 3:
            self._require(node.children[1], BOOL)
        match node.name:
            case "all" | "exists" | "exists_one" | "filter":
                self._require(last, BOOL)
                return list_of(bound[0]) if node.name == "filter" else BOOL
            case "map" | "transformList":
                return list_of(last.type)
            case "transformMap":
                return map_of(bound[0], last.type)
            case "transformMapEntry":
                self._require(last, wanted := map_of(self.types.fresh(), self.types.fresh()))
                return wanted
            case "sortBy":
                self._require(source, list_of(bound[0]))
                if not _is_open(last.type) and last.type not in ORDERED:
                    raise self._no_overload(node, "@sortByAssociatedKeys", [source.type, list_of(last.type)], True)
                return list_of(bound[0])
            case "optMap":
                return optional_of(last.type)
            case "optFlatMap":
                self._require(last, optional_of(last.type.item))
        return last.type

    def _macro_variables(self, node: Macro, source: Node) -> list[Type]:
        over = source.type
        if node.name == "bind":
            return [over]
        if node.name in ("optMap", "optFlatMap"):
            self._require(source, optional_of(over.item))
            return [over.item]
        if over.name == "list":
            return [INT, over.item][-len(node.variables) :]
        if over.name == "map":
            return list(over.parameters[: len(node.variables)])
        if _is_open(over):
            return [DYN] * len(node.variables)
        raise self._error(
            source, f"expression of type '{over}' cannot be range of a comprehension (must be list, map, or dynamic)"
        )
