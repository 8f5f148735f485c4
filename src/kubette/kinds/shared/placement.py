"""Node selectors and tolerations: what says where something may go."""

from kubette.api.checks import Rule, always, each, fields, named, one_of, operator_fits_values, required
from kubette.api.fields import Field
from kubette.api.names import dns_subdomain, label_value, qualified_name

taint_effect = one_of("NoSchedule", "PreferNoSchedule", "NoExecute")


def _node_operator_fits_values(expression: Field) -> None:
    if expression["operator"].value not in ("Gt", "Lt"):
        operator_fits_values(expression)
    elif len((values := expression["values"]).value or ()) != 1:
        values.missing("must be specified single value when `operator` is 'Lt' or 'Gt'")


def _names_one_node(expression: Field) -> None:
    if expression["operator"].value not in ("In", "NotIn"):
        expression["operator"].invalid("not a valid selector operator")
    elif len(expression["values"].value or ()) != 1:
        expression["values"].missing(
            "must be only one value when `operator` is 'In' or 'NotIn' for node field selector"
        )
    if expression["key"].value == "metadata.name":
        each(named(dns_subdomain))(expression["values"])
    else:
        expression["key"].invalid("not a valid field selector key")


def _term(**more: Rule) -> Rule:
    expression = fields(_node_operator_fits_values, key=always(named(qualified_name)), **more)
    return fields(matchExpressions=each(expression), matchFields=each(_names_one_node))


preferred_node_term = _term()
"""A mere preference may list values that no label can have."""
node_selector_term = _term(values=each(named(label_value)))
node_selector = fields(
    nodeSelectorTerms=required(each(node_selector_term), detail="must have at least one node selector term")
)


def _toleration_agrees(toleration: Field) -> None:
    operator, value = toleration["operator"], toleration["value"].value or ""
    if not toleration["key"] and operator.value != "Exists":
        operator.invalid('operator must be Exists when `key` is empty, which means "match all values and all keys"')
    if toleration["tolerationSeconds"].is_set and toleration["effect"].value != "NoExecute":
        toleration["effect"].invalid("effect must be 'NoExecute' when `tolerationSeconds` is set")
    if operator.value in (None, "Equal"):
        named(label_value)(operator.holding(value))
    elif operator.value != "Exists":
        operator.unsupported(("Equal", "Exists"))
    elif value:
        operator.holding(value).invalid("value must be empty when `operator` is 'Exists'")


tolerations = each(fields(_toleration_agrees, key=named(qualified_name), effect=taint_effect))
