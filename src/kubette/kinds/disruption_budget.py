"""PodDisruptionBudget."""

from kubette.api.checks import fields, label_selector, one_of
from kubette.api.fields import Field
from kubette.api.ids import POD_DISRUPTION_BUDGETS
from kubette.api.names import path_segment
from kubette.kinds.apps.workload import counts, share_of_all
from kubette.kinds.shared.conditions import standard_conditions
from kubette.registry.columns import AGE, NAME, Column, column, field_column
from kubette.registry.resource import Part, Resource, Strategy, spec_of


def _one_bound(spec: Field) -> None:
    if spec["minAvailable"].is_set and spec["maxUnavailable"].is_set:
        spec.invalid("minAvailable and maxUnavailable cannot be both set")


def _bound_column(title: str, name: str) -> Column:
    return column(title, lambda budget: str(budget["spec"].get(name, "N/A")))


_SPEC = fields(
    _one_bound,
    minAvailable=share_of_all,
    maxUnavailable=share_of_all,
    selector=label_selector,
    unhealthyPodEvictionPolicy=one_of("AlwaysAllow", "IfHealthyBudget"),
)
_STATUS = fields(
    counts("disruptionsAllowed", "currentHealthy", "desiredHealthy", "expectedPods"), conditions=standard_conditions
)

RESOURCE = Resource(
    POD_DISRUPTION_BUDGETS,
    "PodDisruptionBudget",
    Strategy(
        generation=spec_of,
        validate=fields(spec=_SPEC),
        name_format=path_segment,
        any_finalizer=True,
        unconditional_update=False,
    ),
    short_names=("pdb",),
    subresources=(Part("status", validate=fields(status=_STATUS)),),
    columns=(
        NAME,
        _bound_column("Min Available", "minAvailable"),
        _bound_column("Max Unavailable", "maxUnavailable"),
        field_column("Allowed Disruptions", "status.disruptionsAllowed", 0, "integer"),
        AGE,
    ),
)
