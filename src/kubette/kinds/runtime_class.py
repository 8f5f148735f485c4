"""RuntimeClass."""

from collections.abc import Iterator

from kubette.api.checks import always, fields, immutable, label_set, named
from kubette.api.fields import Field
from kubette.api.ids import RUNTIME_CLASSES
from kubette.api.names import dns_label
from kubette.api.objects import dig
from kubette.kinds.shared.node_labels import DEPRECATED_NODE_LABELS
from kubette.kinds.shared.placement import tolerations
from kubette.kinds.shared.requirements import overhead
from kubette.registry.columns import AGE, NAME, field_column
from kubette.registry.resource import Resource, Strategy, Write


def _tolerations(items: Field) -> None:
    # Upstream names the field twice in these paths.
    tolerations(Field(items.value, None, items.findings, items, "tolerations"))


def _distinct(items: Field) -> None:
    seen = set()
    for toleration in items:
        if (identity := tuple(toleration[name].value for name in ("key", "operator", "value", "effect"))) in seen:
            toleration.duplicate()
        seen.add(identity)


_VALID = fields(
    handler=(always(named(dns_label)), immutable),
    overhead=lambda given: overhead(given.holding(given["podFixed"].value)),
    scheduling=fields(nodeSelector=label_set, tolerations=(_tolerations, _distinct)),
)


def _warn(write: Write) -> Iterator[str]:
    for key in dig(write.obj, "scheduling", "nodeSelector", default=()):
        if advice := DEPRECATED_NODE_LABELS.get(key):
            yield f"scheduling.nodeSelector: {advice}"


RESOURCE = Resource(
    RUNTIME_CLASSES,
    "RuntimeClass",
    Strategy(validate=_VALID, warn=_warn, create_on_update=True, unconditional_update=False, any_finalizer=True),
    namespaced=False,
    columns=(NAME, field_column("Handler", "handler"), AGE),
)
