"""Lease."""

from kubette.api.checks import fields, must, non_negative
from kubette.api.ids import LEASES
from kubette.registry.columns import AGE, NAME, field_column
from kubette.registry.resource import Resource, Strategy

_SPEC = fields(
    leaseDurationSeconds=must(lambda seconds: seconds > 0, "must be greater than 0"),
    leaseTransitions=non_negative,
)

LEASE = Resource(
    LEASES,
    "Lease",
    Strategy(validate=fields(spec=_SPEC), create_on_update=True, unconditional_update=False),
    columns=(NAME, field_column("Holder", "spec.holderIdentity"), AGE),
)
