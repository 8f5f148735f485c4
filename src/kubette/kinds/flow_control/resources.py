"""The two kinds."""

import math
import re

from kubette.api.checks import Rule, always, between, each, fields, must, named, non_negative, one_of, required, unique
from kubette.api.conditions import condition_of
from kubette.api.fields import Field
from kubette.api.ids import FLOW_SCHEMAS, PRIORITY_LEVEL_CONFIGURATIONS
from kubette.api.names import dns_label, dns_subdomain
from kubette.api.objects import Object, dig
from kubette.kinds.flow_control.defaults import LEVELS, MANDATORY, SCHEMAS
from kubette.registry.columns import AGE, NAME, column, field_column
from kubette.registry.resource import USER_METADATA, Part, Resource, Strategy, spec_of

_VERBS = ("create", "delete", "deletecollection", "get", "list", "patch", "proxy", "update", "watch")
_SUBJECTS = {
    "Group": ("group", fields(name=required())),
    "ServiceAccount": (
        "serviceAccount",
        fields(
            name=required(lambda name: None if name.value == "*" else named(dns_subdomain)(name)),
            namespace=required(named(dns_label)),
        ),
    ),
    "User": ("user", fields(name=required())),
}
_STATUS = Part(
    "status",
    (("spec",), *USER_METADATA),
    validate=fields(status=fields(conditions=(unique("type", even_empty=True), each(fields(type=required()))))),
)
_MOST_HASH_BITS = 60

_positive = must(lambda number: number > 0, "must be positive")


def _subject(subject: Field) -> None:
    kind = subject["kind"]
    if kind.value not in _SUBJECTS:
        kind.unsupported(_SUBJECTS)
        return
    for other_kind, (name, rule) in _SUBJECTS.items():
        if other_kind == kind.value:
            required(rule, detail=f"{name} is required when subject kind is '{kind.value}'")(subject[name])
        elif subject[name].is_set:
            subject[name].forbidden(f"{name} is forbidden when subject kind is not '{other_kind}'")


def _star_or(rule: Rule = lambda _: None) -> Rule:
    def check(items: Field) -> None:
        if "*" not in items.value:
            rule(items)
        elif len(items.value) > 1:
            items.invalid("if '*' is present, must not specify other values")

    return check


def _known_verbs(verbs: Field) -> None:
    if set(verbs.value) - set(_VERBS):
        verbs.unsupported(_VERBS)


def _has_scope(rule: Field) -> None:
    if not rule["namespaces"] and not rule["clusterScope"]:
        rule["namespaces"].missing("resource rules that are not cluster scoped must supply at least one namespace")


def _has_rules(rule: Field) -> None:
    if not rule["resourceRules"] and not rule["nonResourceRules"]:
        rule.missing("at least one of resourceRules and nonResourceRules has to be non-empty")


def _is_url_pattern(path: str) -> bool:
    return path.startswith("/") and not re.search(r" |//|\*.|[^/]\*", path)


def _only_exempt_comes_first(schema: Field) -> None:
    if (precedence := schema["spec"]["matchingPrecedence"]).value == 1 and schema["metadata"]["name"].value != "exempt":
        precedence.invalid("only the schema named 'exempt' may have matchingPrecedence 1")


def _fixed_if_mandatory(specs: dict[str, Object]) -> Rule:
    def check(obj: Field) -> None:
        name, spec = obj["metadata"]["name"].value, obj["spec"]
        # The exempt level's shares may be changed.
        if name in MANDATORY and (spec.value or {}) | {"exempt": None} != specs[name] | {"exempt": None}:
            spec.invalid(f"spec of '{name}' must equal the fixed value")

    return check


_RULE = fields(
    _has_rules,
    subjects=required(each(_subject)),
    resourceRules=each(
        fields(
            _has_scope,
            verbs=required(_star_or(_known_verbs)),
            apiGroups=required(_star_or()),
            resources=required(_star_or()),
            namespaces=_star_or(each(named(dns_label))),
        )
    ),
    nonResourceRules=each(
        fields(
            verbs=required(_star_or(_known_verbs)),
            nonResourceURLs=required(_star_or(each(must(_is_url_pattern, "must be a path, which may end in /*")))),
        )
    ),
)
_FLOW = fields(
    matchingPrecedence=between(1, 10_000),
    distinguisherMethod=fields(type=one_of("ByNamespace", "ByUser")),
    priorityLevelConfiguration=fields(name=required(named(dns_subdomain), detail="must reference a priority level")),
    rules=each(_RULE),
)


def _default_schema(schema: Object) -> None:
    schema["spec"]["matchingPrecedence"] = schema["spec"].get("matchingPrecedence") or 1000


FLOW_SCHEMA = Resource(
    FLOW_SCHEMAS,
    "FlowSchema",
    Strategy(
        default=_default_schema,
        generation=spec_of,
        validate=fields(_only_exempt_comes_first, _fixed_if_mandatory(SCHEMAS), spec=_FLOW),
    ),
    namespaced=False,
    subresources=(_STATUS,),
    columns=(
        NAME,
        field_column("PriorityLevel", "spec.priorityLevelConfiguration.name"),
        field_column("MatchingPrecedence", "spec.matchingPrecedence"),
        field_column("DistinguisherMethod", "spec.distinguisherMethod.type", "<none>"),
        AGE,
        column("MissingPL", lambda schema: dig(condition_of(schema, "Dangling"), "status", default="?")),
    ),
)


def _default_level(level: Object) -> None:
    for name, shares in (("limited", 30), ("exempt", 0)):
        if name in level["spec"]:
            section = level["spec"][name]
            section.setdefault("lendablePercent", 0)
            if section.get("nominalConcurrencyShares") is None:
                section["nominalConcurrencyShares"] = shares
    if (queuing := dig(level, "spec", "limited", "limitResponse", "queuing")) is not None:
        for name, usual in (("handSize", 8), ("queues", 64), ("queueLengthLimit", 50)):
            queuing[name] = queuing.get(name) or usual


def _hand_fits_deck(queuing: Field) -> None:
    hand, queues = queuing["handSize"], queuing["queues"].value
    if hand.value > queues:
        hand.invalid(f"should not be greater than queues ({queues})")
    elif hand.value > 0 and math.ceil(math.log2(queues) * hand.value) > _MOST_HASH_BITS:
        hand.invalid(
            f"required entropy bits of deckSize {queues} and handSize {hand.value} should not be greater than 60"
        )


def _queues_if_asked(response: Field) -> None:
    kind, queuing = response["type"].value, response["queuing"]
    if kind == "Reject" and queuing.is_set:
        queuing.forbidden("must be nil if limited.limitResponse.type is not Limited")
    elif kind == "Queue":
        required(_QUEUING, detail="must not be empty if limited.limitResponse.type is Limited")(queuing)


def _level(level: Field) -> None:
    spec = level["spec"]
    if (level["metadata"]["name"].value == "exempt") != (spec["type"].value == "Exempt"):
        spec["type"].invalid("type must be 'Exempt' if and only if name is 'exempt'")
    match spec["type"].value:
        case "Exempt":
            if spec["limited"].is_set:
                spec["limited"].forbidden("must be nil if the type is not Limited")
            _SHARES(spec["exempt"])
        case "Limited":
            if spec["exempt"].is_set:
                spec["exempt"].forbidden("must be nil if the type is Limited")
            required(_SHARES, _LIMITED, detail="must not be empty when type is Limited")(spec["limited"])
        case _:
            spec["type"].unsupported(("Exempt", "Limited"))


_QUEUING = fields(_hand_fits_deck, queueLengthLimit=_positive, queues=between(1, 10**7), handSize=_positive)
_SHARES = fields(nominalConcurrencyShares=non_negative, lendablePercent=between(0, 100))
_LIMITED = fields(
    borrowingLimitPercent=non_negative, limitResponse=fields(_queues_if_asked, type=always(one_of("Queue", "Reject")))
)

PRIORITY_LEVEL = Resource(
    PRIORITY_LEVEL_CONFIGURATIONS,
    "PriorityLevelConfiguration",
    Strategy(default=_default_level, generation=spec_of, validate=fields(_level, _fixed_if_mandatory(LEVELS))),
    namespaced=False,
    subresources=(_STATUS,),
    columns=(
        NAME,
        field_column("Type", "spec.type"),
        field_column("NominalConcurrencyShares", "spec.limited.nominalConcurrencyShares", "<none>"),
        *(
            field_column(name[0].upper() + name[1:], f"spec.limited.limitResponse.queuing.{name}", "<none>")
            for name in ("queues", "handSize", "queueLengthLimit")
        ),
        AGE,
    ),
)
