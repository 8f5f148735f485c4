"""What OpenAPI says of custom resources, and how fields that no schema knows are named."""

import pytest

from tests.support.clusters import wait_until
from tests.support.rest import Rest

OPEN = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
SCHEMAS = {
    "open": OPEN,
    "described": OPEN | {"description": "d", "properties": {"spec": {"type": "string"}}},
    "nested": {"type": "object", "properties": {"spec": OPEN | {"properties": {"a": {"type": "string"}}}}},
    "nullable": {"type": "object", "required": ["spec"], "properties": {"spec": {"type": "string", "nullable": True}}},
    "embedded": {"type": "object", "properties": {"spec": OPEN | {"x-kubernetes-embedded-resource": True}}},
}


@pytest.mark.parametrize("name", SCHEMAS)
def test_a_custom_schema_in_v2(servers, name):
    def published(api):
        version = {"name": "v1", "served": True, "storage": True, "schema": {"openAPIV3Schema": SCHEMAS[name]}}
        names = {"plural": name, "kind": name.title()}
        spec = {"group": "example.test", "scope": "Cluster", "names": names, "versions": [version]}
        path = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"
        api.call("POST", path, {"metadata": {"name": f"{name}.example.test"}, "spec": spec})
        found = wait_until(lambda: api.call("GET", "/openapi/v2")["definitions"].get(f"test.example.v1.{name.title()}"))
        return found | {"properties": found.get("properties", {}).get("spec")}

    reference, kubette = (published(Rest(server.kubeconfig)) for server in servers)
    assert kubette == reference


@pytest.mark.parametrize(
    "spec", [b'"odd": 1, "paused": true, "paused": true', b'"paused": true, "paused": true, "odd": 1']
)
def test_unknown_and_duplicate_fields_are_named_in_order(servers, spec):
    path, body = "/apis/apps/v1/namespaces/default/deployments", b'{"spec": {%b}}' % spec
    reference, kubette = (Rest(each.kubeconfig).send("POST", path, body, fieldValidation="Strict") for each in servers)
    assert kubette.body["message"] == reference.body["message"]


@pytest.mark.parametrize(("method", "form"), [("POST", "application/yaml"), ("PATCH", "application/apply-patch+yaml")])
def test_a_key_that_yaml_repeats_is_named_by_its_line(servers, method, form):
    path = "/api/v1/namespaces/default/configmaps" + "/twice" * (method == "PATCH")
    body = b"apiVersion: v1\nkind: ConfigMap\nmetadata: {name: twice}\ndata:\n  a: x\n  a: z\n"
    for server in servers:
        options = {"fieldValidation": "Strict", "fieldManager": "m"}
        code, status, _ = Rest(server.kubeconfig).send(method, path, body, {"Content-Type": form}, **options)
        assert code == 400 and 'line 6: key "a" already set in map' in status["message"]
