"""Lease."""

from kubette.api.checks import fields, must, named, non_negative, one_of
from kubette.api.fields import Field
from kubette.api.ids import LEASES
from kubette.api.names import qualified_name
from kubette.registry.columns import AGE, NAME, field_column
from kubette.registry.resource import Resource, Strategy


def _strategy(strategy: Field) -> None:
    (named(qualified_name) if "/" in strategy.value else one_of("OldestEmulationVersion"))(strategy)


def _preference_has_strategy(spec: Field) -> None:
    if spec["preferredHolder"] and not spec["strategy"]:
        spec["preferredHolder"].forbidden("may only be specified if `strategy` is defined")


_SPEC = fields(
    _preference_has_strategy,
    strategy=_strategy,
    leaseDurationSeconds=must(lambda seconds: seconds > 0, "must be greater than 0"),
    leaseTransitions=non_negative,
)

LEASE = Resource(
    LEASES,
    "Lease",
    Strategy(validate=fields(spec=_SPEC), create_on_update=True, unconditional_update=False, any_finalizer=True),
    columns=(NAME, field_column("Holder", "spec.holderIdentity"), AGE),
)
