"""Checks of CEL expressions."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING

from kubette.api.checks import Rule, always, each, fields, max_items, named, required, unique
from kubette.api.fields import Field
from kubette.api.names import qualified_name
from kubette.registry.resource import Write

if TYPE_CHECKING:
    from kubette.cel.admission import Compiler

_MOST_CONDITIONS = 64


def in_thread(rule: Rule) -> Callable[[Write, Field], Awaitable[None]]:
    """For rules that compile expressions, of which one object can hold megabytes."""
    return lambda _, root: asyncio.to_thread(rule, root)


def new_compiler(*, with_params: bool) -> "Compiler":
    from kubette.cel import DYN
    from kubette.cel.admission import Compiler

    return Compiler(DYN if with_params else None)


def compiles(compile_source: Callable[[str], object], if_blank: str = "") -> Rule:
    def check(expression: Field) -> None:
        from kubette.cel import CompileError

        if not (source := (expression.value or "").strip()):
            expression.missing(if_blank)
            return
        try:
            compile_source(source)
        except CompileError as error:
            expression.invalid(str(error))

    return always(check)


def match_conditions(conditions: Field, *, with_params: bool = False) -> None:
    if conditions:
        max_items(_MOST_CONDITIONS)(conditions)
        expression = compiles(new_compiler(with_params=with_params).condition)
        each(fields(expression=expression, name=required(named(qualified_name))))(conditions)
        unique("name")(conditions)
