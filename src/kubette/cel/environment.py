"""Compiling and evaluating."""

import functools
import math
from collections.abc import Mapping
from typing import Any

from kubette.cel.budget import Budget
from kubette.cel.checker import check
from kubette.cel.errors import CostExceeded, EvaluationError
from kubette.cel.estimates import estimate
from kubette.cel.evaluator import build
from kubette.cel.library.lists import EXTENSIONS
from kubette.cel.parser import parse
from kubette.cel.steps import Run
from kubette.cel.syntax import Node
from kubette.cel.types import Type
from kubette.cel.views import view


class Program:
    """A checked expression. Any number of threads may evaluate it at once."""

    def __init__(self, source: str, tree: Node, variables: Mapping[str, Type]) -> None:
        self.source = source
        self.result_type = tree.type
        self._tree = tree
        self._variables = variables
        self._step = build(tree, {})

    def references(self, variable: str) -> bool:
        return variable in self._variables

    @functools.cached_property
    def estimated_cost(self) -> int:
        """The most that one evaluation can cost."""
        return estimate(self._tree, self._variables)[0]

    def evaluate(self, bindings: Mapping[str, Any], budget: Budget | None = None) -> Any:
        """The expression's value, or EvaluationError, or CostExceeded. The cost comes off the budget either way."""
        budget = budget or Budget()
        allowed = min(budget.per_expression, budget.remaining)
        seen = {name: view(declared, bindings[name]) for name, declared in self._variables.items() if name in bindings}
        run = Run(allowed, seen)
        try:
            return self._step(run)
        except RecursionError:
            raise EvaluationError("the data is nested too deeply") from None
        finally:
            # Work that would pass the limit is refused before it is done, so it is not paid for.
            budget.remaining -= math.ceil(allowed - max(run.left, -1))
            if run.left < 0 or budget.remaining < 0:
                raise CostExceeded(shared=budget.remaining < 0) from None


class Environment:
    """The variables that expressions may use.

    `with_bind` adds the `cel.bind` macro, which device selectors have. `with_list_extensions` adds `sort`,
    `flatten`, `lists.range` and their like, which upstream 1.34 allows only in expressions that are already stored.
    """

    def __init__(
        self, variables: Mapping[str, Type], *, with_bind: bool = False, with_list_extensions: bool = False
    ) -> None:
        self._variables = dict(variables)
        self._with_bind = with_bind
        self._hidden = frozenset() if with_list_extensions else EXTENSIONS

    def compile(self, source: str) -> Program:
        """Parse and check, or raise CompileError."""
        tree, referenced = check(source, parse(source, with_bind=self._with_bind), self._variables, self._hidden)
        return Program(source, tree, {name: self._variables[name] for name in referenced})
