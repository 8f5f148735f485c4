"""The table, the decoders and OpenAPI, judged by upstream's API server."""

import json

import pytest

from kubette.schema.bodies import parse_yaml
from kubette.schema.builtin import schema_of
from kubette.schema.decode import DecodeError, decode
from kubette.schema.openapi import Served, ServedSubresource, v2_document, v3_document
from kubette.schema.protobuf import parse_protobuf
from kubette.schema.table import PATH, PREFIX
from tests.support.programs import require
from tools.generate_schema import generate
from tools.generate_schema.overlay import NEWER_FIELDS
from tools.generate_schema.reference import reference_api

PROTOBUF = "application/vnd.kubernetes.protobuf"
PODS = "/api/v1/namespaces/default/pods"

POD_TEMPLATE = b"""
apiVersion: v1
kind: PodTemplate
metadata: {name: rich, labels: {a: null}, annotations: {}, finalizers: []}
template:
  metadata: {creationTimestamp: "2024-01-01T01:02:03.9+02:00"}
  spec:
    hostNetwork: false
    priority: -5
    nodeName: ""
    automountServiceAccountToken: false
    affinity: {nodeAffinity: {}}
    volumes:
    - {name: a, emptyDir: {sizeLimit: 1.5Gi}}
    - {name: b, configMap: {name: settings, optional: false}}
    - {name: c, projected: {sources: []}}
    containers:
    - name: a
      image: a
      args: ["", null]
      resources: {limits: {cpu: 0.5, memory: 1e3}}
      env: [{name: A, valueFrom: {resourceFieldRef: {resource: limits.cpu}}}]
      livenessProbe: {httpGet: {port: http}}
      readinessProbe: {grpc: {port: 80}}
      securityContext: {runAsUser: 0, supplemental: 1}
"""
DEFINITION = b"""
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: widgets.example.com}
spec:
  group: example.com
  scope: Namespaced
  names: {plural: widgets, kind: Widget}
  versions:
  - name: v1
    served: true
    storage: true
    subresources: {status: {}}
    schema:
      openAPIV3Schema:
        type: object
        properties:
          size: {type: number, minimum: -1.5, maximum: 10, default: 0, enum: [0, 2.5]}
          tags: {type: array, items: {type: string, nullable: false}}
          named: {type: object, additionalProperties: {type: integer}}
          open: {type: object, additionalProperties: true}
"""
OTHERS = {
    "/api/v1/namespaces/default/secrets": b"{apiVersion: v1, kind: Secret, metadata: {name: s}, data: {a: YR==, b: }}",
    "/apis/rbac.authorization.k8s.io/v1/clusterroles": b"""
        {apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: empty}, rules: []}""",
    "/apis/coordination.k8s.io/v1/namespaces/default/leases": b"""
        {apiVersion: coordination.k8s.io/v1, kind: Lease, metadata: {name: l},
         spec: {renewTime: "2024-01-01T01:02:03.000004-01:00", holderIdentity: ""}}""",
    "/apis/apps/v1/namespaces/default/controllerrevisions": b"""
        {apiVersion: apps/v1, kind: ControllerRevision, metadata: {name: r}, data: {a: [null, {}]}}""",
    "/api/v1/namespaces/default/events": b"""
        {apiVersion: v1, kind: Event, metadata: {name: e}, involvedObject: {namespace: default}, count: 0}""",
}
WRITTEN = {
    "/api/v1/namespaces/default/podtemplates": POD_TEMPLATE,
    "/apis/apiextensions.k8s.io/v1/customresourcedefinitions": DEFINITION,
    **OTHERS,
}


@pytest.fixture(scope="module")
def upstream():
    require("kube-apiserver")
    require("etcd")
    with reference_api() as reference:
        yield reference


@pytest.fixture(scope="module")
def table(upstream):
    """Made before any test adds a custom resource."""
    return generate(upstream)


def decoded(obj):
    return decode(schema_of(obj["apiVersion"], obj["kind"]), obj)


def assert_within(ours, theirs, path=""):
    """Defaulting only adds fields, or fills empty ones."""
    if isinstance(ours, dict):
        for key, value in ours.items():
            assert key in theirs, f"{path}.{key}"
            assert_within(value, theirs[key], f"{path}.{key}")
    elif isinstance(ours, list):
        for mine, other in zip(ours, theirs, strict=True):
            assert_within(mine, other, f"{path}[]")
    elif ours is not None and ".status." not in path:
        assert ours == theirs, path


def without(value, *keys):
    if isinstance(value, dict):
        dropped = {key for key in keys if not isinstance(value.get(key), dict) or not value[key]}
        return {key: without(member, *keys) for key, member in value.items() if key not in dropped}
    return [without(item, *keys) for item in value] if isinstance(value, list) else value


def test_the_committed_table_is_what_the_generator_makes(table):
    assert PATH.read_text() == table


@pytest.mark.usefixtures("table")
@pytest.mark.parametrize("path", WRITTEN)
def test_decoding_agrees_with_what_upstream_stores(upstream, path):
    obj = parse_yaml(WRITTEN[path])
    reply = upstream.request(path, obj, PROTOBUF)
    stored = decoded(parse_protobuf(reply))
    assert stored["kind"] == obj["kind"], stored
    assert_within(decoded(obj), stored)
    if obj["kind"] != "CustomResourceDefinition":  # Its status changes meanwhile.
        assert stored == upstream.json(f"{path}/{obj['metadata']['name']}")


@pytest.mark.parametrize(
    "path",
    [
        "/api/v1/namespaces",
        "/api/v1/services",
        "/apis/rbac.authorization.k8s.io/v1/clusterroles",
        "/apis/rbac.authorization.k8s.io/v1/clusterrolebindings",
        "/apis/flowcontrol.apiserver.k8s.io/v1/prioritylevelconfigurations",
        "/apis/apiregistration.k8s.io/v1/apiservices",
    ],
)
def test_protobuf_and_json_of_the_same_objects_decode_alike(upstream, path):
    listing = upstream.json(path)
    snapshot = f"{path}?resourceVersionMatch=Exact&resourceVersion={listing['metadata']['resourceVersion']}"
    assert listing["items"]
    assert decoded(listing) == listing
    assert decoded(parse_protobuf(upstream.request(snapshot, accept=PROTOBUF)))["items"] == listing["items"]


def test_a_list_inside_a_map_is_unwrapped(upstream):
    spec = {"user": "u", "extra": {"a": ["1", "2"], "b": []}, "nonResourceAttributes": {"path": "/", "verb": "get"}}
    reply = upstream.request("/apis/authorization.k8s.io/v1/subjectaccessreviews", {"spec": spec}, PROTOBUF)
    assert decoded(parse_protobuf(reply))["spec"] == spec


@pytest.mark.parametrize(
    "pod",
    [
        {"spec": []},
        {"metadata": {"name": 1}},
        {"metadata": {"labels": {"a": True}}},
        {"metadata": {"labels": []}},
        {"metadata": {"creationTimestamp": 1}},
        {"spec": {"hostNetwork": "true"}},
        {"spec": {"priority": 2**31}},
        {"spec": {"priority": 1.5}},
        {"spec": {"priority": "1"}},
        {"spec": {"containers": {}}},
        {"spec": {"containers": ["a"]}},
        {"spec": {"containers": [{"args": [1]}]}},
        {"spec": {"containers": [{"ports": [{"containerPort": "80"}]}]}},
        {"spec": {"containers": [{"lifecycle": {"preStop": {"tcpSocket": {"port": True}}}}]}},
        {"spec": {"overhead": {"cpu": "1 core"}}},
        {"spec": {"overhead": {"cpu": []}}},
    ],
    ids=json.dumps,
)
def test_errors_read_like_upstreams(upstream, pod):
    with pytest.raises(DecodeError) as error:
        decode(schema_of("v1", "Pod"), pod)
    assert upstream.json(PODS, pod)["message"].endswith(str(error.value).partition(" (at ")[0])


def served_by(upstream, root):
    group, _, version = root.partition("/")[2].rpartition("/")
    listed = upstream.json(f"/{root}")["resources"]

    def subresources(plural):
        for entry in listed:
            if entry["name"].startswith(f"{plural}/"):
                kind = (entry.get("group", group), entry.get("version", version), entry["kind"])
                yield ServedSubresource(entry["name"].partition("/")[2], tuple(entry["verbs"]), *kind)

    return [
        Served(group, version, r["name"], r["kind"], r["namespaced"], tuple(r["verbs"]), tuple(subresources(r["name"])))
        for r in listed
        if "/" not in r["name"]
    ]


def assert_same_definitions(ours, theirs):
    ignored = ("description", "x-kubernetes-unions", "default")
    for name, definition in ours.items():
        newer = NEWER_FIELDS.get(name.removeprefix(PREFIX), ())
        if name.endswith(".DeleteOptions") or (newer and name not in theirs):
            continue
        expected = without(theirs[name], *ignored)
        assert unshielded(without(definition, *ignored), newer) == unshielded(expected, ()), name


def unshielded(value, dropped):
    if isinstance(value, dict):
        merged = value | value.get("allOf", [{}])[0] if isinstance(value.get("allOf"), list) else value
        return {key: unshielded(member, dropped) for key, member in merged.items() if key not in ("allOf", *dropped)}
    return value


@pytest.mark.parametrize("root", ["api/v1", "apis/apps/v1", "apis/apiextensions.k8s.io/v1", "apis/resource.k8s.io/v1"])
def test_openapi_agrees_with_upstreams(upstream, root):
    served = served_by(upstream, root)
    ours, theirs = v3_document(served, "v1.34.3"), upstream.json(f"/openapi/v3/{root}")
    assert_same_definitions(ours["components"]["schemas"], theirs["components"]["schemas"])
    assert_same_definitions(v2_document(served, "v1.34.3")["definitions"], upstream.json("/openapi/v2")["definitions"])
    for path, item in ours["paths"].items():
        for method in item.keys() - {"parameters"}:
            for key in ("operationId", "x-kubernetes-action", "x-kubernetes-group-version-kind"):
                assert item[method][key] == theirs["paths"][path][method][key], (path, method)
