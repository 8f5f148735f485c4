"""Checks on the options of a request, before anything is read or written."""

from kubette.api.checks import Rule, fields, max_length, one_of, unless_empty
from kubette.api.fields import Field
from kubette.api.objects import Object
from kubette.api.request import APPLY_PATCH, Request
from kubette.api.status import Invalid

MOST_MANAGER_LENGTH = 128


def check_options(kind: str, options: Object, rule: Rule) -> None:
    rule(root := Field.root(options))
    if root.findings.errors:
        raise Invalid.of("meta.k8s.io", kind, "", root.findings.errors)


def dry_run_values(values: Field) -> None:
    if set(values.value) - {"All"}:
        values.unsupported(["All"])


def _printable(manager: Field) -> None:
    if not manager.value.isprintable():
        manager.invalid("must consist of printable characters")


def _fit_the_patch_type(options: Field) -> None:
    if options["patchType"].value == APPLY_PATCH:
        if not options["fieldManager"]:
            options["fieldManager"].missing("is required for apply patch")
    elif options["patchType"] and options["force"].is_set:
        options["force"].forbidden("may not be specified for non-apply patch")


_WRITE_OPTIONS = fields(
    _fit_the_patch_type,
    dryRun=dry_run_values,
    fieldManager=(max_length(MOST_MANAGER_LENGTH), _printable),
    fieldValidation=unless_empty(one_of("", "Ignore", "Strict", "Warn")),
)


def check_write_options(request: Request) -> None:
    given: Object = dict(request.options.pairs())
    if given or request.patch_type == APPLY_PATCH:
        given |= {"dryRun": request.options.all("dryRun"), "patchType": request.patch_type}
        check_options(f"{request.verb.title()}Options", given, _WRITE_OPTIONS)
