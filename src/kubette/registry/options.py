"""Checks on the options of a request, before anything is read or written."""

from kubette.api.checks import Rule, fields, max_length, one_of, unless_empty
from kubette.api.fields import Field
from kubette.api.objects import Object, put
from kubette.api.request import APPLY_PATCH, Request
from kubette.api.status import BadRequest, Invalid
from kubette.registry.form import Form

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
    given: Object = request.options.firsts()
    if given or request.patch_type == APPLY_PATCH:
        given |= {"dryRun": request.options.all("dryRun"), "patchType": request.patch_type}
        check_options(f"{request.verb.title()}Options", given, _WRITE_OPTIONS)


def connect_options(request: Request, form: Form) -> Object:
    """The object that admission sees of a connection, such as PodExecOptions."""
    query = request.options
    options: Object = {"kind": form.kind, "apiVersion": form.api_version}
    if form.kind.endswith("ProxyOptions"):
        put(options, "path", request.remainder)
    elif form.kind == "PodPortForwardOptions":
        ports = [port for text in query.all("ports") for port in text.split(",")]
        if bad := [port for port in ports if not (port.isdecimal() and len(port) <= 5 and 0 < int(port) < 2**16)]:
            raise BadRequest(f'unable to parse "{bad[0]}" as a port')
        put(options, "ports", list(map(int, ports)))
    else:
        options |= {name: True for name in ("stdin", "stdout", "stderr", "tty") if query.flag(name)}
        put(options, "container", query.text("container"))
        put(options, "command", form.kind == "PodExecOptions" and query.all("command"))
    return options
