"""What a valid Node is."""

from kubette.api.checks import always, each, fields, named, one_of, required
from kubette.api.fields import Field
from kubette.api.names import label_value, qualified_name
from kubette.kinds.shared.ips import legacy_cidr

_TAINT = fields(
    key=always(named(qualified_name)),
    value=named(label_value),
    effect=required(one_of("NoSchedule", "PreferNoSchedule", "NoExecute")),
)


def _taints(node: Field) -> None:
    each(_TAINT)(node["metadata"]["taints"].holding(node["spec"]["taints"].value))


VALID_NODE = fields(_taints, spec=fields(podCIDRs=each(legacy_cidr)))
