"""OpenAPI as kubectl reads it, from a server that has only discovery besides."""

import asyncio
import json

import aiohttp
import pytest
from aiohttp import web
from aiohttp.test_utils import RawTestServer

from kubette.api.ids import CONFIG_MAPS, DEPLOYMENTS, ResourceId
from kubette.api.status import ApiError, NotFound
from kubette.apiserver.openapi import OpenApi
from kubette.registry.catalog import Catalog
from kubette.registry.resource import Part, Resource, Scale
from kubette.schema.model import Schema
from kubette.schema.openapi import descriptions
from tests.support.programs import require

WIDGET_SPEC = {
    "type": "object",
    "required": ["size", "note"],
    "properties": {
        "size": {"type": "integer", "description": "How large it is.", "minimum": 1},
        "note": {"type": "string", "nullable": True},
        "port": {"x-kubernetes-int-or-string": True, "anyOf": [{"type": "integer"}, {"type": "string"}]},
        "rows": {"type": "array", "nullable": True, "items": {"type": "string"}},
        "open": {
            "type": "object",
            "x-kubernetes-preserve-unknown-fields": True,
            "properties": {"a": {"type": "string"}},
        },
        "named": {"type": "object", "additionalProperties": True},
        "inner": {"type": "object", "x-kubernetes-embedded-resource": True, "properties": {}},
    },
}
WIDGETS = Resource(
    ResourceId("example.com", "v1", "widgets"),
    "Widget",
    custom_schema=Schema("object", published={"type": "object", "properties": {"spec": WIDGET_SPEC}}),
)


def discovery(catalog, path):
    if path == "/api":
        return {"versions": ["v1"]}
    if path == "/apis":
        ids = [each.id for each in catalog if each.id.group]
        versions = {each.group: {"groupVersion": each.api_version, "version": each.version} for each in ids}
        return {"groups": [{"name": name, "versions": [v], "preferredVersion": v} for name, v in versions.items()]}
    listed = [each for each in catalog if path in (f"/api/{each.id.api_version}", f"/apis/{each.id.api_version}")]
    if not listed:
        raise NotFound.route()
    resources = [
        {"name": each.id.plural, "kind": each.kind, "namespaced": True, "verbs": each.verbs} for each in listed
    ]
    return {"groupVersion": listed[0].id.api_version, "resources": resources}


@pytest.fixture
def catalog():
    served = Catalog()
    deployments = Resource(DEPLOYMENTS, "Deployment", subresources=[Part("status"), Scale(str)])
    served.add([Resource(CONFIG_MAPS, "ConfigMap"), deployments, WIDGETS])
    return served


@pytest.fixture
async def server(catalog):
    documents = OpenApi(catalog, "v1.34.3")

    async def handle(request):
        try:
            if request.path.startswith("/openapi/"):
                return await documents.respond(request)
            return web.json_response(discovery(catalog, request.path))
        except ApiError as error:
            return web.json_response(error.status(), status=error.code)

    async with RawTestServer(handle) as running:
        yield str(running.make_url("")).rstrip("/")


@pytest.fixture
def kubectl(server, tmp_path):
    (tmp_path / "kubeconfig").touch()
    command = [require("kubectl"), f"--kubeconfig={tmp_path}/kubeconfig", f"--cache-dir={tmp_path}", f"-s{server}"]

    async def run(*arguments, stdin=""):
        pipe = asyncio.subprocess.PIPE
        process = await asyncio.create_subprocess_exec(*command, *arguments, stdin=pipe, stdout=pipe, stderr=pipe)
        return b"".join(await process.communicate(stdin.encode())).decode()

    return run


@pytest.mark.parametrize("output", ["plaintext", "plaintext-openapiv2"])
async def test_explain(kubectl, output):
    built_in = await kubectl("explain", "deployments.spec.template.spec.containers.ports", "-o", output)
    assert "containerPort\t<integer> -required-" in built_in
    assert "Number of port to expose" in built_in
    assert "How large it is." in await kubectl("explain", "widgets.spec.size", "-o", output)
    assert "ownerReferences" in await kubectl("explain", "widgets.metadata", "-o", output)


async def test_kubectl_validates_the_items_of_a_list(kubectl):
    async def apply(kind, api_version, **fields):
        item = {"apiVersion": api_version, "kind": kind, "metadata": {"name": "a"}, **fields}
        manifest = json.dumps({"apiVersion": "v1", "kind": "List", "items": [item]})
        return await kubectl("apply", "--dry-run=client", "-f-", stdin=manifest)

    pod = {"containers": [{"name": "a", "resources": {"limits": {"cpu": 1}}}]}
    spec = {"selector": {}, "strategy": {"rollingUpdate": {"maxSurge": 1}}, "template": {"spec": pod}}
    assert "deployment.apps/a created" in await apply("Deployment", "apps/v1", spec=spec)
    assert 'unknown field "replica"' in await apply("Deployment", "apps/v1", spec=spec | {"replica": 1})
    widget = {"size": 1, "port": "http", "rows": None, "open": {"b": 1}, "named": {"c": []}}
    assert "widget.example.com/a created" in await apply("Widget", "example.com/v1", spec=widget)
    assert 'missing required field "size"' in await apply("Widget", "example.com/v1", spec={})


async def test_kubectl_leaves_the_validation_of_single_objects_to_the_server(kubectl):
    manifest = json.dumps({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "a"}, "typo": 1})
    assert "fieldValidation=Strict" in await kubectl("create", "-f-", "-v6", stdin=manifest)


async def test_documents_are_cached_until_their_resources_change(server, catalog):
    async with aiohttp.ClientSession(server) as session:

        async def get(path, **headers):
            response = await session.get(path, headers=headers, allow_redirects=False)
            await response.read()
            return response

        async def addresses():
            index = await (await get("/openapi/v3")).json()
            return {root: entry["serverRelativeURL"] for root, entry in index["paths"].items()}

        before, v2 = await addresses(), await get("/openapi/v2")
        apps = await get(before["apis/apps/v1"])
        assert "immutable" in apps.headers["Cache-Control"]
        assert "io.k8s.api.autoscaling.v1.Scale" in (await apps.json())["components"]["schemas"]
        assert (await get("/openapi/v2", **{"If-None-Match": v2.headers["ETag"]})).status == 304

        catalog.add([Resource(WIDGETS.id, "Widget", custom_schema=Schema("object"))])
        after = await addresses()
        assert [root for root in after if after[root] != before[root]] == ["apis/example.com/v1"]
        assert (await get(before["apis/example.com/v1"])).headers["Location"] == after["apis/example.com/v1"]
        changed = await (await get("/openapi/v2", **{"If-None-Match": v2.headers["ETag"]})).json()
        assert "properties" not in changed["definitions"]["com.example.v1.Widget"]

        catalog.remove(WIDGETS.id)
        assert (await get(after["apis/example.com/v1"])).status == 404


def test_descriptions_are_found_under_json_names():
    assert descriptions.describe("apimachinery.pkg.apis.meta.v1.ListMeta", "continue").startswith("continue may be")
    assert descriptions.describe("api.core.v1.NodeStatus", "noSuchField") == ""
    assert descriptions.describe("apimachinery.pkg.api.resource.Quantity") == ""
