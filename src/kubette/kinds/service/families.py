"""Which IP families a Service gets, and what `clusterIPs`, `ipFamilies` and `ipFamilyPolicy` must agree on."""

from collections.abc import Sequence

from kubette.api.checks import each, fields, one_of, unique
from kubette.api.fields import Field
from kubette.api.ips import family_of, legacy_ip, parse_ip
from kubette.kinds.service.shape import is_headless, needs_cluster_ip

_FAMILIES = ("IPv4", "IPv6")
_SPELLING = fields(
    ipFamilies=(each(one_of(*_FAMILIES)), unique()),
    ipFamilyPolicy=one_of("PreferDualStack", "RequireDualStack", "SingleStack"),
)
_LISTS = {"clusterIPs": "cluster IP", "ipFamilies": "IP family"}


def addresses_agree(spec: Field) -> None:
    if not needs_cluster_ip(spec.value):
        return
    single, ips = spec["clusterIP"], spec["clusterIPs"]
    if single and not ips:
        ips.missing()
    elif ips and not single:
        ips.invalid("must be empty when `clusterIP` is not specified")
    elif ips and ips.value[0] != single.value:
        ips.invalid("first value must match `clusterIP`")
    _SPELLING(spec)
    if ips and not is_headless(spec.value):
        _cluster_ips(ips, spec["ipFamilies"].value or ())


def _cluster_ips(ips: Field, families: Sequence[str]) -> None:
    for position, ip in enumerate(ips):
        if position == 0 and ip.value == "None":
            ips.invalid("'None' must be the first and only value")
        elif ip.value not in (ips.old or ()):
            legacy_ip(ip)
    if len(ips.value) > len(_FAMILIES):
        ips.invalid("may only hold up to 2 values")
    found = [family_of(address) for text in ips.value if (address := parse_ip(text))]
    if len(found) < len(ips.value):
        return
    if len(found) > 1 and len(set(found)) == 1:
        ips.invalid("may specify no more than one IP for each IP family")
    for position, (ip, family, wanted) in enumerate(zip(ips, found, families, strict=False)):
        if wanted in _FAMILIES and family != wanted:
            ip.invalid(f"expected an {wanted} address as indicated by `ipFamilies[{position}]`")


def choose_families(spec: Field, configured: Sequence[str]) -> None:
    """Fill in the policy and the families, in steps, of which the first with an error is the last."""
    if not needs_cluster_ip(spec.value):
        return
    policy = spec["ipFamilyPolicy"]
    if policy.value == policy.old == "PreferDualStack" and not any(spec[name].changed for name in _LISTS):
        # A cluster that gained or lost a family does not change a Service that nobody asked to change.
        return
    manual = spec["clusterIP"].value == "None" and not spec["selector"]
    spec.value.setdefault("ipFamilyPolicy", policy.old or ("RequireDualStack" if manual else "SingleStack"))
    addresses_agree(spec)
    if not spec.findings.errors:
        _follow_policy(spec)
        _infer_from_addresses(spec, configured)
    if not spec.findings.errors and not manual:
        _cluster_offers(spec, configured)
    if not spec.findings.errors:
        families = spec.value.setdefault("ipFamilies", [configured[0]])
        if spec["ipFamilyPolicy"].value != "SingleStack":
            families += [family for family in (_FAMILIES if manual else configured) if family not in families]


def _follow_policy(spec: Field) -> None:
    policy = spec["ipFamilyPolicy"]
    for name, what in _LISTS.items():
        items = spec[name]
        if policy.value != "SingleStack":
            if items and len(items.value) < len(items.old or ()):
                policy.invalid(f"must be 'SingleStack' to release the secondary {what}")
        elif items and items.value == items.old:
            spec.value[name] = items.value[:1]
        elif items and len(items.value) == 2:
            policy.invalid(f"must be 'RequireDualStack' or 'PreferDualStack' with more than one {what}")


def _infer_from_addresses(spec: Field, configured: Sequence[str]) -> None:
    given = spec["ipFamilies"].value or []
    for ip in list(spec["clusterIPs"])[len(given) :]:
        if address := parse_ip(ip.value):
            given = spec.value["ipFamilies"] = [*given, family_of(address)]
            if given[-1] not in configured:
                ip.invalid(f"{given[-1]} is not configured on this cluster")


def _cluster_offers(spec: Field, configured: Sequence[str]) -> None:
    if spec["ipFamilyPolicy"].value == "RequireDualStack" and len(configured) < len(_FAMILIES):
        spec["ipFamilyPolicy"].invalid("this cluster is not configured for dual-stack services")
    for family in spec["ipFamilies"]:
        if family.value not in configured:
            family.invalid("not configured on this cluster")


def primary_stays(spec: Field) -> None:
    """An update may add or drop the second address and family, and nothing else."""
    if not (spec.updating and needs_cluster_ip(spec.value) and needs_cluster_ip(spec.old)):
        return
    both_headless = is_headless(spec.old) and is_headless(spec.value)
    if not both_headless:
        _only_secondary_changes(spec["clusterIPs"], spec["ipFamilyPolicy"])
    if not (is_headless(spec.old) or is_headless(spec.value)):
        _only_secondary_changes(spec["ipFamilies"], spec["ipFamilyPolicy"])


def _only_secondary_changes(items: Field, policy: Field) -> None:
    count, before = len(items.value or ()), len(items.old or ())
    for item in items:
        if item.old is not None and item.changed:
            item.invalid("may not change once set")
    if count < before:
        if count == 0:
            next(iter(items.holding([""]))).invalid("the primary value can not be unset")
        elif policy.value != "SingleStack":
            policy.invalid("must be set to 'SingleStack' when releasing the secondary value")
