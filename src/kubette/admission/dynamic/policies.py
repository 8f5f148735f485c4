"""Enforces ValidatingAdmissionPolicies through their bindings."""

import asyncio
from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING

from kubette.admission.configurations import Configurations
from kubette.admission.dynamic.matching import Criteria
from kubette.admission.dynamic.plugin import Compiled, DynamicPlugin
from kubette.admission.dynamic.subject import Subject
from kubette.admission.plugin import Server, refusal
from kubette.api.fields import quote
from kubette.api.ids import VALIDATING_ADMISSION_POLICIES, VALIDATING_ADMISSION_POLICY_BINDINGS
from kubette.api.objects import Key, Object, name_of
from kubette.api.selectors import Selector
from kubette.api.status import ApiError
from kubette.control.reconciler import Context
from kubette.registry.resource import Resource, Write

if TYPE_CHECKING:
    from kubette.admission.dynamic.verdicts import Rules, Verdict

# Reviews store nothing, and to refuse them would break those who ask who may do what.
_EXEMPT_GROUPS = ("authentication.k8s.io", "authorization.k8s.io")
_EXEMPT = (VALIDATING_ADMISSION_POLICIES, VALIDATING_ADMISSION_POLICY_BINDINGS)
_CODES = {"Forbidden": 403, "Invalid": 422, "RequestEntityTooLarge": 413}


class _Policy:
    def __init__(self, policy: Object) -> None:
        self.name, self.spec = name_of(policy), policy["spec"]
        self.criteria = Criteria(self.spec["matchConstraints"], self.spec["matchConstraints"]["resourceRules"])
        self.rules = Compiled(self._compile)

    def _compile(self) -> "Rules":
        from kubette.admission.dynamic.verdicts import Rules

        return Rules(self.spec)


class _Binding:
    def __init__(self, binding: Object) -> None:
        self.name, self.spec = name_of(binding), binding["spec"]
        match = self.spec.get("matchResources", {})
        self.criteria = Criteria(match, match.get("resourceRules"))


class _Outcome:
    """What all policies together have found in one write."""

    def __init__(self, write: Write) -> None:
        self._write = write
        self._denials: list[tuple[str, str]] = []
        self._audited: list[Object] = []
        self._annotations: dict[str, dict[str, None]] = {}

    def misconfigured(self, policy: _Policy, binding: _Binding | None, error: ApiError) -> None:
        if policy.spec["failurePolicy"] == "Fail":
            self._deny(policy, binding, f"failed to configure {'binding' if binding else 'policy'}: {error}")

    def add(self, policy: _Policy, binding: _Binding, verdict: "Verdict") -> None:
        actions = binding.spec["validationActions"]
        for position, message, reason in verdict.violations:
            if "Deny" in actions:
                self._deny(policy, binding, message, reason)
            if "Warn" in actions:
                self._write.request.warnings.append(f"Validation failed for {_title(policy, binding)}: {message}")
            if "Audit" in actions:
                names = {"message": message, "policy": policy.name, "binding": binding.name}
                self._audited.append(names | {"expressionIndex": position, "validationActions": actions})
        for key, value in verdict.annotations.items():
            self._annotations.setdefault(f"{policy.name}/{key}", {})[value] = None
        for message in verdict.annotation_errors:
            self._deny(policy, binding, message)

    def enforce(self) -> None:
        annotations = self._write.request.audit_annotations
        annotations.update({key: ", ".join(values) for key, values in self._annotations.items()})
        if self._audited:
            annotations["validation.policy.admission.k8s.io/validation_failure"] = quote(self._audited)
        if self._denials:
            message, reason = self._denials[0]
            status: Object = refusal(self._write, message).status() | {"reason": reason, "code": _CODES[reason]}
            status["details"]["causes"] = [{"message": message}]
            raise ApiError.from_status(status)

    def _deny(self, policy: _Policy, binding: _Binding | None, why: str, reason: str = "Invalid") -> None:
        self._denials.append((f"{_title(policy, binding)} denied request: {why}", reason))


def _title(policy: _Policy, binding: _Binding | None) -> str:
    return f"ValidatingAdmissionPolicy '{policy.name}'" + (f" with binding '{binding.name}'" if binding else "")


class ValidatingAdmissionPolicy(DynamicPlugin):
    name = "ValidatingAdmissionPolicy"

    def __init__(self, context: Context, server: Server) -> None:
        super().__init__(context, server)
        self._policies = Configurations(server.storage.store, VALIDATING_ADMISSION_POLICIES, _Policy)
        self._bindings = Configurations(server.storage.store, VALIDATING_ADMISSION_POLICY_BINDINGS, _Binding)

    async def validate(self, write: Write) -> None:
        bindings = await self._bindings.current()
        if not bindings or write.resource.id in _EXEMPT or write.resource.id.group in _EXEMPT_GROUPS:
            return
        by_policy: dict[str, list[_Binding]] = {}
        for binding in bindings:
            by_policy.setdefault(binding.spec["policyName"], []).append(binding)
        outcome = _Outcome(write)
        async with self.in_time():
            for policy in await self._policies.current():
                try:
                    if policy.name in by_policy and (resource := await self.matcher.match(policy.criteria, write)):
                        await self._apply(policy, by_policy[policy.name], await Subject.of(write, resource), outcome)
                except ApiError as error:
                    outcome.misconfigured(policy, None, error)
        outcome.enforce()

    async def _apply(self, policy: _Policy, bindings: Sequence[_Binding], subject: Subject, outcome: _Outcome) -> None:
        write, source = subject.write, self._parameter_source(policy)
        namespace = (await self.matcher.namespace(name)).decode() if (name := write.request.namespace) else None
        for binding in bindings:
            try:
                if not await self.matcher.match(binding.criteria, write):
                    continue
                parameters = await self._parameters(source, binding.spec.get("paramRef"), write.request.namespace)
            except ApiError as error:
                outcome.misconfigured(policy, binding, error)
                continue
            judge = partial((await policy.rules.get()).judge, namespace)
            for params in parameters:
                outcome.add(policy, binding, await self.evaluator.run(judge, subject, params))
                await asyncio.sleep(0)

    def _parameter_source(self, policy: _Policy) -> Resource | None:
        if (kind := policy.spec.get("paramKind")) is None:
            return None
        if resource := self.server.catalog.of_kind(kind["apiVersion"], kind["kind"]):
            return resource
        group, _, version = kind["apiVersion"].rpartition("/")
        raise ApiError(f"failed to find resource referenced by paramKind: '{group}/{version}, Kind={kind['kind']}'")

    async def _parameters(self, source: Resource | None, wanted: Object | None, here: str) -> Sequence[Object | None]:
        """The policy is evaluated once for each."""
        if source is None or wanted is None:
            return (None,)
        storage, namespace = self.server.storage, wanted.get("namespace", here if source.namespaced else "")
        if source.namespaced and not namespace:
            raise ApiError("cannot use namespaced paramRef in policy binding that matches cluster-scoped resources")
        if namespace and not source.namespaced:
            raise ApiError("paramRef.namespace must not be provided for a cluster-scoped `paramKind`")
        if "name" in wanted:
            record = await storage.store.get(source.stored_as, Key(namespace, wanted["name"]))
            found = [record] if record else []
        else:
            selector, page = Selector.of(wanted["selector"]), await storage.store.scan(source.stored_as, namespace)
            found = [each for each in page.records if selector.matches(each.labels)]
        if not found and wanted["parameterNotFoundAction"] == "Deny":
            raise ApiError("no params found for policy binding with `Deny` parameterNotFoundAction")
        return [document.decode() for document in await storage.present(source, found)]
