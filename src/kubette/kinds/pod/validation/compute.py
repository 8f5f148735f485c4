"""What a pod and its containers ask of their node: compute resources, and devices through claims."""

from collections.abc import Collection

from kubette.api.checks import each, fields, named, one_of, required, unique
from kubette.api.fields import Field
from kubette.api.names import dns_label, dns_subdomain
from kubette.api.objects import dig
from kubette.kinds.pod.validation.walk import keyed
from kubette.kinds.shared.compute import resource_name
from kubette.kinds.shared.requirements import requirements
from kubette.rules.resources import is_huge_pages, is_pod_level, limits_of, peak, requests_of


def _one_claim_source(claim: Field) -> None:
    count = claim["resourceClaimName"].is_set + claim["resourceClaimTemplateName"].is_set
    if count > 1:
        claim.invalid("at most one of `resourceClaimName` or `resourceClaimTemplateName` may be specified")
    elif not count:
        claim.invalid("must specify one of: `resourceClaimName`, `resourceClaimTemplateName`")


pod_claims = (
    unique("name"),
    each(
        fields(
            _one_claim_source,
            name=required(named(dns_label)),
            resourceClaimName=named(dns_subdomain),
            resourceClaimTemplateName=named(dns_subdomain),
        )
    ),
)


def check_claim_uses(uses: Field, declared: Collection[str]) -> None:
    """A claim is used once as a whole, or once for each of its requests."""
    used: dict[str, set[str | None]] = {}
    for use in uses:
        name, request = use.value["name"], use["request"]
        if not name:
            use.missing()
            continue
        earlier = used.setdefault(name, set())
        if request and None not in earlier:
            named(dns_label)(request)
        if earlier and (not request or earlier & {None, request.value}):
            use.holding(name).duplicate()
        earlier.add(request.value)
        if name not in declared:
            use.report("FieldValueNotFound", "must be one of the names in pod.spec.resourceClaims", name)


def check_resize_policy(policies: Field, restart_policy: str) -> None:
    seen = set()
    for policy in policies:
        name, action = policies.holding(policy.value["resourceName"]), policies.holding(policy.value["restartPolicy"])
        if name.value in seen:
            policy.holding(name.value).duplicate()
        seen.add(name.value)
        required(one_of("cpu", "memory"))(name)
        required(one_of("NotRequired", "RestartContainer"))(action)
        if restart_policy == "Never" and action.value != "NotRequired":
            action.invalid("must be 'NotRequired' when `restartPolicy` is 'Never'")


def _pod_resource_name(name: Field) -> None:
    before = len(name.findings.errors)
    resource_name(name)
    if len(name.findings.errors) == before and not is_pod_level(name.value):
        name.unsupported(("cpu", "hugepages-", "memory"))


_POD_REQUIREMENTS = requirements(_pod_resource_name)


def check_pod_resources(spec: Field, claims: Collection[str]) -> None:
    resources = spec["resources"]
    if dig(spec.value, "os", "name") == "windows":
        resources.forbidden("may not be set for a windows pod")
        return
    if resources["claims"]:
        resources["claims"].forbidden("claims may not be set for Resources at pod-level")
        check_claim_uses(resources["claims"], claims)
    _POD_REQUIREMENTS(resources)
    for side, read in (("requests", requests_of), ("limits", limits_of)):
        stated = read(spec.value)
        for name, total in peak(spec.value, read).items():
            if (side == "requests" or is_huge_pages(name)) and stated.get(name, total) < total:
                keyed(resources[side], name, str(stated[name])).invalid(
                    f"must be greater than or equal to aggregate container {side} of {total}"
                )
    limits = limits_of(spec.value)
    for index, container in enumerate(spec["containers"]):
        for name, limit in limits_of(container.value).items():
            if limits.get(name, limit) < limit:
                place = keyed(keyed(resources["containers"], index), name)["limits"]
                place.holding(str(limit)).invalid(f"must be less than or equal to pod limits of {limits[name]}")
