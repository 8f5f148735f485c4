"""Which requests of tokens and joined nodes are approved, and which numbers nodes get."""

import asyncio
import base64

import pytest

from kubette.api.ids import CERTIFICATE_SIGNING_REQUESTS, CONFIG_MAPS, NODES
from kubette.api.objects import Key, key_of
from kubette.api.request import User
from kubette.api.status import Forbidden
from kubette.base.pki import new_key, signing_request
from kubette.control.node_numbers import NUMBERS, REGISTER, reserve_numbers
from kubette.rules.certificates import API_CLIENT, KUBELET_CLIENT, KUBELET_SERVING
from kubette.rules.identities import node_user
from kubette.rules.machines import JOINED, JOINERS, JOINING_KEY, NETWORK_GROUP, tls_name
from tests.support.clusters import local_cluster

NODES_GROUP = ["system:nodes"]
TOKEN = User("system:bootstrap:abcdef", (JOINERS,))


@pytest.fixture
async def cluster(tmp_path):
    async with local_cluster(tmp_path) as cluster:
        grant = ["--clusterrole=system:node-bootstrapper", f"--group={JOINERS}"]
        await cluster.kubectl("create", "clusterrolebinding", "joining", *grant)
        yield cluster


async def verdicts(cluster, user, *requests):
    client, keys = cluster.running.plane.client(user, "tests"), []
    for signer, name, groups, hosts, *key in requests:
        pem = signing_request(key[0] if key else new_key(), name, groups, hosts)
        usages = ["digital signature", "server auth" if signer == KUBELET_SERVING else "client auth"]
        spec = {"signerName": signer, "usages": usages, "request": base64.b64encode(pem).decode()}
        request = {"metadata": {"generateName": "request-"}, "spec": spec}
        keys.append(key_of(await client.create(CERTIFICATE_SIGNING_REQUESTS, request)))
    await cluster.settle()
    found = [await cluster.client.get(CERTIFICATE_SIGNING_REQUESTS, key) for key in keys]
    return ["".join(condition["type"] for condition in each["status"].get("conditions", ())) for each in found]


async def test_of_those_who_want_a_name_one_gets_it_and_only_its_key_may_ask_again(cluster):
    requests = [(KUBELET_CLIENT, "system:node:far", NODES_GROUP, [], new_key()) for _ in range(3)]
    first = await verdicts(cluster, TOKEN, *requests)
    assert sorted(first) == ["Approved", "Denied", "Denied"]
    assert await verdicts(cluster, TOKEN, *requests) == first
    others = [(KUBELET_CLIENT, f"system:node:{name}", NODES_GROUP, []) for name in ("node-0", "Not_A_Name", "")]
    assert await verdicts(cluster, TOKEN, *others) == ["Denied"] * 3


async def test_a_joined_node_gets_its_own_three_certificates_and_no_other(cluster):
    own = [
        (KUBELET_CLIENT, "system:node:far", NODES_GROUP, []),
        (KUBELET_SERVING, "system:node:far", NODES_GROUP, [tls_name("far")]),
        (API_CLIENT, "kubette:network:far", [NETWORK_GROUP], []),
    ]
    others = [
        (KUBELET_SERVING, "system:node:far", NODES_GROUP, [tls_name("node-0")]),
        (KUBELET_SERVING, "system:node:far", NODES_GROUP, [tls_name("far"), "kubernetes"]),
        (API_CLIENT, "kubette:network:other", [NETWORK_GROUP], []),
        (API_CLIENT, "kubette:network:far", [NETWORK_GROUP, "system:nodes"], []),
        (API_CLIENT, "system:kube-proxy", [NETWORK_GROUP], []),
    ]
    assert await verdicts(cluster, TOKEN, *own) == ["Approved", "", ""]
    assert await verdicts(cluster, node_user("far"), *own, *others) == ["Approved"] * 3 + [""] * 5
    await cluster.client.delete(NODES, Key("", "far"))
    itself = cluster.running.plane.client(node_user("far"), "tests")
    await itself.create(NODES, {"metadata": {"name": "far", "annotations": {JOINED: "true"}}})
    with pytest.raises(Forbidden, match=JOINING_KEY):
        await itself.patch(NODES, Key("", "far"), {"metadata": {"annotations": {JOINING_KEY: "any"}}})
    assert await verdicts(cluster, node_user("far"), *own) == [""] * 3


async def test_numbers_are_unique_and_are_used_again_only_when_none_is_left(cluster):
    client = cluster.client
    given = await asyncio.gather(*(reserve_numbers(client, [name, "node-0"]) for name in "abc"))
    kept = {second for _, second in given}
    assert len({first for first, _ in given}) == 3 and len(kept) == 1
    full = {f"gone-{number}": str(number) for number in NUMBERS if number not in kept}
    register = await client.get(CONFIG_MAPS, REGISTER)
    await client.update(CONFIG_MAPS, register | {"data": full | {"node-0": str(*kept)}})
    assert not kept & {*await reserve_numbers(client, ["new", "newer"])}
    assert {*await reserve_numbers(client, ["node-0"])} == kept
