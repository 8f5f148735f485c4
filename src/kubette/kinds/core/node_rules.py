"""What a valid Node is."""

from itertools import pairwise

import msgspec

from kubette.api.checks import always, each, fields, max_items, named, required, unique
from kubette.api.fields import Field
from kubette.api.ips import legacy_cidr, parse_cidr
from kubette.api.names import config_key, dns_label, dns_subdomain, label_value, name_format, qualified_name
from kubette.api.objects import Object, dig
from kubette.kinds.shared.compute import resource_amount
from kubette.kinds.shared.placement import taint_effect

_TAINT = fields(key=always(named(qualified_name)), value=named(label_value), effect=required(taint_effect))
_FEATURE = name_format(
    "[A-Z][a-zA-Z0-9]*(/[a-zA-Z][a-zA-Z0-9]*)?", 253, "a feature's name must be in upper camel case", "MyFeature"
)


class _Taint(msgspec.Struct):
    key: str = ""
    value: str = ""
    effect: str = ""


def _taints(taints: Field) -> None:
    seen = set()
    for taint in taints:
        _TAINT(taint)
        if (identity := (taint["key"].value, taint["effect"].value)) in seen:
            taint.report("FieldValueDuplicate", "taints must be unique by key and effect pair", taint.value)
        seen.add(identity)


def _all_taints(node: Field) -> None:
    """Upstream reports those of the spec under `metadata`, where they once were an annotation."""
    metadata, key = node["metadata"], "scheduler.alpha.kubernetes.io/taints"
    _taints(metadata["taints"].holding(node["spec"]["taints"].value))
    if annotation := metadata["annotations"][key]:
        try:
            taints = msgspec.json.decode(annotation.value, type=list[_Taint] | None)
        except (ValueError, RecursionError) as error:
            metadata["annotations"].holding(key).invalid(str(error))
        else:
            _taints(annotation.holding(msgspec.to_builtins(taints)))


def _avoided_pods(node: Field) -> None:
    annotations, key = node["metadata"]["annotations"], "scheduler.alpha.kubernetes.io/preferAvoidPods"
    if not annotations[key]:
        return
    try:
        entries = msgspec.json.decode(annotations[key].value, type=dict[str, list[Object] | None])
    except (ValueError, RecursionError) as error:
        annotations["AvoidPods"].holding(key).invalid(str(error))
        return
    for entry in annotations[key].holding(entries.get("preferAvoidPods")):
        owner = dig(entry.value, "podSignature", "podController")
        if owner is None:
            entry["PodSignature"].missing()
        elif dig(owner, "controller") is not True:
            entry.holding(None)["PodSignature"]["PodController"]["Controller"].invalid("must point to a controller")


def _amounts(resources: Field) -> None:
    for name in resources.value:
        resource_amount(name, resources[name])


def _swap_capacity(node: Field) -> None:
    capacity = dig(node.value, "status", "nodeInfo", "swap", "capacity")
    if capacity is not None and capacity <= 0:
        node["metadata"]["nodeSwapStatus"]["capacity"].holding(capacity).invalid("must be greater than zero")


def _one_per_family(cidrs: Field) -> None:
    parsed = [parse_cidr(text) for text in cidrs.value]
    if len(parsed) > 1 and not all(parsed):
        cidrs.report("InternalError", "invalid PodCIDRs. failed to check with dual stack")
    if len(parsed) > 1 and not (all(parsed) and sorted(cidr.version for cidr in parsed if cidr) == [4, 6]):
        cidrs.invalid("may specify no more than one CIDR for each IP family")


def _sorted_features(features: Field) -> None:
    for first, second in pairwise(features):
        if second.value < first.value:
            second.invalid("list must be sorted alphabetically")


_CONFIG_MAP = fields(
    namespace=required(named(dns_label)),
    name=required(named(dns_subdomain)),
    kubeletConfigKey=required(named(config_key)),
)


def _config_source(source: Field, *, reported: bool) -> None:
    """A kubelet reports which version of the ConfigMap it has read. A spec cannot choose one."""
    if not (config_map := source["configMap"]).is_set:
        source.invalid("exactly one reference subfield must be non-nil")
        return
    _CONFIG_MAP(config_map)
    for version in (config_map["uid"], config_map["resourceVersion"]):
        if reported and not version:
            version.missing("must be set in status")
        elif version and not reported:
            version.forbidden("must not be set in spec")


def _distinct(addresses: Field) -> None:
    seen = set()
    for address in addresses:
        if (identity := (address["type"].value, address["address"].value)) in seen:
            address.duplicate()
        seen.add(identity)


def _changes(node: Field) -> None:
    if not node.updating:
        return
    spec, config = node["spec"], node["status"]["config"]
    _distinct(node["status"]["addresses"])
    for name, title in (("podCIDRs", "podCIDR"), ("providerID", "providerID")):
        if spec[name].old and spec[name].changed:
            spec[name].forbidden(f'node updates may not change {title} except from "" to valid')
    if spec["externalID"].changed:
        spec["externalID"].forbidden("may not be updated")
    if spec["configSource"].is_set:
        _config_source(spec["configSource"], reported=False)
    for name in ("assigned", "active", "lastKnownGood"):
        if config[name].is_set:
            _config_source(config[name], reported=True)


VALID_STATUS = fields(
    _all_taints,
    _avoided_pods,
    _changes,
    spec=fields(
        podCIDRs=(each(legacy_cidr), _one_per_family),
        podPreemptionPolicy=fields(disableResizePreemption=(max_items(20), each(named(qualified_name)), unique())),
    ),
    status=fields(
        capacity=_amounts, allocatable=_amounts, declaredFeatures=(each(named(_FEATURE)), unique(), _sorted_features)
    ),
)
VALID_NODE = fields(VALID_STATUS, _swap_capacity)
