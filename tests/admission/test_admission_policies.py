import asyncio
import json
import subprocess
import sys

import pytest

from kubette.api.ids import CLUSTER_ROLE_BINDINGS, CLUSTER_ROLES, CONFIG_MAPS, NAMESPACES, PODS, SECRETS
from kubette.api.ids import VALIDATING_ADMISSION_POLICIES as POLICIES
from kubette.api.ids import VALIDATING_ADMISSION_POLICY_BINDINGS as BINDINGS
from kubette.api.objects import Key
from kubette.api.request import User
from kubette.base.errors import UserError
from tests.support.admission import add_policy, config_map, failure, rule, try_out
from tests.support.custom import THINGS, causes, definition, install, thing, version
from tests.support.pods import pod

P = Key("", "p")
THING = {"apiVersion": "example.com/v1", "kind": "Thing"}


async def denial(api, obj=None, resource=CONFIG_MAPS):
    return (await failure(try_out(api, obj, resource))).message.partition("denied request: ")[2]


async def test_a_denial_has_the_message_and_reason_of_the_first_validation_that_fails(api):
    await add_policy(
        api,
        {
            "expression": "variables.size < 5",
            "messageExpression": "'%d in %s'.format([variables.size, namespaceObject.metadata.name])",
            "reason": "Forbidden",
        },
        {"expression": "variables.size != 4", "messageExpression": "string(object.absent)", "message": "unlucky"},
        "variables.size > 0",
        variables=[{"name": "size", "expression": "int(object.data.size)"}, {"name": "unused", "expression": "1 / 0"}],
        matchConditions=[{"name": "sized", "expression": "has(object.data)"}],
    )
    await try_out(api)
    await try_out(api, config_map(size="3"))
    error = await failure(try_out(api, config_map(size="7")))
    message = "ValidatingAdmissionPolicy 'p' with binding 'p' denied request: 7 in default"
    assert (error.code, error.reason, error.message) == (403, "Forbidden", f'configmaps "a" is forbidden: {message}')
    assert error.details["causes"] == [{"message": message}]
    assert await denial(api, config_map(size="4")) == "unlucky"
    assert await denial(api, config_map(size="0")) == "failed expression: variables.size > 0"
    assert "resulted in error: composited variable" in await denial(api, config_map(other="0"))
    await api.client.patch(POLICIES, P, {"spec": {"failurePolicy": "Ignore"}})
    await try_out(api, config_map(other="0"))
    await api.client.delete(BINDINGS, P)
    await try_out(api, config_map(size="7"))


async def test_a_binding_may_warn_and_audit_instead_and_narrow_the_policy(api):
    narrowed = {"excludeResourceRules": [rule(resourceNames=["exempt"])]}
    await add_policy(
        api,
        "true",
        {"expression": "false", "message": "no"},
        auditAnnotations=[
            {"key": "name", "valueExpression": "request.name"},
            {"key": "none", "valueExpression": "null"},
        ],
        binding={"validationActions": ["Warn", "Audit"], "matchResources": narrowed},
    )
    request = await try_out(api)
    assert request.warnings == ["Validation failed for ValidatingAdmissionPolicy 'p' with binding 'p': no"]
    (found,) = json.loads(request.audit_annotations.pop("validation.policy.admission.k8s.io/validation_failure"))
    assert (found["message"], found["expressionIndex"], request.audit_annotations) == ("no", 1, {"p/name": "a"})
    assert not (await try_out(api, config_map("exempt"))).warnings


async def test_every_parameter_must_agree(api):
    await add_policy(
        api,
        {
            "expression": "size(object.metadata.name) <= params.most",
            "messageExpression": "string(params.metadata.name)",
        },
        rules=[rule(), rule("namespaces")],
        paramKind=THING,
        binding={"paramRef": {"selector": {"matchLabels": {"use": "yes"}}, "parameterNotFoundAction": "Deny"}},
    )
    assert "failed to find resource referenced by paramKind: 'example.com/v1, Kind=Thing'" in await denial(api)
    await install(api, definition(version("v1", {"most": {"type": "integer"}})))
    assert "failed to configure binding: no params found" in await denial(api)
    for name, most, use in (("lax", 9, "yes"), ("tight", 2, "yes"), ("unused", 0, "no")):
        await api.client.create(THINGS, thing(name, most=most, metadata={"labels": {"use": use}}))
    await try_out(api, config_map("ab"))
    assert await denial(api, config_map("abc")) == "tight"
    assert "cannot use namespaced paramRef" in await denial(api, {"metadata": {"name": "n"}}, NAMESPACES)
    by_name = {"selector": None, "name": "absent", "parameterNotFoundAction": "Allow"}
    await api.client.patch(BINDINGS, P, {"spec": {"paramRef": by_name}})
    await try_out(api, config_map("abc"))


async def grant(api, verb, group, resource):
    name = {"name": f"{verb}-{resource}"}
    rules = [{"verbs": [verb], "apiGroups": [group], "resources": [resource]}]
    await api.client.create(CLUSTER_ROLES, {"metadata": name, "rules": rules})
    bound = {"roleRef": {"kind": "ClusterRole", **name}, "subjects": [{"kind": "User", "name": "ann"}]}
    await api.client.create(CLUSTER_ROLE_BINDINGS, {"metadata": name, **bound})
    await api.settle()
    return api.running.plane.client(User("ann"), "test")


async def test_a_policy_can_ask_what_the_user_may_do(api):
    await add_policy(api, "authorizer.group('').resource('secrets').namespace('default').check('get').allowed()")
    ann = await grant(api, "create", "", "configmaps")
    assert (await failure(ann.create(CONFIG_MAPS, config_map()))).code == 422
    await grant(api, "get", "", "secrets")
    await ann.create(CONFIG_MAPS, config_map())


async def test_whoever_chooses_parameters_must_be_allowed_to_read_them(api):
    await grant(api, "create", POLICIES.group, POLICIES.plural)
    ann = await grant(api, "create", BINDINGS.group, BINDINGS.plural)
    await add_policy(api, "true", paramKind={"apiVersion": "v1", "kind": "Secret"})
    policy = {"metadata": {"name": "mine"}, "spec": (await api.client.get(POLICIES, P))["spec"]}
    reference = {"name": "a", "parameterNotFoundAction": "Deny"}
    binding = {
        "metadata": {"name": "mine"},
        "spec": {"policyName": "p", "paramRef": reference, "validationActions": ["Deny"]},
    }
    assert await causes(ann.create(POLICIES, policy)) == {"spec.paramKind Forbidden"}
    assert await causes(ann.create(BINDINGS, binding)) == {"spec.paramRef Forbidden"}
    await grant(api, "get", "", "secrets")
    assert not await causes(ann.create(POLICIES, policy)) | await causes(ann.create(BINDINGS, binding))


async def test_a_costly_rule_is_stopped_while_other_requests_go_on(api):
    loop = "object.data.all(a, object.data.all(b, object.data.all(c, !object.data.text.contains(a + b + c))))"
    large = config_map(text="x" * 200_000, **{f"k{index}": "" for index in range(200)})
    await add_policy(api, loop)
    waiting = asyncio.create_task(denial(api, large))
    await asyncio.sleep(0)
    await try_out(api, resource=SECRETS)
    assert not waiting.done()
    assert await waiting == f"expression '{loop}' resulted in error: operation cancelled: actual cost limit exceeded"
    await api.client.patch(POLICIES, P, {"spec": {"validations": [{"expression": loop}] * 12}})
    assert "running out of cost budget" in await denial(api, large)


async def test_the_status_warns_of_expressions_that_do_not_fit_the_kinds(start_cluster):
    cluster = await start_cluster(nodes=0)
    await install(cluster, definition(version("v1", {"most": {"type": "integer"}})))
    await add_policy(
        cluster,
        "object.spec.replicas <= params.most && 'a' in object.metadata.labels",
        {"expression": "object.replicas > 1", "messageExpression": "string(params.least)"},
        rules=[rule("deployments", "apps"), rule("*", "batch")],
        paramKind=THING,
    )
    await cluster.settle()
    on_object, on_params = (await cluster.client.get(POLICIES, P))["status"]["typeChecking"]["expressionWarnings"]
    assert (on_object["fieldRef"], on_params["fieldRef"]) == (
        "spec.validations[1].expression",
        "spec.validations[1].messageExpression",
    )
    assert on_object["warning"].startswith("apps/v1, Kind=Deployment: ERROR: <input>:1:7: undefined field 'replicas'")
    await cluster.client.patch(POLICIES, P, {"spec": {"validations": [{"expression": "true"}]}})
    await cluster.settle()
    assert (await cluster.client.get(POLICIES, P))["status"] == {"observedGeneration": 2, "typeChecking": {}}


async def test_plugins_can_be_turned_off(start_cluster):
    api = await start_cluster(
        api_only=True, disable_admission_plugins=("ServiceAccount", "ValidatingAdmissionPolicy", "AlwaysDeny")
    )
    await add_policy(api, "false", rules=[rule("pods")])
    assert "volumes" not in (await api.client.create(PODS, pod()))["spec"]
    with pytest.raises(UserError, match="PodSecurity is in both"):
        await start_cluster(enable_admission_plugins=("PodSecurity",), disable_admission_plugins=("PodSecurity",))


def test_a_cluster_without_policies_never_loads_the_language():
    program = """
import asyncio, sys
from kubette.base.clock import VirtualClock
from kubette.cluster.running import running_cluster
from kubette.cluster.settings import Settings

async def main():
    async with running_cluster(Settings(), clock := VirtualClock()):
        await clock.settle()

asyncio.run(main())
sys.exit("kubette.cel" in sys.modules)
"""
    subprocess.run([sys.executable, "-c", program], check=True)
