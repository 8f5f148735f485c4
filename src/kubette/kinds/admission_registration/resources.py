"""The resources of admissionregistration.k8s.io, and who may point a policy at which parameters."""

from kubette.api.fields import Field
from kubette.api.ids import VALIDATING_ADMISSION_POLICIES, VALIDATING_ADMISSION_POLICY_BINDINGS
from kubette.api.objects import Key, Object, dig
from kubette.kinds.admission_registration import policy_rules, webhooks
from kubette.kinds.admission_registration.expressions import in_thread
from kubette.kinds.admission_registration.matching import default_matching
from kubette.kinds.dependencies import Dependencies
from kubette.registry.columns import AGE, NAME, column, field_column
from kubette.registry.resource import USER_METADATA, Part, Resource, Strategy, Write, spec_of
from kubette.rules.access import Access


def _default_policy(policy: Object) -> None:
    policy["spec"].setdefault("failurePolicy", "Fail")
    default_matching(policy["spec"].get("matchConstraints"))


def _param_kind(policy: Object) -> str:
    kind = policy["spec"].get("paramKind")
    return "<unset>" if kind is None else f"{kind['apiVersion']}/{kind['kind']}"


def _param_reference(binding: Object) -> str:
    reference = binding["spec"].get("paramRef", {})
    if "name" in reference:
        return f"{reference.get('namespace', '*')}/{reference['name']}"
    if (selector := reference.get("selector")) is None:
        return "<unset>"
    # Upstream shows Go's debugging form here.
    labels = "".join(f"{key}: {value}," for key, value in sorted(selector.get("matchLabels", {}).items()))
    requirements = "".join(
        f"LabelSelectorRequirement{{Key:{each['key']},Operator:{each['operator']},"
        f"Values:[{' '.join(each.get('values', ()))}],}},"
        for each in selector.get("matchExpressions", ())
    )
    return (
        f"&LabelSelector{{MatchLabels:map[string]string{{{labels}}},"
        f"MatchExpressions:[]LabelSelectorRequirement{{{requirements}}},}}"
    )


class _ParameterGuard:
    """A policy can reveal its parameters in messages, so whoever chooses them must be allowed to read them."""

    def __init__(self, dependencies: Dependencies) -> None:
        self._storage, self._catalog = dependencies.storage, dependencies.catalog
        self._authorizer = dependencies.authorizer

    async def examine_policy(self, write: Write, root: Field) -> None:
        await in_thread(policy_rules.policy)(write, root)
        kind = root["spec"]["paramKind"]
        if root.findings.errors or not kind or kind.value == kind.old:
            return
        if not await self._may_read(write, kind.value, "*", "*"):
            kind.forbidden(
                f'user {write.request.user.name} must have "get" permission on all objects of the referenced '
                f"paramKind (kind={kind.value['kind']}, apiVersion={kind.value['apiVersion']})"
            )

    async def examine_binding(self, write: Write, root: Field) -> None:
        reference, name = root["spec"]["paramRef"], root["spec"]["policyName"]
        if root.findings.errors or not reference or (reference.value == reference.old and not name.changed):
            return
        policy = await self._storage.store.get(str(VALIDATING_ADMISSION_POLICIES), Key("", name.value))
        kind = dig(policy.decode(), "spec", "paramKind") if policy else None
        if not await self._may_read(write, kind, reference.value.get("namespace", ""), reference.value.get("name", "")):
            what = "on the object referenced by paramRef" if kind else "for all groups, versions and resources"
            reference.forbidden(f'user {write.request.user.name} does not have "get" permission {what}')

    async def _may_read(self, write: Write, kind: Object | None, namespace: str, name: str) -> bool:
        """What cannot be resolved yet could turn out to be anything."""
        group = plural = "*"
        if kind:
            group = kind["apiVersion"].rpartition("/")[0]
            if resource := self._catalog.of_kind(kind["apiVersion"], kind["kind"]):
                plural = resource.id.plural
        return (await self._authorizer.decide(Access(write.request.user, "get", group, plural, "", namespace, name)))[0]


def resources(dependencies: Dependencies) -> list[Resource]:
    guard = _ParameterGuard(dependencies)
    status = Part("status", (("spec",), *USER_METADATA), validate=policy_rules.policy_status)
    policy = Resource(
        VALIDATING_ADMISSION_POLICIES,
        "ValidatingAdmissionPolicy",
        Strategy(
            default=_default_policy,
            generation=spec_of,
            examine=guard.examine_policy,
            any_finalizer=True,
            unconditional_update=False,
        ),
        namespaced=False,
        categories=("api-extensions",),
        subresources=(status,),
        columns=(
            NAME,
            column("Validations", lambda policy: len(policy["spec"].get("validations", ())), "integer"),
            column("ParamKind", _param_kind),
            AGE,
        ),
    )
    binding = Resource(
        VALIDATING_ADMISSION_POLICY_BINDINGS,
        "ValidatingAdmissionPolicyBinding",
        Strategy(
            default=lambda binding: default_matching(binding["spec"].get("matchResources")),
            generation=spec_of,
            validate=policy_rules.binding,
            examine=guard.examine_binding,
            any_finalizer=True,
            unconditional_update=False,
        ),
        namespaced=False,
        categories=("api-extensions",),
        columns=(NAME, field_column("PolicyName", "spec.policyName"), column("ParamRef", _param_reference), AGE),
    )
    return [webhooks.MUTATING, webhooks.VALIDATING, policy, binding]
