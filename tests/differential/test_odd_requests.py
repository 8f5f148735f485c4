"""Options, methods and subresource writes that no manifest reaches, sent to upstream and to kubette."""

import pytest

from tests.support.rest import MERGE, Rest

CORE = "/api/v1/namespaces/default"
MAPS, ONE = f"{CORE}/configmaps", f"{CORE}/configmaps/one"
CLAIMS = "/apis/resource.k8s.io/v1/namespaces/default/resourceclaims"
LEVELS = "/apis/flowcontrol.apiserver.k8s.io/v1/prioritylevelconfigurations"
CIDRS = "/apis/networking.k8s.io/v1/servicecidrs"
DRY = "?dryRun=All"
DEVICE = {"driver": "example.test", "pool": "p", "device": "d"}
EVENT = {"involvedObject": {"namespace": "default"}}
TEMPLATE = {"metadata": {"labels": {"a": "b"}}, "spec": {"containers": [{"name": "c", "image": "i"}]}}
STORED = {
    MAPS: {},
    f"{CORE}/events": EVENT,
    f"{CORE}/replicationcontrollers": {"spec": {"template": TEMPLATE}},
    CLAIMS: {"spec": {"devices": {"requests": [{"name": "r", "exactly": {"deviceClassName": "c"}}]}}},
    LEVELS: {"spec": {"type": "Limited", "limited": {"limitResponse": {"type": "Reject"}}}},
    CIDRS: {"spec": {"cidrs": ["10.200.0.0/24"]}},
}


def meta(name="new", **more):
    return {"metadata": {"name": name, **more}}


def allocated(devices=(), **result):
    allocation = {"devices": {"results": [DEVICE | {"request": "r", **result}]}}
    return "PATCH", f"{CLAIMS}/one/status{DRY}", {"status": {"allocation": allocation, "devices": list(devices)}}


def accepting(view):
    return f"application/json;as={view};v=v1;g=meta.k8s.io"


REQUESTS = [
    *(("GET", f"{MAPS}?{query}") for query in (f"limit={2**63}", "timeoutSeconds=x", "timeout=x", "timeout=1m0.5s")),
    *(("GET", f"{path}resourceVersion=x") for path in (f"{MAPS}?", f"{MAPS}?watch=1&", f"{ONE}?")),
    ("GET", f"{MAPS}?fieldSelector=="),
    ("GET", f"{MAPS}?labelSelector={','.join(f'!k{n}' for n in range(5000))}"),
    ("GET", f"{ONE}?export=true"),
    ("HEAD", ONE),
    ("GET", MAPS, None, accepting("PartialObjectMetadata")),
    ("GET", ONE, None, accepting("PartialObjectMetadataList")),
    ("GET", ONE, None, f"{accepting('Table')};q=0.5,application/json"),
    ("GET", f"{MAPS}?watch=1&timeoutSeconds=1", None, "application/yaml"),
    *(("POST", MAPS + DRY, meta(resourceVersion=version)) for version in ("0", "5", "x")),
    *(("POST", MAPS, meta(name, resourceVersion=version)) for name, version in (("a", "0"), ("b", "5"), ("C", "5"))),
    ("POST", MAPS + DRY, meta("one", generateName="x")),
    ("POST", MAPS + DRY, meta(deletionTimestamp="2020-01-01T00:00:00Z")),
    ("POST", f"{CORE}/events{DRY}", EVENT | meta(finalizers=["plain"])),
    ("POST", f"/apis/coordination.k8s.io/v1/namespaces/default/leases{DRY}", meta(finalizers=["plain"])),
    ("POST", f"/apis/node.k8s.io/v1/runtimeclasses{DRY}", {"handler": "h"} | meta(finalizers=["plain"])),
    ("POST", f"/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations{DRY}", meta(finalizers=["plain"])),
    ("PUT", ONE + DRY, meta("one", resourceVersion="x")),
    *(("PUT", f"{MAPS}/absent", body) for body in (meta("absent"), meta("other"), {"metadata": 1})),
    *(("DELETE", f"{ONE}{DRY}&{query}") for query in ("uid=x", "resourceVersion=1", "propagationPolicy=")),
    *(("DELETE", ONE, body) for body in ({"kind": "Pod", "apiVersion": "v1"}, {"gracePeriodSeconds": "x"})),
    ("DELETE", f"{CORE}/events/one{DRY}&propagationPolicy=Orphan"),
    ("PATCH", f"{CORE}/replicationcontrollers/one/scale{DRY}", {"metadata": {"uid": "x"}}),
    *(("PATCH", f"{path}/one/status{DRY}", meta("one", labels={"-": "-"})) for path in (CLAIMS, LEVELS, CIDRS)),
    *(
        ("POST", path, {"spec": spec}, accept)
        for path, spec in (
            ("/apis/authorization.k8s.io/v1/selfsubjectrulesreviews", {"namespace": "default"}),
            (f"{CORE}/serviceaccounts/none/token", {}),
        )
        for accept in (accepting("Table"), f"{accepting('Table')},application/json")
    ),
    ("PATCH", f"{LEVELS}/one/status{DRY}", {"status": {"conditions": [{}, {}]}}),
    allocated(adminAccess=True),
    allocated([DEVICE, DEVICE]),
    allocated([DEVICE | {"networkData": {"ips": ["10.0.0.7/24", "10.0.0.7"]}}]),
]


@pytest.fixture(scope="module")
def clients(servers):
    clients = [Rest(server.kubeconfig) for server in servers]
    for client in clients:
        for path, content in STORED.items():
            client.call("POST", path, meta("one") | content)
    return clients


def outcome(client, method, path, body=None, accept="application/json"):
    headers = {"Accept": accept, "Content-Type": MERGE if method == "PATCH" else "application/json"}
    code, answer, _ = client.send(method, path, body, headers)
    if code == 406 or not answer:
        return code
    details = answer.get("details", {})
    causes = {(cause.get("field"), cause.get("reason")) for cause in details.get("causes", ())}
    return code, answer["kind"], answer.get("reason"), causes, details.get("retryAfterSeconds"), set(answer["metadata"])


@pytest.mark.parametrize("asked", REQUESTS, ids=lambda asked: f"{asked[0]} {asked[1].rpartition('/')[2][:40]}")
def test_the_outcome_is_upstreams(clients, asked):
    reference, kubette = clients
    assert outcome(kubette, *asked) == outcome(reference, *asked)
