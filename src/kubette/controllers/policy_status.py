"""Reports in a ValidatingAdmissionPolicy's status where its expressions do not fit the kinds that it matches."""

import asyncio
import itertools
from collections.abc import Iterable, Mapping
from contextlib import suppress

from kubette.api.ids import VALIDATING_ADMISSION_POLICIES, ResourceId
from kubette.api.objects import Key, Object, dig, put
from kubette.control.reconciler import Reconciler
from kubette.control.triggers import Trigger, own
from kubette.schema.builtin import object_meta
from kubette.schema.model import Schema

_MOST_KINDS = 10
_TEXT = {"type": "string"}


class PolicyStatus(Reconciler):
    name = "validatingadmissionpolicy-status-controller"
    width = 1

    def triggers(self) -> Iterable[Trigger]:
        return (own(VALIDATING_ADMISSION_POLICIES),)

    async def reconcile(self, key: Key) -> None:
        policy = self.informers[VALIDATING_ADMISSION_POLICIES].get(key)
        if policy is None or dig(policy, "status", "observedGeneration") == policy["metadata"]["generation"]:
            return
        spec, checked = policy["spec"], dict[str, object]()
        wanted = dig(spec, "paramKind", "apiVersion"), dig(spec, "paramKind", "kind")
        forms = self.discovery.forms.values()
        params = next((form.schema for form in forms if (form.api_version, form.kind) == wanted), None)
        put(checked, "expressionWarnings", await asyncio.to_thread(type_warnings, spec, self._matched(spec), params))
        status = policy["status"] | {"observedGeneration": policy["metadata"]["generation"], "typeChecking": checked}
        await self.client.update_status(VALIDATING_ADMISSION_POLICIES, policy, status)

    def _matched(self, spec: Object) -> dict[str, Schema]:
        """The kinds that rules name outright: wildcards and subresources are not checked."""
        rules = spec["matchConstraints"]["resourceRules"]
        schemas: dict[str, Schema] = {}
        for resource, form in sorted(self.discovery.forms.items()):
            if any(_names(rule, resource) for rule in rules) and len(schemas) < _MOST_KINDS:
                schemas[f"{form.group}/{form.version}, Kind={form.kind}"] = form.schema
        return schemas


def _names(rule: Object, resource: ResourceId) -> bool:
    lists = (rule["apiGroups"], rule["apiVersions"], rule["resources"])
    return all(part in listed for part, listed in zip(resource, lists, strict=True))


def type_warnings(spec: Object, kinds: Mapping[str, Schema], params: Schema | None) -> list[Object]:
    from kubette import cel
    from kubette.cel.admission import Compiler

    def type_of(schema: Schema, name: str) -> cel.Type:
        described = _open_api(schema)
        described["properties"] |= {"metadata": _open_api(object_meta()), "apiVersion": _TEXT, "kind": _TEXT}
        return cel.type_of_schema(described, name=name) or cel.DYN

    params_type = type_of(params, "params") if params else cel.DYN if "paramKind" in spec else None
    problems: dict[tuple[int, str], list[str]] = {}
    for title, schema in kinds.items():
        compiler = Compiler(params_type, type_of(schema, title.rpartition("=")[2]))
        for variable in spec.get("variables", ()):
            with suppress(cel.CompileError):
                compiler.variable(variable["name"], variable["expression"])
        checks = (("expression", compiler.condition), ("messageExpression", compiler.message))
        for (index, validation), (field, check) in itertools.product(enumerate(spec.get("validations", ())), checks):
            try:
                if field in validation:
                    check(validation[field])
            except cel.CompileError as error:
                problem = str(error).removeprefix("compilation failed: ")
                problems.setdefault((index, field), []).append(f"{title}: {problem}\n")
    return [
        {"fieldRef": f"spec.validations[{index}].{field}", "warning": "\n".join(found)}
        for (index, field), found in sorted(problems.items())
    ]


def _open_api(schema: Schema, above: tuple[int, ...] = ()) -> Object:
    """As much of a schema as types need. What can be anything, or contains itself, is checked only at run time."""
    if schema.type == "any" or id(schema.properties) in above:
        return {"x-kubernetes-int-or-string": True}
    above = (*above, id(schema.properties))
    described: Object = {"type": schema.type, "format": schema.format}
    described["properties"] = {name: _open_api(part, above) for name, part in schema.properties.items()}
    for keyword, part in (("items", schema.items), ("additionalProperties", schema.values)):
        if part:
            described[keyword] = _open_api(part, above)
    return described
