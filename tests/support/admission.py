"""Admission webhooks and policies for tests."""

import base64
import json

from aiohttp import web

from kubette.api.ids import CONFIG_MAPS, VALIDATING_ADMISSION_POLICIES, VALIDATING_ADMISSION_POLICY_BINDINGS
from kubette.api.request import Options, Request
from kubette.api.status import ApiError


def rule(resource="configmaps", group="", version="v1", operations=("*",), **more):
    return {
        "operations": [*operations],
        "apiGroups": [group],
        "apiVersions": [version],
        "resources": [resource],
        **more,
    }


def config_map(name="a", namespace="default", labels=None, **data):
    return {"metadata": {"name": name, "namespace": namespace, "labels": labels}, "data": data}


async def try_out(cluster, obj=None, resource=CONFIG_MAPS):
    """A dry run of a create. The request comes back with its warnings and annotations."""
    obj = obj or config_map()
    request = Request(
        "create", resource, obj["metadata"].get("namespace", ""), options=Options.of(dryRun="All"), body=obj
    )
    await cluster.client.send(request)
    return request


async def failure(call):
    try:
        await call
    except ApiError as error:
        return error
    raise AssertionError("it was admitted")


def patching(*operations):
    return {"patchType": "JSONPatch", "patch": base64.b64encode(json.dumps(operations).encode()).decode()}


def add(path, value):
    return {"op": "add", "path": path, "value": value}


class Hooks:
    """One server for many webhooks. Each is a function from the AdmissionRequest to fields of the response."""

    def __init__(self, cluster):
        self._cluster, self._answers = cluster, {}
        self.calls, self.port, self.bundle = [], 0, ""

    @property
    def called(self):
        return [name for name, _ in self.calls]

    async def __call__(self, http):
        review, name = await http.json(), http.path[1:]
        self.calls.append((name, request := review.pop("request")))
        answer = self._answers[name](request)
        answer = await answer if hasattr(answer, "__await__") else answer
        if isinstance(answer, web.Response):
            return answer
        return web.json_response(review | {"response": {"uid": request["uid"], "allowed": True, **(answer or {})}})

    async def add(self, resource, name, answer=lambda _: None, **fields):
        self._answers[name] = answer
        hook = {
            "name": f"{name}.example.com",
            "clientConfig": {"url": f"https://127.0.0.1:{self.port}/{name}", "caBundle": self.bundle},
            "rules": [rule()],
            "sideEffects": "None",
            "admissionReviewVersions": ["v1"],
            "timeoutSeconds": 30,
        }
        await self._cluster.client.create(resource, {"metadata": {"name": name}, "webhooks": [hook | fields]})


async def add_policy(cluster, *validations, name="p", rules=None, binding=None, **spec):
    """A validation may be just its expression. The binding has the policy's name, and denies."""
    spec["validations"] = [{"expression": each} if isinstance(each, str) else each for each in validations]
    spec.setdefault("matchConstraints", {"resourceRules": rules or [rule()]})
    await cluster.client.create(VALIDATING_ADMISSION_POLICIES, {"metadata": {"name": name}, "spec": spec})
    bound = {"policyName": name, "validationActions": ["Deny"], **(binding or {})}
    await cluster.client.create(VALIDATING_ADMISSION_POLICY_BINDINGS, {"metadata": {"name": name}, "spec": bound})
