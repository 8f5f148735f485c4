"""What the expressions of a policy say about a request. Import it on first use."""

from contextlib import suppress
from typing import NamedTuple

from kubette import cel
from kubette.admission.dynamic.evaluation import Failed, Scope, compile_conditions
from kubette.api.objects import Object
from kubette.cel.admission import Compiler

_LONGEST_MESSAGE = 5 * 1024
_LONGEST_ANNOTATION = 10 * 1024


class Violation(NamedTuple):
    position: int
    message: str
    reason: str = "Invalid"


class Verdict(NamedTuple):
    violations: list[Violation]
    annotations: dict[str, str]
    annotation_errors: list[str]
    """These deny the request whatever the binding's actions are."""


class Rules:
    def __init__(self, spec: Object) -> None:
        compiler = Compiler(cel.DYN if "paramKind" in spec else None)
        self._fails_open = spec["failurePolicy"] == "Ignore"
        self._conditions = compile_conditions(spec)
        self._variables = {
            each["name"]: compiler.variable(each["name"], each["expression"].strip())
            for each in spec.get("variables", ())
        }
        self._validations = [
            (
                each,
                compiler.condition(each["expression"].strip()),
                compiler.message(each["messageExpression"].strip()) if "messageExpression" in each else None,
            )
            for each in spec.get("validations", ())
        ]
        self._annotations = {
            each["key"]: compiler.annotation(each["valueExpression"].strip())
            for each in spec.get("auditAnnotations", ())
        }

    def judge(self, namespace: Object | None, scope: Scope) -> Verdict:
        verdict = Verdict([], {}, [])
        try:
            if scope.meets(self._conditions):
                scope.bindings["namespaceObject"] = namespace
                scope.declare(self._variables)
                self._validate(scope, verdict)
                self._annotate(scope, verdict)
        except Failed as failure:
            return Verdict([] if self._fails_open else [Violation(0, str(failure))], {}, [])
        return verdict

    def _validate(self, scope: Scope, verdict: Verdict) -> None:
        for position, (validation, rule, explanation) in enumerate(self._validations):
            try:
                if scope.value(rule) is not True:
                    message = _explain(scope, explanation) or validation.get("message", "").strip()
                    reason = validation.get("reason", "Invalid")
                    verdict.violations.append(
                        Violation(position, message or f"failed expression: {rule.source}", reason)
                    )
            except Failed as failure:
                if scope.is_spent:
                    raise
                if not self._fails_open:
                    verdict.violations.append(Violation(position, str(failure)))

    def _annotate(self, scope: Scope, verdict: Verdict) -> None:
        for key, program in self._annotations.items():
            try:
                if isinstance(value := scope.value(program), str) and value.strip():
                    verdict.annotations[key] = value.strip()[:_LONGEST_ANNOTATION]
            except Failed as failure:
                if not self._fails_open:
                    verdict.annotation_errors.append(str(failure))


def _explain(scope: Scope, explanation: cel.Program | None) -> str:
    """Empty unless the messageExpression gives one line of a fair length."""
    with suppress(Failed):
        if explanation and isinstance(value := scope.value(explanation), str):
            message = value.strip()
            return message if len(message) <= _LONGEST_MESSAGE and "\n" not in message else ""
    return ""
