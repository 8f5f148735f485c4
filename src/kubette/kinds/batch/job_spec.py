"""The rules of a Job's spec that hold in a CronJob's template too."""

import re

from kubette.api.checks import always, each, fields, max_items, max_length, named, non_negative, one_of, required
from kubette.api.fields import Field
from kubette.api.names import dns_subdomain, qualified_name
from kubette.api.objects import Object, dig
from kubette.kinds.pod.template import default_template, valid_template
from kubette.rules.jobs import Indexes

_MANY = 100_000
_FEW = 10_000
_MOST_RULES = 20


def default_job_template(spec: Object) -> None:
    default_template(spec["template"])
    for rule in dig(spec, "podFailurePolicy", "rules", default=()):
        for pattern in rule.get("onPodConditions", ()):
            pattern["status"] = pattern["status"] or "True"


def _domain_prefixed_path(manager: Field) -> None:
    domain, _, path = manager.value.partition("/")
    if not manager:
        manager.missing()
    elif not (domain and path):
        manager.invalid('must be a domain-prefixed path (such as "acme.io/foo")')
    else:
        named(dns_subdomain)(manager.holding(domain))
        if not re.fullmatch(r"[A-Za-z0-9/\-._~%!$&'()*+,;=:]+", path):
            manager.invalid("must have only the characters of a URL's path after its domain")


def _at_most(amount: Field, most: int, where: str) -> None:
    if (amount.value or 0) > most:
        amount.invalid(f"must be less than or equal to {most} {where}")


def _indexes(spec: Field) -> None:
    completions, per_index, most_failed = spec["completions"], spec["backoffLimitPerIndex"], spec["maxFailedIndexes"]
    if most_failed.is_set and not per_index.is_set:
        per_index.missing("when maxFailedIndexes is specified")
    if spec["completionMode"].value in (None, "NonIndexed"):
        for setting in (per_index, most_failed):
            if setting.is_set:
                setting.invalid("requires indexed completion mode")
    if spec["completionMode"].value != "Indexed":
        return
    if not completions.is_set:
        completions.missing("when completion mode is Indexed")
    elif most_failed.is_set and most_failed.value > completions.value:
        most_failed.invalid("must be less than or equal to completions")
    for amount in (spec["parallelism"], most_failed):
        _at_most(amount, _MANY, "when completion mode is Indexed")
    if (completions.value or 0) > _MANY and per_index.is_set:
        where = f"when completions are above {_MANY} and used with backoff limit per index"
        if not most_failed.is_set:
            most_failed.missing(f"must be specified {where}")
        for amount in (spec["parallelism"], most_failed):
            _at_most(amount, _FEW, where)


def _exit_codes(codes: Field, containers: set[str]) -> None:
    values = codes["values"]
    required(one_of("In", "NotIn"))(codes["operator"])
    if codes["containerName"].is_set and codes["containerName"].value not in containers:
        codes["containerName"].invalid("must be one of the container or initContainer names in the pod template")
    if not values:
        values.invalid("at least one value is required")
        return
    max_items(255)(values)
    seen = set()
    for code in values:
        if code.value == 0 and codes["operator"].value == "In":
            code.invalid("must not be 0 for the In operator")
        if code.value in seen:
            code.duplicate()
        seen.add(code.value)
    if values.value != sorted(values.value):
        values.invalid("must be ordered")


_PATTERN = fields(type=always(named(qualified_name)), status=required(one_of("False", "True", "Unknown")))
_FAILURE_RULE = fields(
    action=required(one_of("Count", "FailIndex", "FailJob", "Ignore")),
    onPodConditions=(max_items(_MOST_RULES), each(_PATTERN)),
)


def _failure_policy(spec: Field) -> None:
    pod, policy = spec["template"]["spec"], spec["podFailurePolicy"]
    containers = {each["name"].value for kind in ("containers", "initContainers") for each in pod[kind]}
    fields(rules=max_items(_MOST_RULES))(policy)
    for rule in policy["rules"]:
        _FAILURE_RULE(rule)
        if rule["action"].value == "FailIndex" and not spec["backoffLimitPerIndex"].is_set:
            rule["action"].invalid("requires the backoffLimitPerIndex to be set")
        if rule["onExitCodes"].is_set:
            _exit_codes(rule["onExitCodes"], containers)
            if rule["onPodConditions"]:
                rule.invalid("specifying both OnExitCodes and OnPodConditions is not supported")
        elif not rule["onPodConditions"]:
            rule.invalid("specifying one of OnExitCodes and OnPodConditions is required")


def _success_rule(rule: Field, completions: int) -> None:
    indexes, count, listed = rule["succeededIndexes"], rule["succeededCount"], 0
    if not (indexes.is_set or count.is_set):
        rule.missing("at least one of succeededCount or succeededIndexes must be specified")
    if indexes.is_set:
        max_length(64 * 1024)(indexes)
        try:
            listed = len(Indexes.parse(indexes.value, completions))
        except ValueError as error:
            indexes.invalid(f"error parsing succeededIndexes: {error}")
    if count.is_set:
        non_negative(count)
        if count.value > completions:
            count.invalid(f"must be less than or equal to {completions} (the number of specified completions)")
        if indexes.is_set and count.value > listed:
            count.invalid(f"must be less than or equal to {listed} (the number of indexes in succeededIndexes)")


def _success_policy(spec: Field) -> None:
    policy = spec["successPolicy"]
    if not policy.is_set:
        return
    if spec["completionMode"].value != "Indexed":
        policy.invalid("requires indexed completion mode")
        return
    required(max_items(_MOST_RULES), detail="at least one rule is needed")(policy["rules"])
    for rule in policy["rules"]:
        _success_rule(rule, spec["completions"].value or 0)


def _restarts_and_replacements(spec: Field) -> None:
    restart, has_policy = spec["template"]["spec"]["restartPolicy"], spec["podFailurePolicy"].is_set
    # This is the default, so most likely it was left out.
    if restart.value == "Always":
        restart.missing('valid values: "OnFailure", "Never"')
    elif restart.value not in ("OnFailure", "Never"):
        restart.unsupported(("OnFailure", "Never"))
    elif has_policy and restart.value != "Never":
        restart.invalid('only "Never" is supported when podFailurePolicy is specified')
    fields(podReplacementPolicy=one_of("Failed") if has_policy else one_of("Failed", "TerminatingOrFailed"))(spec)


valid_job_spec = fields(
    _indexes,
    _failure_policy,
    _success_policy,
    _restarts_and_replacements,
    parallelism=non_negative,
    completions=non_negative,
    activeDeadlineSeconds=non_negative,
    backoffLimit=non_negative,
    ttlSecondsAfterFinished=non_negative,
    backoffLimitPerIndex=non_negative,
    maxFailedIndexes=non_negative,
    managedBy=(_domain_prefixed_path, max_length(63)),
    completionMode=one_of("NonIndexed", "Indexed"),
    template=valid_template,
)
