import asyncio
from functools import partial

import pytest
from aiohttp import web

from kubette.admission.dynamic import plugin
from kubette.api.conditions import condition_of
from kubette.api.ids import (
    CONFIG_MAPS,
    DEPLOYMENTS,
    HORIZONTAL_POD_AUTOSCALERS,
    NAMESPACES,
    NODES,
    PODS,
    SECRETS,
    SERVICE_ACCOUNTS,
    SERVICES,
)
from kubette.api.ids import MUTATING_WEBHOOK_CONFIGURATIONS as MUTATING
from kubette.api.ids import VALIDATING_WEBHOOK_CONFIGURATIONS as VALIDATING
from kubette.api.objects import Key
from kubette.api.request import Request
from kubette.base.errors import UserError
from tests.support.admission import Hooks, add, config_map, failure, patching, rule, try_out
from tests.support.clusters import local_cluster
from tests.support.custom import webhook
from tests.support.pods import container, pod

A = Key("default", "a")
EVERYTHING = [rule("*/*", "*", "*")]


def deny(_):
    return {"allowed": False}


def hang(_):
    return asyncio.Future()


@pytest.fixture
async def hooks(api):
    async with webhook(served := Hooks(api)) as (served.port, served.bundle):
        yield served


async def test_each_operation_is_described_and_patches_are_stored(api, hooks):
    await hooks.add(MUTATING, "m", lambda request: request["object"] and patching(add("/data/by", "hook")))
    await hooks.add(VALIDATING, "v", admissionReviewVersions=["v9", "v1beta1"])
    created = await api.client.create(
        CONFIG_MAPS, {"metadata": {"generateName": "a-", "namespace": "default"}, "data": {"k": "1"}}
    )
    assert created["data"] == {"k": "1", "by": "hook"}
    key = Key("default", created["metadata"]["name"])
    await api.client.patch(CONFIG_MAPS, key, {"data": {"k": "2"}})
    await api.client.delete(CONFIG_MAPS, key)

    mutating, validating, _, update, _, deletion = (request for _, request in hooks.calls)
    assert "name" not in mutating
    assert (validating["name"], validating["object"]["data"]) == (key.name, created["data"])
    assert validating["kind"] == {"group": "", "version": "v1", "kind": "ConfigMap"}
    assert validating["userInfo"]["username"] == "kubette-admin"
    assert (update["oldObject"]["data"]["k"], update["object"]["data"]["k"]) == ("1", "2")
    assert (update["operation"], update["options"]["kind"]) == ("UPDATE", "UpdateOptions")
    assert (deletion["object"], deletion["oldObject"]["data"]["k"], deletion["dryRun"]) == (None, "2", False)


async def test_a_denial_keeps_its_status_warnings_and_annotations(api, hooks):
    status = {"code": 409, "reason": "Conflict", "message": "not today"}
    notes = {"warnings": ["careful"], "auditAnnotations": {"seen": "yes", "not a key": "no"}}
    await hooks.add(VALIDATING, "v", lambda request: {"allowed": request["dryRun"], "status": status, **notes})
    request = await try_out(api)
    assert (request.warnings, request.audit_annotations) == (["careful"], {"v.example.com/seen": "yes"})
    error = await failure(api.client.create(CONFIG_MAPS, config_map()))
    assert (error.code, error.reason) == (409, "Conflict")
    assert error.message == 'admission webhook "v.example.com" denied the request: not today'
    await api.client.delete(VALIDATING, Key("", "v"))
    await api.client.create(CONFIG_MAPS, config_map())


async def test_only_the_webhooks_that_select_a_request_are_called(api, hooks):
    def conditions(*expressions):
        return [{"name": f"c{index}", "expression": each} for index, each in enumerate(expressions)]

    await api.client.create(NAMESPACES, {"metadata": {"name": "team", "labels": {"team": "a"}}})
    for name, fields in {
        "yes-all": {"rules": EVERYTHING},
        "yes-condition": {"matchConditions": conditions("request.namespace == 'team'", "object.data.k == '1'")},
        "yes-allowed": {"matchConditions": conditions("authorizer.requestResource.check('create').allowed()")},
        "yes-namespace": {"namespaceSelector": {"matchLabels": {"team": "a"}}},
        "yes-object": {"objectSelector": {"matchLabels": {"app": "web"}}},
        "no-condition": {"matchConditions": conditions("object.absent == 1", "false")},
        "no-ignored": {"matchConditions": conditions("object.absent == 1"), "failurePolicy": "Ignore"},
        "no-namespace": {"namespaceSelector": {"matchLabels": {"team": "b"}}},
        "no-object": {"objectSelector": {"matchLabels": {"app": "db"}}},
        "no-operation": {"rules": [rule(operations=["UPDATE"])]},
        "no-rules": {"rules": []},
        "no-scope": {"rules": [rule("*", scope="Cluster")]},
        "no-subresource": {"rules": [rule("*/status")]},
    }.items():
        await hooks.add(MUTATING, name, **fields)
    await try_out(api, config_map(namespace="team", labels={"app": "web"}, k="1"))
    assert hooks.called == ["yes-all", "yes-allowed", "yes-condition", "yes-namespace", "yes-object"]
    await hooks.add(VALIDATING, "broken", matchConditions=conditions("object.absent == 1"))
    error = await failure(try_out(api))
    assert error.code == 403
    assert "expression 'object.absent == 1' resulted in error: no such key: absent" in error.message


async def test_an_equivalent_version_is_converted_both_ways(api, hooks):
    rules = [rule("horizontalpodautoscalers", "autoscaling")]
    await hooks.add(MUTATING, "exact", deny, rules=rules, matchPolicy="Exact")
    await hooks.add(MUTATING, "m", lambda _: patching(add("/spec/targetCPUUtilizationPercentage", 42)), rules=rules)
    spec = {"maxReplicas": 3, "scaleTargetRef": {"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"}}
    created = await api.client.create(HORIZONTAL_POD_AUTOSCALERS, {"metadata": A._asdict(), "spec": spec})
    assert created["spec"]["metrics"][0]["resource"]["target"]["averageUtilization"] == 42
    ((_, request),) = hooks.calls
    assert (request["object"]["apiVersion"], request["requestKind"]["version"]) == ("autoscaling/v1", "v2")


async def test_later_changes_bring_back_built_in_plugins_and_the_hooks_that_ask(api, hooks):
    await api.client.create(SERVICE_ACCOUNTS, {"metadata": {"name": "default", "namespace": "default"}})
    again = {"rules": [rule("pods")], "reinvocationPolicy": "IfNeeded"}
    await hooks.add(MUTATING, "a-again", **again)
    await hooks.add(MUTATING, "b-once", rules=[rule("pods")])
    await hooks.add(
        MUTATING, "c-inject", lambda _: patching(add("/spec/containers/-", container("side"))), rules=[rule("pods")]
    )
    created = await api.client.create(PODS, pod())
    assert hooks.called == ["a-again", "b-once", "c-inject", "a-again"]
    main, side = created["spec"]["containers"]
    assert side["volumeMounts"] == main["volumeMounts"]
    assert (side["imagePullPolicy"], len(created["spec"]["volumes"])) == ("IfNotPresent", 1)


async def test_subresources_and_connections_are_sent_with_their_own_kinds(api, hooks):
    labelled = {"metadata": {"labels": {"app": "a"}}, "spec": {"containers": [container()]}}
    spec = {"selector": {"matchLabels": {"app": "a"}}, "template": labelled}
    await api.client.create(DEPLOYMENTS, {"metadata": A._asdict(), "spec": spec})
    await hooks.add(MUTATING, "m", lambda _: patching(add("/spec/replicas", 2)), rules=[rule("*/scale", "apps")])
    await api.client.patch(DEPLOYMENTS, A, {"spec": {"replicas": 9}}, "scale")
    assert (await api.client.get(DEPLOYMENTS, A))["spec"]["replicas"] == 2

    await hooks.add(VALIDATING, "v", deny, rules=[rule("pods/proxy", operations=["CONNECT"])])
    error = await failure(api.client.send(Request("get", PODS, *A, "proxy", remainder="/health")))
    assert (error.code, error.message) == (
        400,
        'admission webhook "v.example.com" denied the request without explanation',
    )
    assert hooks.calls[-1][1]["object"] == {"kind": "PodProxyOptions", "apiVersion": "v1", "path": "/health"}


async def test_a_webhook_behind_a_service_is_reached(api):
    async with webhook(hooks := Hooks(api), "hook.default.svc") as (port, bundle):
        place = {"name": "hook", "namespace": "default"}
        await api.client.create(
            SERVICES, {"metadata": place, "spec": {"type": "ExternalName", "externalName": "localhost"}}
        )
        await hooks.add(
            VALIDATING, "v", deny, clientConfig={"service": place | {"port": port, "path": "/v"}, "caBundle": bundle}
        )
        assert "denied the request" in (await failure(try_out(api))).message


async def test_validating_webhooks_are_called_at_the_same_time(api, hooks):
    both = asyncio.Barrier(2)

    async def meet(_):
        await both.wait()

    for name in ("a", "b"):
        await hooks.add(VALIDATING, name, meet)
    await try_out(api)
    assert sorted(hooks.called) == ["a", "b"]


async def test_nonsense_is_named_or_ignored_as_the_failure_policy_says(api, hooks):
    answers = []
    await hooks.add(MUTATING, "strict", lambda _: answers[0](), rules=[rule("secrets")])
    await hooks.add(MUTATING, "lax", lambda _: answers[0](), failurePolicy="Ignore")
    for answer, message in [
        (lambda: web.Response(text="<html>"), "not a JSON object"),
        (lambda: web.Response(status=503), "status 503"),
        (lambda: web.json_response({}), "webhook response was absent"),
        (
            lambda: web.json_response({"response": {"allowed": True}}),
            "expected webhook response of admission.k8s.io/v1",
        ),
        (lambda: {"uid": "other"}, "expected response.uid="),
        (lambda: {"allowed": "yes"}, "allowed"),
        (lambda: {"allowed": False, "status": {"details": {"causes": 1}}}, "causes"),
        (lambda: {"patch": "e30="}, "response.patch but not response.patchType"),
        (lambda: {"patch": "e30=", "patchType": "JSONPatch"}, "undecodable patch"),
        (lambda: patching(add("/a", 1)) | {"patchType": "Merge"}, 'unsupported patch type "Merge"'),
    ]:
        answers[:] = [answer]
        error = await failure(try_out(api, resource=SECRETS))
        assert error.message.startswith('Internal error occurred: failed calling webhook "strict.example.com": ')
        assert message in error.message
        noted = (await try_out(api)).audit_annotations
        assert noted["failed-open.mutation.webhook.admission.k8s.io/round_0_index_0"] == "lax.example.com"
    for operation in (add("/no/where", 1), add("/data", 1), add("", None), add("/data", {"k": "x" * 2**22})):
        answers[:] = [lambda operation=operation: patching(operation)]
        assert "returned a patch that cannot be applied" in (await failure(try_out(api))).message


async def test_a_webhook_that_hangs_holds_up_only_its_own_requests(api, hooks, monkeypatch):
    await hooks.add(VALIDATING, "slow", hang, timeoutSeconds=1)
    waiting = asyncio.create_task(failure(try_out(api)))
    await try_out(api, resource=SECRETS)
    assert not waiting.done()
    assert "context deadline exceeded" in (await waiting).message

    await hooks.add(MUTATING, "slower", hang, failurePolicy="Ignore")
    monkeypatch.setattr(plugin, "MOST_SECONDS", 0.05)
    assert (await failure(try_out(api))).code == 504


async def test_a_cluster_starts_again_and_can_be_repaired_while_its_webhook_is_down(tmp_path):
    start = partial(local_cluster, tmp_path, data_dir=tmp_path / "data")
    async with start(nodes=2) as first, webhook(hooks := Hooks(first)) as (hooks.port, hooks.bundle):
        await hooks.add(MUTATING, "gone", rules=EVERYTHING)
        await first.settle()
    with pytest.raises(UserError, match=r"node-2 may not join: .*gone.example.com"):
        async with start(nodes=3):
            pass
    async with start(nodes=1) as second:
        assert "failed calling webhook" in (await failure(try_out(second))).message
        await second.client.delete(MUTATING, Key("", "gone"))
        await second.advance(60)
        await second.client.create(PODS, pod())
        await second.advance(5)
        assert (await second.client.get(PODS, Key("default", "pod")))["status"]["phase"] == "Running"
        assert condition_of(await second.client.get(NODES, Key("", "node-0")), "Ready")["status"] == "True"
