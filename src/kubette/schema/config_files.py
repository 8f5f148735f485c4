"""Reads upstream's configuration files, in YAML or JSON. An error names the file, the line and the cause."""

import logging
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, TypeVar, get_args, get_origin

import msgspec

from kubette.api.checks import Rule, all_of, each, each_value, fields, one_of, required
from kubette.api.fields import Field
from kubette.api.objects import Object
from kubette.api.quantity import parse_quantity
from kubette.api.timestamps import parse_duration
from kubette.base.errors import UserError
from kubette.schema.bodies import parse_yaml_documents
from kubette.schema.decode import DecodeError, decode
from kubette.schema.model import Schema
from kubette.schema.shapes import shape

log = logging.getLogger(__name__)

_S = TypeVar("_S", bound=msgspec.Struct)

_MOST_BYTES = 1 << 20
_EXPECTED = {
    "object": (dict, "a map"),
    "array": (list, "a list"),
    "string": (str, "a string"),
    "integer": (int, "a whole number"),
    "boolean": (bool, "true or false"),
}


def reads_as(parse: Callable[[str], object], detail: str) -> Rule:
    """A text that `parse` takes without a ValueError."""

    def check(field: Field) -> None:
        try:
            parse(field.value)
        except ValueError:
            field.invalid(detail)

    return check


def _not_negative(parse: Callable[[str], float], example: str) -> Rule:
    def read(text: str) -> None:
        if parse(text) < 0:
            raise ValueError(text)

    return reads_as(read, f"must be {example}, and not negative")


duration = _not_negative(parse_duration, "a duration such as 1m30s")
quantity = _not_negative(lambda text: parse_quantity(text).millis, "a quantity such as 100Mi")


def read_file(
    path: Path, what: str, schema: Schema, rule: Rule, also_ignored: Callable[[Field], Iterable[str]] = lambda _: ()
) -> Object:
    """What `schema` knows of the file's one document. A warning names the rest."""
    ignored: list[str] = []
    try:
        with path.open("rb") as file:
            if len(body := file.read(_MOST_BYTES + 1)) > _MOST_BYTES:
                raise DecodeError("it is larger than 1 MiB")
        documents = parse_yaml_documents(body)
        if len(documents) != 1:
            raise DecodeError(f"it must hold one document, and holds {len(documents)}")
        _check_types(schema, root := Field.root(documents[0]))
        if not root.findings.errors:
            rule(root := Field.root(decode(schema, documents[0], ignored)))
    except (DecodeError, OSError) as error:
        raise UserError(f"cannot read the {what} {path}: {getattr(error, 'strerror', error)}") from None
    if errors := root.findings.errors:
        from kubette.schema.lines import field_lines, line_of

        [lines] = field_lines(body)
        causes = (f"line {line_of(error.path, lines)}: {str(error).removeprefix(': ')}" for error in errors)
        raise UserError(f"{path} is not a valid {what}: {'; '.join(causes)}")
    if ignored := [*ignored, *also_ignored(root)]:
        log.warning("%s: these fields are ignored: %s", path, ", ".join(ignored))
    content: Object = root.value
    return content


def read_struct(path: Path, what: str, struct: type[_S], kind: str, versions: Iterable[str], *across: Rule) -> _S:
    """The struct says which fields are read, and `Annotated[type, rule]` what is valid in one."""
    literal, rule = _described(struct)
    header = fields(apiVersion=required(one_of(*versions)), kind=required(one_of(kind)))
    schema = shape({"apiVersion": str, "kind": str, **literal})
    return msgspec.convert(read_file(path, what, schema, all_of(header, rule, *across)), struct)


def _described(hint: Any) -> tuple[Any, Rule]:
    """A type's shape and rule."""
    arguments = get_args(hint)
    if hasattr(hint, "__metadata__"):
        literal, rule = _described(arguments[0])
        # A rule of the field itself comes alone, so that `fields` can tell one that also runs if the field is absent.
        return literal, all_of(*arguments[1:]) if rule is _anything else all_of(rule, *arguments[1:])
    if type(None) in arguments:
        return _described(arguments[0])
    if get_origin(hint) is tuple:
        literal, rule = _described(arguments[0])
        return [literal], rule if rule is _anything else each(rule)
    if get_origin(hint) is dict:
        literal, rule = _described(arguments[1])
        schema = Schema("object", values=shape(literal), go_type="map", pointer=True)
        return schema, rule if rule is _anything else each_value(rule)
    if issubclass(hint, msgspec.Struct):
        members = {field.encode_name: _described(field.type) for field in msgspec.structs.fields(hint)}
        rules = {name: rule for name, (_, rule) in members.items()}
        return {name: literal for name, (literal, _) in members.items()}, fields(**rules)
    return Schema("integer", "int64", go_type="integer", pointer=True) if hint is int else hint, _anything


def _anything(_: Field) -> None:
    """The rule of a type that has none."""


def _check_types(schema: Schema, field: Field) -> None:
    if field.value is None or schema.type not in _EXPECTED or schema.format == "int-or-string":
        return
    expected, name = _EXPECTED[schema.type]
    if type(field.value) is not expected:
        field.invalid(f"must be {name}")
    elif schema.items:
        for item in field:
            _check_types(schema.items, item)
    elif schema.values:
        for _, entry in field.entries():
            _check_types(schema.values, entry)
    else:
        for key, member in schema.properties.items():
            _check_types(member, field[key])
