import asyncio
import base64
import ssl

import aiohttp
import pytest

from kubette.api.ids import DEPLOYMENTS, ResourceId
from kubette.registry.resource import Part, Resource, Scale
from kubette.schema.bodies import parse_yaml
from kubette.schema.model import Schema
from kubette.schema.openapi import descriptions
from tests.support.clusters import Kubectl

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
    custom_schema=Schema(
        "object", preserves_unknown=True, published={"type": "object", "properties": {"spec": WIDGET_SPEC}}
    ),
)


@pytest.fixture
async def catalog(api):
    served = api.running.plane.catalog
    served.add([Resource(DEPLOYMENTS, "Deployment", subresources=[Part("status"), Scale(str)]), WIDGETS])
    return served


@pytest.fixture
def kubectl(api, catalog):
    async def run(*words, stdin=None):
        done = await asyncio.to_thread(Kubectl(api.kubeconfig).run, *words, stdin=stdin)
        return done.stdout + done.stderr

    return run


@pytest.fixture
def tls(api, tmp_path):
    config = parse_yaml(api.kubeconfig.read_bytes())
    user, authority = config["users"][0]["user"], config["clusters"][0]["cluster"]["certificate-authority-data"]
    credential = tmp_path / "credential.pem"
    credential.write_bytes(b"".join(base64.b64decode(user[f"client-{part}-data"]) for part in ("certificate", "key")))
    context = ssl.create_default_context(cadata=base64.b64decode(authority).decode())
    context.load_cert_chain(credential)
    return context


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
        manifest = {"apiVersion": "v1", "kind": "List", "items": [item]}
        return await kubectl("apply", "-f-", stdin=manifest)

    pod = {"containers": [{"name": "a", "resources": {"limits": {"cpu": 1}}}]}
    spec = {"selector": {}, "strategy": {"rollingUpdate": {"maxSurge": 1}}, "template": {"spec": pod}}
    assert "deployment.apps/a created" in await apply("Deployment", "apps/v1", spec=spec)
    pod["containers"].append({"name": "b"})
    assert await apply("Deployment", "apps/v1", spec=spec) == "deployment.apps/a configured\n"
    assert 'unknown field "replica"' in await apply("Deployment", "apps/v1", spec=spec | {"replica": 1})
    widget = {"size": 1, "port": "http", "rows": None, "open": {"b": 1}, "named": {"c": []}}
    assert "widget.example.com/a created" in await apply("Widget", "example.com/v1", spec=widget)
    assert 'missing required field "size"' in await apply("Widget", "example.com/v1", spec={})


async def test_kubectl_leaves_the_validation_of_single_objects_to_the_server(kubectl):
    manifest = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "a"}, "typo": 1}
    assert 'strict decoding error: unknown field "typo"' in await kubectl("create", "-f-", stdin=manifest)


async def test_documents_are_cached_until_their_resources_change(api, tls, catalog):
    async with aiohttp.ClientSession(api.url) as session:

        async def get(path, **headers):
            response = await session.get(path, headers=headers, allow_redirects=False, ssl=tls)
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
