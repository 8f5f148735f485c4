"""What the kinds that keep pods running have in common."""

import re
from collections.abc import Iterable

from kubette.api.checks import Rule, always, fields, label_selector, non_negative, one_of, required
from kubette.api.fields import Field
from kubette.api.names import dns_label
from kubette.api.objects import Object, dig, name_of
from kubette.api.selectors import Selector
from kubette.kinds.pod.template import template_warnings, valid_template
from kubette.registry.columns import Column, column, field_column
from kubette.registry.resource import Write


def passes(rule: Rule, value: object) -> bool:
    """Whether a value follows a rule. Nothing is reported."""
    rule(root := Field.root(value))
    return not root.findings.errors


def labels_match(spec: Field, selector: Selector) -> None:
    labels = spec["template"]["metadata"]["labels"]
    if not selector.matches(labels.value or {}):
        labels.invalid("`selector` does not match template `labels`")


def well_formed_selector(selector: Field) -> None:
    label_selector(selector)
    if selector.is_set and not any(selector.value.values()):
        selector.invalid("empty selector is invalid for a workload")


def usable_selector(spec: Field) -> Selector | None:
    """Checks `spec.selector`, and returns it unless it is malformed."""
    selector = spec["selector"]
    required(well_formed_selector)(selector)
    if passes(label_selector, selector.value):
        return Selector.of(selector.value)
    selector.invalid("invalid label selector")
    return None


def _no_deadline(deadline: Field) -> None:
    deadline.forbidden("activeDeadlineSeconds is not supported for pods that are kept running")


runs_forever = fields(spec=fields(restartPolicy=always(one_of("Always")), activeDeadlineSeconds=_no_deadline))
"""For a pod template."""


def selects_its_template(spec: Field) -> None:
    if (selector := usable_selector(spec)) is not None:
        labels_match(spec, selector)
        valid_template(spec["template"])
        runs_forever(spec["template"])


def _percentage(value: object) -> int | None:
    return int(value[:-1]) if isinstance(value, str) and re.fullmatch("[0-9]{1,18}%", value) else None


def count_or_percentage(amount: Field) -> None:
    if not isinstance(amount.value, str):
        non_negative(amount)
    elif _percentage(amount.value) is None:
        amount.invalid("a valid percent string must be a numeric string followed by an ending '%' (e.g. '1%', '93%')")


def share_of_all(amount: Field) -> None:
    """A count, or a percentage of at most 100."""
    count_or_percentage(amount)
    if (_percentage(amount.value) or 0) > 100:
        amount.invalid("must not be greater than 100%")


def is_zero(amount: Field) -> bool:
    """A text that is neither a percentage nor a number counts as zero too."""
    return not re.fullmatch("0*[1-9][0-9]*%|[-+]?0*[1-9][0-9]*", str(amount.value))


def counts(*names: str, **ceilings: tuple[str, ...]) -> Rule:
    """A status in which these counts are not negative, and some are no greater than others."""

    def check(status: Field) -> None:
        for name in (*names, *ceilings):
            non_negative(status[name])
        for name, others in ceilings.items():
            for other in others:
                if (status[name].value or 0) > (status[other].value or 0):
                    status[name].invalid(f"cannot be greater than status.{other}")

    return check


def collisions_only_rise(status: Field) -> None:
    count = status["collisionCount"]
    non_negative(count)
    if count.old is not None and (count.value is None or count.value < count.old):
        count.invalid("cannot be decremented")


def pod_warnings(write: Write) -> Iterable[str]:
    """Those of the template, when the spec is new or has changed."""
    template, old = write.obj["spec"].get("template"), write.old
    if template and (old is None or old["metadata"].get("generation") != write.obj["metadata"].get("generation")):
        yield from template_warnings(template, dig(old, "spec", "template"), "spec.template")


def name_warnings(write: Write) -> Iterable[str]:
    if write.old is None and (problems := dns_label(name_of(write.obj))):
        yield f"metadata.name: pods and their hosts are named after it, so a DNS label is recommended: {problems[0]}"


def name_and_pod_warnings(write: Write) -> Iterable[str]:
    yield from name_warnings(write)
    yield from pod_warnings(write)


def selector_text(workload: Object) -> str:
    return str(Selector.of(workload["spec"]["selector"]))


def count_column(name: str, path: str, type: str = "integer") -> Column:
    return field_column(name, path, 0, type)


READY = column("Ready", lambda obj: f"{obj['status'].get('readyReplicas', 0)}/{obj['spec']['replicas']}")
SELECTOR = column("Selector", selector_text, wide=True)
