"""The rules for x-kubernetes-validations: each must compile, and all must be cheap enough on the largest object."""

from kubette import cel
from kubette.api.checks import one_of
from kubette.api.fields import Field, FieldError, Findings
from kubette.api.objects import Object
from kubette.kinds.custom.definitions.structural import inexpressible
from kubette.kinds.custom.instances.rules import REASONS, CompiledRule, compile_rules
from kubette.kinds.custom.keywords import RULES, follow

_SCHEMA_COST_LIMIT = 100_000_000
_COSTLIEST_NAMED = 4
_REASON = one_of(*REASONS)


def _breaks_lines(text: str) -> bool:
    return "\n" in text or "\r" in text


def check_rule_fields(node: Field) -> None:
    for rule in node[RULES]:
        source, message = rule["rule"].value.strip(), (rule["message"].value or "").strip()
        if not source:
            rule["rule"].missing("rule is not specified")
        elif rule["message"] and not message:
            rule["message"].invalid("must be non-empty if specified")
        elif _breaks_lines(message):
            rule["message"].invalid("must not contain line breaks")
        elif _breaks_lines(source) and not message:
            rule["message"].missing("message must be specified if rule contains line breaks")
        if (expression := rule["messageExpression"]) and not expression.value.strip():
            expression.missing("messageExpression must be non-empty if specified")
        if rule["reason"].is_set:
            _REASON(rule["reason"])
        if path := rule["fieldPath"]:
            try:
                follow(node.value, path.value)
            except ValueError:
                if not inexpressible(node.value):
                    path.invalid("must be a valid path")


class RuleCompiler:
    """Holds its errors back until `finish`, since those of the schema itself decide where rules are compiled."""

    def __init__(self, root: Field) -> None:
        self.root = root
        self._findings = Findings()
        self._costs: list[tuple[int, str]] = []

    def compile(self, node: Field, above: tuple[Object, ...], uncorrelatable: str) -> None:
        rules = node[RULES]
        rules.findings = self._findings
        self_type = cel.type_of_schema(node.value, is_root=node is self.root)
        if not self_type or any(schema.get("type") not in ("object", "array") for schema in above):
            rules.report("InternalError", "internal error: the schema gives these rules no type to work on")
            return
        for place, rule in zip(rules, compile_rules(node.value, self_type), strict=True):
            self._check(place, rule, cel.cardinality(above, self_type))
            if not rule.is_transition and place["optionalOldSelf"].is_set:
                place["optionalOldSelf"].invalid("may not be set if oldSelf is not used in rule")
            if rule.is_transition and uncorrelatable:
                detail = f"oldSelf cannot be used on the uncorrelatable portion of the schema within {uncorrelatable}"
                place["rule"].invalid(detail)

    def _check(self, place: Field, rule: CompiledRule, runs: int) -> None:
        for name, compiled, times in (("rule", rule.check, runs), ("messageExpression", rule.message, 1)):
            if compiled.error:
                place[name].invalid(compiled.error)
            elif compiled.program:
                cost = compiled.program.estimated_cost * times
                self._costs.append((cost, place[name].path))
                if cost > cel.ESTIMATED_COST_LIMIT:
                    place[name].forbidden(_over_budget(f"estimated {name} cost", cost / cel.ESTIMATED_COST_LIMIT))

    def finish(self) -> None:
        errors = self.root.findings.errors
        errors += self._findings.errors
        if (total := sum(cost for cost, _ in self._costs)) <= _SCHEMA_COST_LIMIT:
            return
        for cost, path in sorted(self._costs, key=lambda each: -each[0])[:_COSTLIEST_NAMED]:
            if cost >= _SCHEMA_COST_LIMIT / 100:
                detail = "contributed to estimated rule cost total exceeding cost limit for entire OpenAPIv3 schema"
                errors.append(FieldError("FieldValueForbidden", path, detail))
        subject = f"{RULES} estimated rule cost total for entire OpenAPIv3 schema"
        self.root.forbidden(_over_budget(subject, total / _SCHEMA_COST_LIMIT))


def _over_budget(subject: str, factor: float) -> str:
    shown = "more than 100" if factor > 100 else f"{factor:.1f}" if factor >= 1.5 else f"{factor:f}"
    advice = "try simplifying the rule, or adding maxItems, maxProperties, and maxLength"
    return f"{subject} exceeds budget by factor of {shown}x ({advice})"
