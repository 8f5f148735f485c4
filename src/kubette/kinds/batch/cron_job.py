"""CronJob."""

from collections.abc import Iterable

from kubette.api.checks import fields, non_negative, one_of, required
from kubette.api.fields import Field
from kubette.api.ids import CRON_JOBS
from kubette.api.objects import Object, dig
from kubette.api.timestamps import time_zone
from kubette.base.clock import Instant
from kubette.kinds.apps.workload import name_warnings
from kubette.kinds.batch.job_spec import default_job_template, valid_job_spec
from kubette.kinds.pod.template import container_columns, template_warnings
from kubette.registry.columns import AGE, NAME, Column, age, column, field_column
from kubette.registry.resource import Part, Resource, Strategy, Write, spec_of
from kubette.rules.cron import parse_schedule

_TEMPLATE = "spec.jobTemplate.spec.template"
# A Job's name adds 11 characters, and must fit in a label.
_LONGEST_NAME = 52


def _default(cron_job: Object) -> None:
    spec = cron_job["spec"]
    spec.setdefault("concurrencyPolicy", "Allow")
    spec.setdefault("suspend", False)
    spec.setdefault("successfulJobsHistoryLimit", 3)
    spec.setdefault("failedJobsHistoryLimit", 1)
    default_job_template(spec["jobTemplate"]["spec"])


def _schedule(schedule: Field) -> None:
    try:
        parse_schedule(schedule.value)
    except ValueError as error:
        schedule.invalid(str(error))
    if "TZ" in schedule.value:
        schedule.invalid("cannot use TZ or CRON_TZ in schedule, use timeZone field instead")


def _time_zone(zone: Field) -> None:
    # A zone that the database has since dropped must not block other changes.
    if zone.value == zone.old:
        return
    try:
        time_zone(zone.value)
    except ValueError as error:
        zone.invalid(str(error) if zone else "timeZone must be nil or non-empty string")


def _short_name(cron_job: Field) -> None:
    name = cron_job["metadata"]["name"]
    if not cron_job.updating and len(name.value or "") > _LONGEST_NAME:
        name.invalid(f"must be no more than {_LONGEST_NAME} characters")


def _warnings(write: Write) -> Iterable[str]:
    yield from name_warnings(write)
    if write.old is None or write.old["spec"] != write.obj["spec"]:
        steps = _TEMPLATE.split(".")
        yield from template_warnings(dig(write.obj, *steps), dig(write.old, *steps), _TEMPLATE)


def _last_schedule(cron_job: Object, now: Instant) -> str:
    last = cron_job["status"].get("lastScheduleTime")
    return age(last, now) if last else "<none>"


_GENERATED_SELECTOR = fields(
    selector=lambda selector: selector.invalid("`selector` will be auto-generated"), manualSelector=one_of(False)
)
_SPEC = fields(
    schedule=required(_schedule),
    timeZone=_time_zone,
    startingDeadlineSeconds=non_negative,
    concurrencyPolicy=one_of("Allow", "Forbid", "Replace"),
    jobTemplate=fields(spec=(valid_job_spec, _GENERATED_SELECTOR)),
    successfulJobsHistoryLimit=non_negative,
    failedJobsHistoryLimit=non_negative,
)

RESOURCE = Resource(
    CRON_JOBS,
    "CronJob",
    Strategy(default=_default, generation=spec_of, validate=fields(_short_name, spec=_SPEC), warn=_warnings),
    short_names=("cj",),
    categories=("all",),
    subresources=(Part("status"),),
    columns=(
        NAME,
        field_column("Schedule", "spec.schedule"),
        field_column("Timezone", "spec.timeZone", "<none>"),
        column("Suspend", lambda cron_job: str(cron_job["spec"]["suspend"]), "boolean"),
        column("Active", lambda cron_job: len(cron_job["status"].get("active", ())), "integer"),
        Column("Last Schedule", _last_schedule),
        AGE,
        *container_columns(_TEMPLATE),
        field_column("Selector", "spec.jobTemplate.spec.selector", "<none>", wide=True),
    ),
)
