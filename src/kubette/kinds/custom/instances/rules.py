"""The CEL rules of a schema. Importing this loads CEL."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

from kubette import cel
from kubette.api.fields import Field, FieldError
from kubette.api.objects import Object
from kubette.kinds.custom.instances.effort import Effort, TooCostly
from kubette.kinds.custom.instances.places import inner_places, is_unchanged
from kubette.kinds.custom.keywords import RULES, follow

REASONS = ("FieldValueDuplicate", "FieldValueForbidden", "FieldValueInvalid", "FieldValueRequired")

_MOST_MESSAGE_BYTES = 5 * 1024
_BRIEF_COST = 10_000


class Compiled(NamedTuple):
    """A program, or why there is none."""

    program: cel.Program | None = None
    error: str = ""


class CompiledRule(NamedTuple):
    source: Object
    check: Compiled
    message: Compiled

    @property
    def is_transition(self) -> bool:
        return bool(self.check.program and self.check.program.references("oldSelf"))

    @property
    def title(self) -> str:
        return str(self.source.get("message") or self.source["rule"]).strip()


def compile_rules(schema: Object, self_type: cel.Type) -> Iterator[CompiledRule]:
    for rule in schema[RULES]:
        old_type = cel.optional_of(self_type) if rule.get("optionalOldSelf") else self_type
        environment = cel.Environment({"self": self_type, "oldSelf": old_type})
        check = _compile(environment, rule["rule"], cel.BOOL, "", "cel expression must evaluate to a bool")
        message = Compiled()
        if check.program and (source := rule.get("messageExpression")):
            mistyped = "messageExpression must evaluate to a string"
            message = _compile(environment, source, cel.STRING, "messageExpression ", mistyped)
        yield CompiledRule(rule, check, message)


def _compile(environment: cel.Environment, source: str, result: cel.Type, title: str, mistyped: str) -> Compiled:
    try:
        program = environment.compile(source)
    except cel.CompileError as error:
        return Compiled(error=f"{title}compilation failed: {error}")
    return Compiled(program) if program.result_type == result else Compiled(error=mistyped)


class _Halted(Exception):
    """No further rules may run."""


class Rules:
    """The rules below one root. Those of a node are compiled when a value first meets them."""

    def __init__(self, root: Object | None) -> None:
        self._root = root
        self._compiled: dict[int, list[CompiledRule]] = {}

    def check(self, schema: Object, place: Field, effort: Effort, budget: cel.Budget | None = None) -> list[str]:
        """Returns warnings: of the rules that fail where nothing has changed. Raises TooCostly."""
        run = _Run(self, effort, budget or (cel.Budget(_BRIEF_COST) if effort.brief else cel.Budget()))
        with suppress(_Halted):
            run.visit(schema, place)
        return run.warnings

    def of(self, schema: Object, effort: Effort) -> list[CompiledRule]:
        if id(schema) not in self._compiled:
            if effort.brief:
                raise TooCostly
            self_type = cel.type_of_schema(schema, is_root=schema is self._root)
            self._compiled[id(schema)] = list(compile_rules(schema, self_type)) if self_type else []
        return self._compiled[id(schema)]


class _Run:
    def __init__(self, rules: Rules, effort: Effort, budget: cel.Budget) -> None:
        self._rules, self._effort, self._budget = rules, effort, budget
        self.warnings: list[str] = []

    def visit(self, schema: Object, place: Field) -> None:
        self._effort.spend(1)
        if RULES in schema and place.value is not None:
            for rule in self._rules.of(schema, self._effort):
                if place.old is not None or not rule.is_transition or rule.source.get("optionalOldSelf"):
                    self._effort.spend(1)
                    self._apply(rule, schema, place)
        for inner_schema, inner in inner_places(schema, place):
            self.visit(inner_schema, inner)

    def _apply(self, rule: CompiledRule, schema: Object, place: Field) -> None:
        whole = place.holding(schema.get("type", ""))
        if not rule.check.program:
            if rule.source["rule"].strip():
                whole.invalid(f"rule compile error: {rule.check.error}")
            return
        try:
            if self._evaluate(rule.check.program, whole, place, f"rule: {rule.title}") is True:
                return
        except cel.EvaluationError as error:
            if str(error).startswith("no such overload"):
                why = "call arguments did not match a supported operator, function or macro signature"
                whole.invalid(f"'{error}': {why} for rule: {rule.title}")
            else:
                whole.invalid(f"{error} evaluating rule: {rule.title}")
            return
        failure = self._failure(rule, schema, whole, place)
        if not rule.is_transition and is_unchanged(_nearest_correlated(place)):
            self.warnings.append(str(replace(failure, path=failure.path or "<nil>")))
        else:
            place.findings.errors.append(failure)

    def _evaluate(self, program: cel.Program, whole: Field, place: Field, title: str) -> Any:
        try:
            return program.evaluate({"self": place.value, "oldSelf": place.old}, self._budget)
        except cel.CostExceeded as error:
            if self._effort.brief:
                raise TooCostly from None
            own = f"'{error}': no further validation rules will be run due to call cost exceeds limit for {title}"
            whole.invalid(str(error) if error.shared else own)
            raise _Halted from None

    def _failure(self, rule: CompiledRule, schema: Object, whole: Field, place: Field) -> FieldError:
        source, path = rule.source, place.path
        # Defaults meet their rules before those have been checked, so the path and the reason may be wrong.
        with suppress(ValueError):
            path = ".".join(filter(None, (path, follow(schema, source.get("fieldPath", "")).path)))
        detail = self._message(rule, whole, place) or ("" if "message" in source else "failed rule: ") + rule.title
        reason = source["reason"] if source.get("reason") in REASONS else "FieldValueInvalid"
        if reason == "FieldValueDuplicate":
            detail = ""
        if reason in ("FieldValueRequired", "FieldValueForbidden") or isinstance(place.value, dict | list):
            return FieldError(reason, path, detail)
        return FieldError(reason, path, detail, place.value)

    def _message(self, rule: CompiledRule, whole: Field, place: Field) -> str:
        """What the messageExpression gives, if that is one line of a sensible length."""
        if not (program := rule.message.program):
            return ""
        try:
            text = str(self._evaluate(program, whole, place, f"messageExpression: {program.source}")).strip()
        except cel.EvaluationError:
            return ""
        return "" if "\n" in text or len(text.encode()) > _MOST_MESSAGE_BYTES else text


def _nearest_correlated(place: Field) -> Field:
    while place.old is None and place.parent is not None:
        place = place.parent
    return place
