"""RuntimeClass."""

from kubette.api.checks import always, fields, immutable, label_set, named
from kubette.api.fields import Field
from kubette.api.ids import RUNTIME_CLASSES
from kubette.api.names import dns_label
from kubette.kinds.shared.compute import container_resource_name, resource_amount
from kubette.kinds.shared.placement import tolerations
from kubette.registry.columns import AGE, NAME, field_column
from kubette.registry.resource import Resource, Strategy


def _overhead(overhead: Field) -> None:
    """It is checked as if it were a container's limits."""
    for name, amount in overhead["limits"].holding(overhead["podFixed"].value).entries():
        container_resource_name(amount.holding(name))
        resource_amount(name, amount)


def _tolerations(items: Field) -> None:
    # Upstream names the field twice in these paths.
    tolerations(Field(items.value, None, items.findings, items, "tolerations"))


def _distinct(items: Field) -> None:
    seen = set()
    for toleration in items:
        if (identity := tuple(toleration[name].value for name in ("key", "operator", "value", "effect"))) in seen:
            toleration.duplicate()
        seen.add(identity)


_NEW = fields(
    handler=always(named(dns_label)),
    overhead=_overhead,
    scheduling=fields(nodeSelector=label_set, tolerations=(_tolerations, _distinct)),
)


def _valid(runtime_class: Field) -> None:
    if runtime_class.updating:
        immutable(runtime_class["handler"])
    else:
        _NEW(runtime_class)


RESOURCE = Resource(
    RUNTIME_CLASSES,
    "RuntimeClass",
    Strategy(validate=_valid, create_on_update=True, unconditional_update=False),
    namespaced=False,
    columns=(NAME, field_column("Handler", "handler"), AGE),
)
