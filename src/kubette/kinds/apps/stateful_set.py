"""StatefulSet."""

from collections.abc import Iterable

from kubette.api.checks import fields, named, non_negative, one_of, unless_empty
from kubette.api.fields import Field
from kubette.api.ids import STATEFUL_SETS
from kubette.api.names import dns_label
from kubette.api.objects import Object, dig
from kubette.kinds.apps import workload
from kubette.kinds.pod.template import container_columns, default_template, valid_template
from kubette.kinds.shared.claim_spec import claim_spec
from kubette.kinds.shared.volume_defaults import default_claim_spec
from kubette.registry.columns import AGE, NAME
from kubette.registry.resource import Part, Resource, Scale, Strategy, Write, spec_of

_MUTABLE = (
    "replicas",
    "ordinals",
    "template",
    "updateStrategy",
    "revisionHistoryLimit",
    "persistentVolumeClaimRetentionPolicy",
    "minReadySeconds",
)


def _default(stateful_set: Object) -> None:
    spec, strategy = stateful_set["spec"], stateful_set["spec"]["updateStrategy"]
    spec.setdefault("replicas", 1)
    spec.setdefault("revisionHistoryLimit", 10)
    spec.setdefault("podManagementPolicy", "OrderedReady")
    if "type" not in strategy:
        strategy["type"] = "RollingUpdate"
        strategy.setdefault("rollingUpdate", {})
    if strategy["type"] == "RollingUpdate" and "rollingUpdate" in strategy:
        strategy["rollingUpdate"].setdefault("partition", 0)
    retention = spec.setdefault("persistentVolumeClaimRetentionPolicy", {})
    retention.setdefault("whenDeleted", "Retain")
    retention.setdefault("whenScaled", "Retain")
    default_template(spec["template"])
    for claim in spec.get("volumeClaimTemplates", ()):
        claim.update(apiVersion="v1", kind="PersistentVolumeClaim")
        claim["status"].setdefault("phase", "Pending")
        default_claim_spec(claim["spec"])


def _prepare(write: Write) -> None:
    rolling = write.obj["spec"]["updateStrategy"].get("rollingUpdate")
    if rolling and "MaxUnavailableStatefulSet" in write.gates:
        rolling.setdefault("maxUnavailable", 1)


def _not_zero(amount: Field) -> None:
    if workload.is_zero(amount):
        amount.invalid("cannot be 0")


_ROLLING_UPDATE = fields(partition=non_negative, maxUnavailable=(workload.share_of_all, _not_zero))


def _update_strategy(strategy: Field) -> None:
    rolling = strategy["rollingUpdate"]
    match strategy["type"].value:
        case "RollingUpdate":
            _ROLLING_UPDATE(rolling)
        case "OnDelete":
            if rolling.is_set:
                rolling.invalid("only allowed for updateStrategy 'RollingUpdate'")
        case _:
            strategy.invalid("must be 'RollingUpdate' or 'OnDelete'")


def _management_policy(policy: Field) -> None:
    if policy.value not in ("OrderedReady", "Parallel"):
        policy.invalid("must be 'OrderedReady' or 'Parallel'")


def _with_claims(spec: Object | None) -> Object | None:
    """The pod template with the volumes that the controller adds for the claims, which containers may mount."""
    if spec is None:
        return None
    pod = spec["template"]["spec"]
    names = dict.fromkeys(claim["metadata"].get("name", "") for claim in spec.get("volumeClaimTemplates", ()))
    volumes = [{"name": name, "persistentVolumeClaim": {"claimName": name}} for name in names]
    volumes += [volume for volume in pod.get("volumes", ()) if volume["name"] not in names]
    return {**spec["template"], "spec": pod | {"volumes": volumes}}


def _template(spec: Field) -> None:
    if (selector := workload.usable_selector(spec)) is not None:
        workload.labels_match(spec, selector)
        valid_template(spec["template"].holding(_with_claims(spec.value), _with_claims(spec.old)))
    workload.runs_forever(spec["template"])


def _fixed_parts(spec: Field) -> None:
    if not spec.updating:
        unless_empty(named(dns_label))(spec["serviceName"])
        for claim in spec["volumeClaimTemplates"]:
            claim_spec(claim["spec"])
    elif any(spec[name].changed for name in {*spec.value, *spec.old}.difference(_MUTABLE)):
        allowed = ", ".join(map(repr, _MUTABLE[:-1]))
        allowed += f" and {_MUTABLE[-1]!r}"
        spec.forbidden(f"updates to statefulset spec for fields other than {allowed} are forbidden")


def _warnings(write: Write) -> Iterable[str]:
    yield from workload.pod_warnings(write)
    if dig(write.obj, "spec", "revisionHistoryLimit") < 0:
        yield "spec.revisionHistoryLimit: a negative value retains all historical revisions"


_RETENTION = one_of("Retain", "Delete")
_SPEC = fields(
    _template,
    _fixed_parts,
    podManagementPolicy=_management_policy,
    updateStrategy=_update_strategy,
    persistentVolumeClaimRetentionPolicy=fields(whenDeleted=_RETENTION, whenScaled=_RETENTION),
    replicas=non_negative,
    minReadySeconds=non_negative,
    ordinals=fields(start=non_negative),
)
_STATUS = fields(
    workload.collisions_only_rise,
    workload.counts(
        "observedGeneration",
        "replicas",
        readyReplicas=("replicas",),
        currentReplicas=("replicas",),
        updatedReplicas=("replicas",),
        availableReplicas=("replicas", "readyReplicas"),
    ),
)

RESOURCE = Resource(
    STATEFUL_SETS,
    "StatefulSet",
    Strategy(
        default=_default,
        prepare=_prepare,
        generation=spec_of,
        validate=fields(spec=_SPEC),
        warn=_warnings,
        name_format=dns_label,
    ),
    short_names=("sts",),
    categories=("all",),
    subresources=(Scale(workload.selector_text), Part("status", validate=fields(status=_STATUS))),
    columns=(NAME, workload.READY, AGE, *container_columns()),
)
