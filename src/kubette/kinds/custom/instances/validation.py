"""All that a custom resource is checked for, besides its own metadata."""

import asyncio
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

from kubette.api.fields import Field, FieldError
from kubette.api.objects import Object
from kubette.kinds.custom.instances.effort import Effort, TooCostly
from kubette.kinds.custom.instances.extensions import check_embedded, check_list_types
from kubette.kinds.custom.instances.values import check_values
from kubette.kinds.custom.keywords import EMBEDDED, LIST_TYPE, RULES, every_node
from kubette.registry.resource import FieldPath, Write

if TYPE_CHECKING:
    from kubette.kinds.custom.instances.rules import Rules

MOST_CAUSES = 1000

# After errors like these, the object may not have the shape that rules rely on.
_BLOCKING = {f"FieldValue{name}" for name in ("NotSupported", "Required", "TooLong", "TooMany", "TypeInvalid")}
_NOT_CHECKED = (
    "some validation rules were not checked because the object was invalid; "
    "correct the existing errors to complete validation"
)
_MOST_REPLICAS = 2**31 - 1


def steps_of(path: str) -> FieldPath:
    """Of a path of the scale subresource, such as `.spec.replicas`."""
    return tuple(path.split(".")[1:])


class _Outcome(NamedTuple):
    errors: list[FieldError]
    warnings: list[str]


class Validation:
    def __init__(self, schema: Object, scale: Object) -> None:
        self._schema, self._scale = schema, scale

    @cached_property
    def _keywords(self) -> set[str]:
        return {keyword for node in every_node(self._schema) for keyword in node}

    @cached_property
    def _rules(self) -> "Rules":
        from kubette.kinds.custom.instances.rules import Rules

        return Rules(self._schema)

    async def __call__(self, write: Write, root: Field) -> None:
        earlier, status_only = root.findings.errors, write.request.subresource == "status"
        try:
            outcome = self._check(root, status_only, Effort(brief=True))
        except TooCostly:
            outcome = await asyncio.to_thread(self._check, root, status_only, Effort())
        earlier[:] = [error if error.path else replace(error, path="<nil>") for error in outcome.errors[:MOST_CAUSES]]
        write.request.warnings += outcome.warnings

    def _check(self, given: Field, status_only: bool, effort: Effort) -> _Outcome:
        schema, root, warnings = self._schema, Field.root(given.value, given.old), []
        errors = root.findings.errors = list(given.findings.errors)
        try:
            if not status_only:
                check_values(schema, root, effort)
            elif "status" in root.value:
                check_values(schema.get("properties", {}).get("status", {}), root["status"], effort)
            self._check_scale(root, status_only)
            if EMBEDDED in self._keywords and not status_only:
                check_embedded(schema, root)
            if LIST_TYPE in self._keywords:
                self._check_lists(root)
            if RULES in self._keywords:
                if any(error.reason in _BLOCKING for error in errors):
                    root.report("FieldValueInvalid", _NOT_CHECKED, None)
                else:
                    warnings = self._rules.check(schema, root, effort)
        except TooCostly as error:
            if effort.brief:
                raise
            errors.insert(0, FieldError("FieldValueInvalid", "", str(error)))
        return _Outcome(errors, warnings)

    def _check_lists(self, root: Field) -> None:
        """An object that has duplicates already may keep them."""
        new, old = Field.root(root.value), Field.root(root.old)
        check_list_types(self._schema, new)
        if new.findings.errors:
            check_list_types(self._schema, old)
            if not old.findings.errors:
                root.findings.errors += new.findings.errors

    def _check_scale(self, root: Field, status_only: bool) -> None:
        for name, path in self._scale.items():
            if not path or (status_only and name == "specReplicasPath"):
                continue
            value, steps = root.value, list(steps_of(path))
            while steps and isinstance(value, dict):
                value = value.get(steps.pop(0))
            place, expected = Field(value, None, root.findings, None, path), str if "Selector" in name else int
            if value is None:
                continue
            if steps or type(value) is not expected:
                place.invalid(f"{path} accessor error: expected {'a string' if expected is str else 'an integer'}")
            elif isinstance(value, int) and value < 0:
                place.invalid("should be a non-negative integer")
            elif isinstance(value, int) and value > _MOST_REPLICAS:
                place.invalid(f"should be less than or equal to {_MOST_REPLICAS}")
