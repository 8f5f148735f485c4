import base64
import json

import jwt
import pytest

from kubette.api.ids import NODES, PODS, SECRETS, SERVICE_ACCOUNTS
from kubette.api.objects import Key
from kubette.api.timestamps import format_time
from kubette.rules.tokens import ISSUER

ROBOT = Key("default", "robot")
HOLDERS = {"Pod": PODS, "Secret": SECRETS, "Node": NODES}


def named(name, namespace="default", **meta):
    return {"metadata": {"name": name, "namespace": namespace, **meta}}


async def issue(cluster, **spec):
    if not await cluster.client.find(SERVICE_ACCOUNTS, ROBOT):
        await cluster.client.create(SERVICE_ACCOUNTS, named("robot"))
    return (await cluster.client.act(SERVICE_ACCOUNTS, ROBOT, "token", {"spec": spec}))["status"]["token"]


async def test_a_token_expires_on_the_clusters_clock(api, whoami):
    token = await issue(api, expirationSeconds=600)
    await api.advance(660)
    assert (await whoami(api, token=token))["username"] == "system:serviceaccount:default:robot"
    await api.advance(1)
    assert await whoami(api, token=token) is None


async def test_a_token_ends_with_its_account_and_does_not_pass_to_a_new_one(api, whoami):
    token = await issue(api)
    assert await whoami(api, token=token)
    await api.client.delete(SERVICE_ACCOUNTS, ROBOT)
    assert await whoami(api, token=token) is None
    assert await whoami(api, token=await issue(api))
    assert await whoami(api, token=token) is None


@pytest.mark.parametrize("lingers", [False, True])
@pytest.mark.parametrize("kind", HOLDERS)
async def test_a_bound_token_ends_with_its_object(api, whoami, kind, lingers):
    await issue(api)
    key = Key("" if kind == "Node" else "default", "holder")
    spec = {"serviceAccountName": "robot", "containers": [{"name": "c", "image": "i"}]} if kind == "Pod" else {}
    await api.client.create(
        HOLDERS[kind], named(key.name, key.namespace, finalizers=["a/b"] * lingers) | {"spec": spec}
    )
    token = await issue(api, boundObjectRef={"apiVersion": "v1", "kind": kind, "name": "holder"})
    await api.client.delete(HOLDERS[kind], key)
    assert bool(await whoami(api, token=token)) == lingers
    await api.advance(61)
    assert await whoami(api, token=token) is None


async def test_tokens_for_others_and_from_others_are_refused(api, start_cluster, whoami):
    good, foreign = await issue(api), await issue(await start_cluster(api_only=True))
    unsigned = jwt.encode(jwt.decode(good, options={"verify_signature": False}), None, "none")
    for token in (await issue(api, audiences=["vault"]), foreign, unsigned, good[:-8], "é.é.é", ".."):
        assert await whoami(api, token=token) is None


async def test_a_token_may_come_as_a_websocket_subprotocol(api, whoami):
    encoded = base64.urlsafe_b64encode((await issue(api)).encode()).decode().rstrip("=")
    offer = f"v5.channel.k8s.io, base64url.bearer.authorization.k8s.io.{encoded}"
    assert (await whoami(api, [("Sec-WebSocket-Protocol", offer)]))["username"].endswith(":robot")


async def test_others_can_verify_a_token_through_issuer_discovery(api, call):
    token = await issue(api)
    discovered = (await call(api, "GET", "/.well-known/openid-configuration", token=token)).body
    keys = (await call(api, "GET", discovered["jwks_uri"].removeprefix(api.url), token=token)).body
    key = jwt.PyJWKSet.from_dict(keys)[jwt.get_unverified_header(token)["kid"]].key
    algorithms = discovered["id_token_signing_alg_values_supported"]
    assert jwt.decode(token, key, algorithms, audience=ISSUER, issuer=discovered["issuer"])["sub"].endswith(":robot")


async def test_a_secret_is_filled_with_a_token_that_lasts_as_long_as_it_does(start_cluster, whoami):
    cluster = await start_cluster(nodes=0)
    await issue(cluster)

    async def token_in(name, account="robot"):
        secret = named(name, annotations={"kubernetes.io/service-account.name": account})
        await cluster.client.create(SECRETS, secret | {"type": "kubernetes.io/service-account-token"})
        await cluster.settle()
        filled = await cluster.client.find(SECRETS, Key("default", name))
        assert filled is None or filled["data"].keys() == {"token", "ca.crt", "namespace"}
        return filled and base64.b64decode(filled["data"]["token"]).decode()

    first, second = await token_in("first"), await token_in("second")
    assert await token_in("orphan", "absent") is None
    await cluster.client.delete(SECRETS, Key("default", "first"))
    assert await whoami(cluster, token=first) is None
    assert (await whoami(cluster, token=second))["username"] == "system:serviceaccount:default:robot"
    await cluster.client.delete(SERVICE_ACCOUNTS, ROBOT)
    await cluster.settle()
    assert await cluster.client.list(SECRETS, "default") == []


async def test_bootstrap_tokens(api, whoami):
    async def user_with(changes):
        data = {"token-id": "abcdef", "token-secret": "0123456789abcdef", "usage-bootstrap-authentication": "true"}
        secret = named("bootstrap-token-abcdef", "kube-system") | {"type": "bootstrap.kubernetes.io/token"}
        await api.client.delete(SECRETS, Key("kube-system", "bootstrap-token-abcdef"))
        await api.client.create(SECRETS, secret | {"stringData": data | changes})
        return await whoami(api, token="abcdef.0123456789abcdef")

    assert await user_with(
        {"auth-extra-groups": "system:bootstrappers:a", "expiration": format_time(api.clock.now() + 1)}
    ) == {
        "username": "system:bootstrap:abcdef",
        "groups": ["system:bootstrappers", "system:bootstrappers:a", "system:authenticated"],
    }
    for changes in (
        {"token-secret": "fedcba9876543210"},
        {"token-id": "fedcba"},
        {"usage-bootstrap-authentication": "false"},
        {"auth-extra-groups": "system:masters"},
        {"expiration": format_time(api.clock.now() - 1)},
        {"expiration": "tomorrow"},
    ):
        assert await user_with(changes) is None


async def test_kubectl_makes_a_token_and_says_whose_it_is(api):
    await api.kubectl("create", "serviceaccount", "robot")
    token = (await api.kubectl("create", "token", "robot", "--duration=20m")).strip()
    await api.kubectl("config", "set-credentials", "robot", f"--token={token}")
    answer = json.loads(await api.kubectl("auth", "whoami", "--user=robot", "--output=json"))
    assert answer["status"]["userInfo"]["username"] == "system:serviceaccount:default:robot"
