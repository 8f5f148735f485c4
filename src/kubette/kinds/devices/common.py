"""Rules that the device kinds share."""

import msgspec

from kubette.api.checks import always, at_most, each, fields, named, required
from kubette.api.fields import Field
from kubette.api.names import dns_label, dns_subdomain
from kubette.kinds.shared.volume_sources import csi_driver_name

STORAGE_VERSION = "v1beta2"
"""What upstream's discovery says of these kinds."""

_MOST_EXPRESSION_BYTES = _MOST_DATA_BYTES = 10 * 1024
_MOST_SELECTOR_COST = 1_000_000

label = always(named(dns_label))
driver_name = always(csi_driver_name)


def pool_name(name: Field) -> None:
    if not name:
        name.missing()
        return
    if len(name.value) > 253:
        name.too_long(253)
    for part in name.value.split("/"):
        named(dns_subdomain)(name.holding(part))


def attribute_name(name: Field) -> None:
    """An identifier, which may have a domain before it."""
    domain, slash, identifier = (name.value or "").rpartition("/")
    if "/" in domain:
        return
    if slash:
        required(csi_driver_name, detail="the domain must not be empty")(name.holding(domain))
    if not identifier:
        name.missing("the name must not be empty")
        return
    if len(identifier) > 32:
        name.too_long(32)
    if not (identifier.isascii() and identifier.isidentifier()):
        name.report("FieldValueTypeInvalid", "a valid C identifier must consist of letters, digits and '_'", identifier)


def json_object(data: Field) -> None:
    if not data.is_set:
        data.missing()
    elif len(msgspec.json.encode(data.value)) > _MOST_DATA_BYTES:
        data.too_long(_MOST_DATA_BYTES)
    elif not isinstance(data.value, dict):
        data.holding("<value omitted>").invalid("parameters must be a valid JSON object")


def _expression(expression: Field) -> None:
    from kubette import cel
    from kubette.cel.devices import compile_selector

    if len(expression.value.encode()) > _MOST_EXPRESSION_BYTES:
        expression.too_long(_MOST_EXPRESSION_BYTES)
        return
    try:
        program = compile_selector(expression.value)
    except cel.CompileError as error:
        expression.invalid(f"compilation failed: {error}")
        return
    if program.result_type not in (cel.BOOL, cel.DYN):
        expression.invalid(f"must evaluate to bool or the unknown type, not {program.result_type}")
    elif program.estimated_cost > _MOST_SELECTOR_COST:
        expression.forbidden("too complex, exceeds cost limit")


selectors = at_most(32, each(fields(cel=required(fields(expression=_expression)))))
opaque = required(fields(lambda config: json_object(config["parameters"]), driver=driver_name))
