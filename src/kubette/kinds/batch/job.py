"""Job."""

from kubette.api.checks import fields, immutable, label_selector, required
from kubette.api.conditions import is_true
from kubette.api.fields import Field
from kubette.api.ids import JOBS
from kubette.api.names import dns_label
from kubette.api.objects import Object, carry_over, clone, dig, is_terminating, name_of, put, uid_of
from kubette.api.selectors import Selector
from kubette.api.timestamps import parse_time
from kubette.base.clock import Instant
from kubette.kinds.apps import workload
from kubette.kinds.batch.job_spec import default_job_template, valid_job_spec
from kubette.kinds.batch.job_status import valid_job_status
from kubette.kinds.pod.template import container_columns
from kubette.registry.columns import AGE, NAME, Column, age, column
from kubette.registry.resource import Part, Resource, Strategy, Write, selectable, spec_of
from kubette.rules.jobs import PREFIX, final_condition, is_indexed

_UID_LABEL = f"{PREFIX}controller-uid"


def _default(job: Object) -> None:
    spec = job["spec"]
    if "parallelism" not in spec:
        spec["parallelism"] = 1
        spec.setdefault("completions", 1)
    spec.setdefault("backoffLimit", 2**31 - 1 if "backoffLimitPerIndex" in spec else 6)
    spec.setdefault("completionMode", "NonIndexed")
    spec.setdefault("suspend", False)
    spec.setdefault("manualSelector", False)
    spec.setdefault("podReplacementPolicy", "Failed" if "podFailurePolicy" in spec else "TerminatingOrFailed")
    # One dict for both, so that a Job without labels of its own also gets those that `_prepare` generates.
    if labels := dig(spec, "template", "metadata", "labels"):
        job["metadata"].setdefault("labels", labels)
    default_job_template(spec)


def _identity(job: Object) -> dict[str, str]:
    values = {"controller-uid": uid_of(job), "job-name": name_of(job)}
    return {f"{prefix}{key}": value for prefix in ("", PREFIX) for key, value in values.items()}


def _prepare(write: Write) -> None:
    spec = write.obj["spec"]
    if write.old or spec.get("manualSelector"):
        return
    labels = spec["template"].setdefault("metadata", {}).setdefault("labels", {})
    labels |= _identity(write.obj) | labels
    spec.setdefault("selector", {}).setdefault("matchLabels", {}).setdefault(_UID_LABEL, uid_of(write.obj))


def _selector(job: Field) -> None:
    spec = job["spec"]
    selector, labels = spec["selector"], spec["template"]["metadata"]["labels"]
    required(label_selector)(selector)
    usable = Selector.of(selector.value) if workload.passes(label_selector, selector.value) else None
    if usable:
        workload.labels_match(spec, usable)
    if spec["manualSelector"] or not selector.is_set:
        return
    identity = _identity(job.value)
    if job.updating and not {_UID_LABEL, f"{PREFIX}job-name"} <= set(labels.old or ()):
        identity = {key: value for key, value in identity.items() if not key.startswith(PREFIX)}
    for key, expected in identity.items():
        if not labels.entry(key).is_set:
            labels.entry(key).missing(f"must be '{expected}'")
        elif labels.entry(key).value != expected:
            labels.entry(key).invalid(f"must be '{expected}'")
    if usable and not usable.matches(identity):
        selector.invalid("`selector` not auto-generated")


def _host_names(job: Field) -> None:
    completions, name = job["spec"]["completions"].value or 0, job["metadata"]["name"]
    if is_indexed(job.value) and completions > 0 and dns_label(longest := f"{name.value}-{completions - 1}"):
        name.invalid(f"will not able to create pod with invalid DNS label {longest}")


def _without_placement(template: Object) -> Object:
    template = clone(template)
    carry_over(template["metadata"], {}, "labels", "annotations")
    carry_over(template["spec"], {}, "nodeSelector", "tolerations", "schedulingGates")
    affinity = template["spec"].get("affinity", {})
    put(template["spec"], "affinity", {kind: terms for kind, terms in affinity.items() if kind != "nodeAffinity"})
    return template


def _changes(job: Field) -> None:
    if not job.updating:
        return
    spec = job["spec"]
    template, completions = spec["template"], spec["completions"]
    # A queueing system may still steer a Job that it has never let start.
    if spec["suspend"].old and not job["status"]["startTime"].old:
        template = template.holding(_without_placement(template.value), _without_placement(template.old))
    immutable(template)
    if not is_indexed(job.value):
        immutable(completions)
    elif completions.changed and completions.is_set and completions.value != spec["parallelism"].value:
        completions.invalid("can only be modified in tandem with spec.parallelism")
    for name in (
        "selector",
        "completionMode",
        "podFailurePolicy",
        "backoffLimitPerIndex",
        "managedBy",
        "successPolicy",
    ):
        immutable(spec[name])


def _state(job: Object) -> object:
    if final := final_condition(job):
        return final["type"]
    if is_terminating(job):
        return "Terminating"
    return next(
        (kind for kind in ("Suspended", "FailureTarget", "SuccessCriteriaMet") if is_true(job, kind)), "Running"
    )


def _completions(job: Object) -> str:
    spec, done = job["spec"], job["status"].get("succeeded", 0)
    if "completions" in spec:
        return f"{done}/{spec['completions']}"
    return f"{done}/1 of {spec['parallelism']}" if spec["parallelism"] > 1 else f"{done}/1"


def _duration(job: Object, now: Instant) -> str:
    start, end = job["status"].get("startTime"), job["status"].get("completionTime")
    return age(start, parse_time(end) if end else now) if start else ""


RESOURCE = Resource(
    JOBS,
    "Job",
    Strategy(
        default=_default,
        prepare=_prepare,
        generation=spec_of,
        validate=fields(_selector, _host_names, _changes, spec=valid_job_spec),
        warn=workload.name_and_pod_warnings,
        orphans_by_default=True,
        orphaning_warning="child pods are preserved by default when jobs are deleted; set propagationPolicy=Background "
        "to remove them or set propagationPolicy=Orphan to suppress this warning",
    ),
    categories=("all",),
    subresources=(Part("status", validate=valid_job_status),),
    columns=(
        NAME,
        column("Status", _state),
        column("Completions", _completions),
        Column("Duration", _duration),
        AGE,
        *container_columns(),
        column("Selector", lambda job: workload.selector_text(job) or "<none>", wide=True),
    ),
    fields={"status.successful": selectable("status.succeeded", "0")},
)
