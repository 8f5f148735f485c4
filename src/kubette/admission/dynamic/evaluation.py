"""Runs the CEL of policies and match conditions without holding up other requests. Import it on first use."""

import asyncio
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, TypeVar

from kubette import cel
from kubette.admission.dynamic.subject import Subject
from kubette.admission.plugin import Authorizer
from kubette.api.objects import Object
from kubette.cel.admission import Compiler
from kubette.rules.access import Access
from kubette.rules.identities import user_from

_T = TypeVar("_T")

_BRIEF_COST = 5_000
_CONDITIONS_COST = 2_500_000
# Threads share one interpreter, so more of them would only slow the event loop down.
_MOST_THREADS = 2


class Failed(Exception):
    """An expression gave no value. The failure policy says what follows."""


class _NotBrief(Exception):
    pass


class Scope:
    """What expressions see of one request, and what they may still spend."""

    def __init__(self, bindings: Mapping[str, Any], *, brief: bool) -> None:
        self.bindings, self._brief = dict(bindings), brief
        self._budget = cel.Budget(_BRIEF_COST) if brief else cel.Budget()

    @property
    def is_spent(self) -> bool:
        return self._budget.remaining < 0

    def declare(self, variables: Mapping[str, cel.Program]) -> None:
        lazy = {name: partial(program.evaluate, self.bindings, self._budget) for name, program in variables.items()}
        self.bindings["variables"] = cel.LazyObject(lazy)

    def value(self, program: cel.Program, budget: cel.Budget | None = None) -> Any:
        try:
            return program.evaluate(self.bindings, budget or self._budget)
        except cel.CelError as error:
            if isinstance(error, cel.CostExceeded) and self._brief:
                raise _NotBrief from None
            if isinstance(error, cel.CostExceeded) and error.shared:
                raise Failed(str(error)) from None
            raise Failed(f"expression '{program.source}' resulted in error: {error}") from None

    def meets(self, conditions: Sequence[cel.Program]) -> bool:
        """A condition that is false settles it, even if others fail."""
        budget = self._budget if self._brief else cel.Budget(_CONDITIONS_COST)
        failures = []
        for condition in conditions:
            try:
                if not self.value(condition, budget):
                    return False
            except Failed as failure:
                if budget.remaining < 0:
                    raise
                failures.append(str(failure))
        if failures:
            raise Failed(failures[0] if len(failures) == 1 else f"[{', '.join(failures)}]")
        return True


def compile_conditions(holder: Object) -> list[cel.Program]:
    compiler = Compiler(cel.DYN if "paramKind" in holder else None)
    return [compiler.condition(each["expression"].strip()) for each in holder.get("matchConditions", ())]


class Evaluator:
    def __init__(self, authorizer: Authorizer) -> None:
        self._authorizer = authorizer
        self._threads = asyncio.Semaphore(_MOST_THREADS)

    async def run(self, work: Callable[[Scope], _T], subject: Subject, params: Object | None = None) -> _T:
        """Most work is brief. What is not, and what asks the authorizer, starts again in a thread."""
        bindings = self._bindings(subject) | {"params": params}
        try:
            return work(Scope(bindings, brief=True))
        except _NotBrief:
            async with self._threads:
                return await asyncio.to_thread(work, Scope(bindings, brief=False))

    def _bindings(self, subject: Subject) -> Object:
        request = subject.request()
        authorizer = cel.Authorizer(partial(self._decide, asyncio.get_running_loop()), request["userInfo"])
        group, _, plural = subject.write.resource.id
        place = {name.lower(): request.get(name, "") for name in ("subResource", "namespace", "name")}
        return {
            "object": subject.obj,
            "oldObject": subject.old,
            "request": request,
            "namespaceObject": None,
            "authorizer": authorizer,
            "authorizer.requestResource": authorizer.resource_check(group, plural, **place),
        }

    def _decide(
        self, loop: asyncio.AbstractEventLoop, user: Mapping[str, Any], asked: Mapping[str, str]
    ) -> cel.Decision:
        """Runs only in a thread, since a check costs more than brief work may."""
        what = (asked.get(name, "") for name in ("verb", "group", "resource", "subresource", "namespace", "name"))
        verb, group, resource, subresource, namespace, name = what
        path, selector = asked.get("path"), asked.get("fieldSelector", "")
        access = Access(user_from(dict(user)), verb, group, resource, subresource, namespace, name, path, selector)
        return cel.Decision(*asyncio.run_coroutine_threadsafe(self._authorizer.decide(access), loop).result())
