import base64

import pytest
from cryptography import x509

from kubette.api.ids import CERTIFICATE_SIGNING_REQUESTS as CSRS
from kubette.api.ids import CLUSTER_ROLE_BINDINGS
from kubette.api.objects import Key
from kubette.api.request import User
from kubette.base.pki import Credential, encode_key, new_key
from kubette.rules.certificates import API_CLIENT, KUBELET_CLIENT, KUBELET_SERVING
from tests.support.callers import signing_request
from tests.support.rbac import binding

NODE = "system:node:a", ["system:nodes"]


@pytest.fixture
async def cluster(start_cluster):
    return await start_cluster(nodes=0, controllers=("csrapproving", "csrsigning", "csrcleaner"))


async def status_of(cluster, name):
    await cluster.settle()
    return (await cluster.client.get(CSRS, Key("", name)))["status"]


async def decided(cluster, request, verdict="Approved"):
    csr = await cluster.client.create(CSRS, request)
    await cluster.client.update(
        CSRS, csr | {"status": {"conditions": [{"type": verdict, "status": "True"}]}}, "approval"
    )
    return await status_of(cluster, csr["metadata"]["name"])


async def test_an_approved_request_becomes_a_working_identity(cluster, whoami):
    key = new_key()
    await cluster.client.create(
        CSRS, signing_request("ann", API_CLIENT, "ann", ["team"], key=key, expirationSeconds=600)
    )
    assert await status_of(cluster, "ann") == {}
    await cluster.kubectl("certificate", "approve", "ann")
    pem = base64.b64decode((await status_of(cluster, "ann"))["certificate"])
    user = await whoami(cluster, credential=Credential(pem, encode_key(key)))
    assert (user["username"], user["groups"]) == ("ann", ["team", "system:authenticated"])
    certificate = x509.load_pem_x509_certificate(pem)
    assert (certificate.not_valid_after_utc - certificate.not_valid_before_utc).total_seconds() == 600 + 300


@pytest.mark.parametrize(
    ("signer", "subject", "usages", "hosts", "outcome"),
    [
        (KUBELET_SERVING, NODE, ["digital signature", "server auth"], ["a"], "signed"),
        (KUBELET_SERVING, NODE, ["digital signature", "server auth"], [], "failed"),
        (KUBELET_CLIENT, NODE, ["digital signature", "client auth"], ["a"], "failed"),
        (KUBELET_CLIENT, ("system:node:a", ["system:masters"]), ["digital signature", "client auth"], [], "failed"),
        (API_CLIENT, ("ann", []), ["client auth", "cert sign"], [], "failed"),
        ("example.com/other", ("ann", []), ["client auth"], [], "left"),
    ],
)
async def test_each_signer_signs_only_what_it_is_for(cluster, signer, subject, usages, hosts, outcome):
    status = await decided(cluster, signing_request("r", signer, *subject, usages, hosts))
    assert ("certificate" in status) == (outcome == "signed")
    assert (status["conditions"][-1]["type"] == "Failed") == (outcome == "failed")


async def test_a_nodes_request_is_approved_once_the_requester_has_the_permission(cluster):
    await cluster.client.create(CLUSTER_ROLE_BINDINGS, binding("ask", "system:node-bootstrapper", "joiner"))
    await cluster.settle()
    request = signing_request("a", KUBELET_CLIENT, *NODE, ["digital signature", "client auth"])
    await cluster.running.plane.client(User("joiner"), "test").create(CSRS, request)
    for permission, approved in (("selfnodeclient", False), ("nodeclient", True)):
        role = f"system:certificates.k8s.io:certificatesigningrequests:{permission}"
        await cluster.client.create(CLUSTER_ROLE_BINDINGS, binding(permission, role, "joiner"))
        assert ("certificate" in await status_of(cluster, "a")) == approved


async def test_finished_requests_go_after_an_hour_and_waiting_ones_after_a_day(cluster):
    await cluster.client.create(CSRS, signing_request("waiting", API_CLIENT, "ann"))
    await decided(cluster, signing_request("issued", API_CLIENT, "ann"))
    assert "certificate" not in await decided(cluster, signing_request("denied", API_CLIENT, "ann"), "Denied")
    for seconds, left in ((3599, 3), (1, 1), (23 * 3600, 0)):
        await cluster.advance(seconds)
        assert len(await cluster.client.list(CSRS)) == left
