"""The `status` subresource of pods."""

from collections.abc import Collection, Iterator

from kubette.api.checks import always, each, fields, immutable, named, non_negative, one_of, unique, when
from kubette.api.fields import Field
from kubette.api.ips import ip_warnings, legacy_ip, parse_ip
from kubette.api.names import dns_subdomain, qualified_name
from kubette.api.objects import dig, put
from kubette.kinds.pod.validation.annotations import fixed_annotations
from kubette.kinds.pod.validation.security import user_id
from kubette.registry.resource import Part, Write
from kubette.rules.containers import is_sidecar


def _prepare(write: Write) -> None:
    """Writers that do not know a field leave it out, which must not clear it."""
    status, old = write.obj["status"], dig(write.old, "status", default={})
    for name in ("qosClass", "observedGeneration"):
        put(status, name, status.get(name) or old.get(name))
    observed = {each["type"]: each.get("observedGeneration") for each in old.get("conditions", ())}
    for condition in status.get("conditions", ()):
        put(condition, "observedGeneration", condition.get("observedGeneration") or observed.get(condition["type"]))


def _condition(condition: Field) -> None:
    named(qualified_name)(condition["Type"].holding(condition["type"].value))
    non_negative(condition["observedGeneration"])


def _addresses(addresses: Field) -> None:
    texts = addresses.holding([each["ip"] for each in addresses.value])
    each(legacy_ip)(texts)
    families = [address.version for address in map(parse_ip, texts.value) if address]
    if len(texts.value) > 1 and sorted(families) != [4, 6]:
        addresses.invalid("may specify no more than one IP for each IP family")


def _host_addresses(status: Field) -> None:
    addresses = status["hostIPs"]
    for first in list(addresses)[:1]:
        if first["ip"].value != (status["hostIP"].value or ""):
            first["ip"].invalid("must be equal to `hostIP`")
        _addresses(addresses)


def _stay_terminated(statuses: Field, restart_policy: str, sidecars: Collection[str] = ()) -> None:
    if restart_policy == "Always":
        return
    exit_codes = {each["name"]: dig(each, "state", "terminated", "exitCode") for each in statuses.old or ()}
    for status in statuses:
        code = exit_codes.get(name := status["name"].value)
        final = code is not None and name not in sidecars and (code == 0 or restart_policy == "Never")
        if final and not status["state"]["terminated"].is_set:
            status["state"].forbidden("may not be transitioned to non-terminated state")


def _transitions(pod: Field) -> None:
    spec, status = pod["spec"].value, pod["status"]
    restartable = {each["name"] for each in spec["containers"] if each.get("restartPolicy", "Never") != "Never"}
    restartable |= {each["name"] for each in spec["containers"] if "restartPolicyRules" in each}
    restartable |= {each["name"] for each in spec.get("initContainers", ()) if is_sidecar(each)}
    for name in ("containerStatuses", "initContainerStatuses"):
        _stay_terminated(status[name], spec["restartPolicy"], restartable)
    _stay_terminated(status["ephemeralContainerStatuses"], "Never")


def _claims_are_declared(pod: Field) -> None:
    declared = {claim["name"] for claim in pod["spec"]["resourceClaims"].value or ()}
    for claim in pod["status"]["resourceClaimStatuses"]:
        if claim["name"].value not in declared:
            claim["name"].invalid("must match the name of an entry in `spec.resourceClaims`")


def _claim_name(claim: Field) -> None:
    if "resourceClaimName" in claim.value:
        named(dns_subdomain)(claim["name"].holding(claim.value["resourceClaimName"]))


_HEALTH = fields(resources=(unique("resourceID"), each(fields(health=one_of("Healthy", "Unhealthy", "Unknown")))))
_CONTAINER_STATUSES = each(
    fields(
        user=fields(linux=fields(uid=user_id, gid=user_id, supplementalGroups=each(user_id))),
        allocatedResourcesStatus=each(_HEALTH),
    )
)
_VALID = fields(
    fixed_annotations,
    _transitions,
    _claims_are_declared,
    status=fields(
        _host_addresses,
        conditions=each(_condition),
        nominatedNodeName=when(lambda name: name.changed, named(dns_subdomain)),
        observedGeneration=non_negative,
        qosClass=always(immutable),
        podIPs=_addresses,
        resourceClaimStatuses=(unique("name"), each(_claim_name)),
        containerStatuses=_CONTAINER_STATUSES,
        initContainerStatuses=_CONTAINER_STATUSES,
        ephemeralContainerStatuses=_CONTAINER_STATUSES,
    ),
)


def _warn(write: Write) -> Iterator[str]:
    status = Field.root(write.obj)["status"]
    for address in (*status["podIPs"], *status["hostIPs"]):
        yield from ip_warnings(address["ip"])


STATUS = Part("status", (("spec",), ("metadata", "ownerReferences")), _prepare, _VALID, _warn)
