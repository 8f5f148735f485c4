"""Affinity, topology spread and scheduling gates."""

from collections import Counter

from kubette.api.checks import always, each, fields, label_selector, must, named, one_of, required, unique
from kubette.api.fields import Field, quote
from kubette.api.names import dns_label, qualified_name
from kubette.kinds.pod.validation.walk import keyed
from kubette.kinds.shared.placement import node_selector, preferred_node_term

_weight = must(lambda weight: 1 <= weight <= 100, "must be in the range 1-100")
_positive = must(lambda number: number > 0, "must be greater than zero")
_inclusion_policy = one_of("Honor", "Ignore")


def _label_keys(term: Field) -> None:
    selector = term["labelSelector"].value
    for keys in filter(None, (term["matchLabelKeys"], term["mismatchLabelKeys"])):
        if selector is None:
            keys.forbidden("must not be specified when labelSelector is not set")
        else:
            each(named(qualified_name))(keys)
    # A pod's own value has been merged into the selector by now, which accounts for one expression.
    expressions = Counter(expression["key"] for expression in (selector or {}).get("matchExpressions", ()))
    labels, mismatched = (selector or {}).get("matchLabels", ()), set(term["mismatchLabelKeys"].value or ())
    for name, index in {name: index for index, name in enumerate(term["matchLabelKeys"].value or ())}.items():
        if expressions[name] + (name in labels) > 1:
            keyed(term, index, name).invalid("exists in both matchLabelKeys and labelSelector")
    for key in term["matchLabelKeys"]:
        if key.value in mismatched:
            key.invalid("exists in both matchLabelKeys and mismatchLabelKeys")


def _namespaces(term: Field) -> None:
    for name in term["namespaces"].value or ():
        named(dns_label)(term["namespace"].holding(name))


_POD_TERM = fields(
    _namespaces,
    _label_keys,
    labelSelector=label_selector,
    namespaceSelector=label_selector,
    topologyKey=(required(detail="can not be empty"), named(qualified_name)),
)
_POD_AFFINITY = fields(
    requiredDuringSchedulingIgnoredDuringExecution=each(_POD_TERM),
    preferredDuringSchedulingIgnoredDuringExecution=each(fields(weight=_weight, podAffinityTerm=_POD_TERM)),
)

affinity = fields(
    nodeAffinity=fields(
        requiredDuringSchedulingIgnoredDuringExecution=node_selector,
        preferredDuringSchedulingIgnoredDuringExecution=each(fields(weight=_weight, preference=preferred_node_term)),
    ),
    podAffinity=_POD_AFFINITY,
    podAntiAffinity=_POD_AFFINITY,
)


def _min_domains(constraint: Field) -> None:
    action = constraint["whenUnsatisfiable"].value
    if constraint["minDomains"].is_set and action != "DoNotSchedule":
        constraint["minDomains"].invalid(
            f"can only use minDomains if whenUnsatisfiable=DoNotSchedule, not {quote(action)}"
        )


_CONSTRAINT = fields(
    _min_domains,
    _label_keys,
    maxSkew=_positive,
    topologyKey=required(detail="can not be empty"),
    whenUnsatisfiable=always(one_of("DoNotSchedule", "ScheduleAnyway")),
    minDomains=_positive,
    nodeAffinityPolicy=_inclusion_policy,
    nodeTaintsPolicy=_inclusion_policy,
    labelSelector=label_selector,
)


def spread_constraints(constraints: Field) -> None:
    latest: dict[str, Field] = {}
    for constraint in constraints:
        _CONSTRAINT(constraint)
        pair = f"{{{constraint['topologyKey'].value}, {constraint['whenUnsatisfiable'].value}}}"
        if pair in latest:
            latest[pair]["{topologyKey, whenUnsatisfiable}"].holding(pair).duplicate()
        latest[pair] = constraint


def scheduling_gates(gates: Field) -> None:
    names = gates.holding([gate["name"] for gate in gates.value])
    each(named(qualified_name))(names)
    unique()(names)
