"""Admission webhooks with match conditions, and admission policies. Each is confined to the scenario's namespace."""

import pytest

from tests.e2e.scenario import manifest, pod_template
from tests.e2e.webhooks import serve_webhook
from tests.support.admission import add, patching, rule

GROUP = "admissionregistration.k8s.io/v1"
both_kinds = pytest.mark.parametrize("kind", ["Mutating", "Validating"])


def only_here(k8s):
    return {"namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": k8s.namespace}}}


def conditions(*expressions):
    return [{"name": f"condition-{number}", "expression": each} for number, each in enumerate(expressions)]


def configuration(k8s, kind, respond, *expressions):
    hook = {
        "name": "hook.example.test",
        "clientConfig": serve_webhook(k8s, respond),
        "rules": [rule(operations=["CREATE"])],
        "sideEffects": "None",
        "admissionReviewVersions": ["v1"],
        "matchConditions": conditions(*expressions),
        **only_here(k8s),
    }
    return manifest(GROUP, f"{kind}WebhookConfiguration", k8s.namespace, webhooks=[hook])


def try_out(k8s, obj):
    return k8s.send("POST", k8s.path(obj), obj, dryRun="All")


def config_map(name):
    return manifest("v1", "ConfigMap", name, data={"from": "user"})


@pytest.mark.conformance("sig-api-machinery", "A webhook's match conditions are stored, and an update takes effect")
@both_kinds
def test_match_conditions_can_be_changed(k8s, kind):
    def refused():
        answers = {name: try_out(k8s, config_map(name)) for name in ("ant", "asp", "bee", "bat")}
        return {name for name, answer in answers.items() if "not today" in answer.body.get("message", "")}

    resource, before = f"{kind.lower()}webhookconfigurations", "object.metadata.name.startsWith('a')"
    k8s.create(configuration(k8s, kind, lambda _: {"allowed": False, "status": {"message": "not today"}}, before))
    assert k8s.get(resource, k8s.namespace)["webhooks"][0]["matchConditions"] == conditions(before)
    k8s.eventually(refused, {"ant", "asp"}.__eq__)
    after = conditions("object.metadata.name.startsWith('b')", "request.name.endsWith('t')")
    k8s.update(resource, k8s.namespace, lambda found: found["webhooks"][0].update(matchConditions=after))
    assert k8s.get(resource, k8s.namespace)["webhooks"][0]["matchConditions"] == after
    k8s.eventually(refused, {"bat"}.__eq__)


@pytest.mark.conformance("sig-api-machinery", "A webhook whose match condition does not compile is refused")
@both_kinds
def test_a_match_condition_must_compile(k8s, kind):
    broken = configuration(k8s, kind, lambda _: {"allowed": True}, "object.metadata.name ==")
    answer = k8s.send("POST", k8s.path(broken), broken)
    (cause,) = answer.body["details"]["causes"]
    assert (answer.code, cause["field"]) == (422, "webhooks[0].matchConditions[0].expression")
    assert "compilation failed" in answer.body["message"]


@pytest.mark.conformance("sig-api-machinery", "A mutating webhook never sees what its match condition leaves out")
def test_a_match_condition_spares_an_object_from_mutation(k8s):
    asked = []

    def respond(request):
        asked.append(request["name"])
        return {"allowed": True, **patching(add("/data/and", "webhook"))}

    k8s.create(configuration(k8s, "Mutating", respond, "object.metadata.name != 'spared'"))
    k8s.eventually(lambda: try_out(k8s, config_map("probe")).body["data"]["and"])
    assert k8s.create(config_map("spared"))["data"] == {"from": "user"}
    assert k8s.create(config_map("other"))["data"] == {"from": "user", "and": "webhook"}
    assert "spared" not in asked


def enforce(k8s, **spec):
    rules = [rule("deployments", "apps", operations=["CREATE", "UPDATE"])]
    spec["matchConstraints"] = {"resourceRules": rules}
    k8s.create(manifest(GROUP, "ValidatingAdmissionPolicy", k8s.namespace, spec=spec))
    binding = {"policyName": k8s.namespace, "validationActions": ["Deny"], "matchResources": only_here(k8s)}
    k8s.create(manifest(GROUP, "ValidatingAdmissionPolicyBinding", k8s.namespace, spec=binding))


def workload(replicas, kind="Deployment"):
    labels = {"app": kind.lower()}
    spec = {"replicas": replicas, "selector": {"matchLabels": labels}, "template": pod_template(labels)}
    return manifest("apps/v1", kind, "web", spec=spec)


def refusal(k8s, obj):
    return k8s.eventually(lambda: try_out(k8s, obj), lambda answer: answer.code == 422).body["message"]


@pytest.mark.conformance("sig-api-machinery", "An admission policy refuses the Deployments that fail it, and no more")
def test_a_policy_judges_deployments(k8s):
    enforce(
        k8s,
        validations=[
            {
                "expression": "object.spec.replicas < 3",
                "messageExpression": "string(object.spec.replicas) + ' is a lot'",
            },
            {"expression": f"namespaceObject.metadata.name == '{k8s.namespace}'"},
        ],
    )
    assert refusal(k8s, workload(3)).endswith("denied request: 3 is a lot")
    assert try_out(k8s, workload(3, "ReplicaSet")).code == 201
    k8s.create(workload(0))
    assert k8s.send("PUT", k8s.path("deployments", "web"), workload(4)).body["message"].endswith("4 is a lot")
    assert k8s.get("deployments", "web")["spec"]["replicas"] == 0


@pytest.mark.conformance("sig-api-machinery", "A policy's variables build on each other, and are computed only if used")
def test_a_policy_has_variables(k8s):
    variables = {"count": "object.spec.replicas", "even": "variables.count % 2 == 0", "unused": "object.spec.absent"}
    enforce(
        k8s,
        variables=[{"name": name, "expression": expression} for name, expression in variables.items()],
        validations=[
            {"expression": "variables.even", "message": "in pairs"},
            {"expression": "variables.count > 0", "message": "at least one"},
        ],
    )
    assert refusal(k8s, workload(1)).endswith("in pairs")
    assert refusal(k8s, workload(0)).endswith("at least one")
    assert try_out(k8s, workload(2)).code == 201
