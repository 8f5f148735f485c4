"""An extension server on loopback, behind a Service and an APIService."""

import asyncio
import base64
import json
import socket
import ssl

import aiohttp
import pytest
from aiohttp import web

from kubette.api.conditions import condition_of
from kubette.api.ids import API_SERVICES, CONFIG_MAPS, SERVICES, ResourceId
from kubette.api.objects import Key
from kubette.api.status import ServiceUnavailable
from kubette.base.pki import Authority, present
from tests.support.rest import Rest

GROUP = "birds.example.test"
NAME, ROOT, BIRDS = Key("", f"v1.{GROUP}"), f"/apis/{GROUP}/v1", ResourceId(GROUP, "v1", "birds")


async def answer(request):
    if request.path == ROOT:
        birds = {"name": "birds", "singularName": "bird", "kind": "Bird", "namespaced": True, "verbs": ["get", "list"]}
        return web.json_response({"kind": "APIResourceList", "groupVersion": f"{GROUP}/v1", "resources": [birds]})
    if request.path.endswith("/song"):
        await (song := web.WebSocketResponse()).prepare(request)
        await song.send_str((await song.receive_str()).upper())
        return song
    seen = {
        "client": request.get_extra_info("peercert")["subject"][0][0][1],
        "user": request.headers.getall("X-Remote-User"),
        "groups": request.headers.getall("X-Remote-Group"),
        "authorization": request.headers.get("Authorization"),
        "body": await request.text(),
    }
    return web.json_response({"kind": "Bird", "apiVersion": f"{GROUP}/v1", "metadata": {"name": "robin"}, "seen": seen})


async def availability(api):
    await api.settle()
    return condition_of(await api.client.get(API_SERVICES, NAME), "Available")["reason"]


@pytest.fixture
async def extended(api):
    """It trusts only what the cluster publishes for extension servers."""
    published = (await api.client.get(CONFIG_MAPS, Key("kube-system", "extension-apiserver-authentication")))["data"]
    authority, tls = Authority.create("birds"), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.verify_mode = ssl.CERT_REQUIRED
    tls.load_verify_locations(cadata=published["requestheader-client-ca-file"])
    present(tls, authority.issue_server("birds", ["birds.default.svc"]))
    await (runner := web.ServerRunner(web.Server(answer), shutdown_timeout=0.1)).setup()
    await web.SockSite(runner, bound := socket.create_server(("127.0.0.1", 0)), ssl_context=tls).start()
    service = {"namespace": "default", "name": "birds"}
    spec = {"group": GROUP, "version": "v1", "groupPriorityMinimum": 10, "versionPriority": 10}
    spec |= {
        "service": service | {"port": bound.getsockname()[1]},
        "caBundle": base64.b64encode(authority.certificate).decode(),
    }
    await api.client.create(API_SERVICES, {"metadata": {"name": NAME.name}, "spec": spec})
    assert await availability(api) == "ServiceNotFound"
    await api.client.create(
        SERVICES, {"metadata": service, "spec": {"type": "ExternalName", "externalName": "localhost"}}
    )
    assert await availability(api) == "Passed"
    api.runner = runner
    yield api
    await runner.cleanup()


async def test_kubectl_finds_its_resources_and_it_learns_who_calls(extended):
    seen = json.loads(await extended.kubectl("get", "bird", "robin", "--output=json"))["seen"]
    assert (seen["client"], seen["user"]) == ("front-proxy-client", ["kubette-admin"])
    assert "system:masters" in seen["groups"]


async def test_a_caller_cannot_claim_another_identity_or_leak_a_token(extended):
    headers = {"X-Remote-User": "root", "X-Remote-Group": "wheel", "Authorization": "Bearer secret"}
    send = Rest(extended.kubeconfig).send
    seen = (await asyncio.to_thread(send, "POST", f"{ROOT}/namespaces/default/birds", b"egg", headers)).body["seen"]
    assert (seen["user"], "wheel" in seen["groups"], seen["authorization"]) == (["kubette-admin"], False, None)
    assert seen["body"] == "egg"
    assert (await asyncio.to_thread(send, "GET", f"{ROOT}/birds", None, {"Impersonate-User": "nobody"})).code == 403
    assert (await asyncio.to_thread(send, "GET", f"{ROOT}/namespaces/a/birds/../../b/birds")).code == 400


async def test_components_reach_it_too(extended):
    assert (await extended.client.get(BIRDS, Key("default", "robin")))["seen"]["user"] == ["kubette-admin"]


async def test_a_websocket_passes_through(extended):
    url, tls = f"{extended.url}{ROOT}/namespaces/default/birds/robin/song", Rest(extended.kubeconfig).tls
    async with aiohttp.ClientSession() as session, session.ws_connect(url, ssl=tls) as song:
        await song.send_str("tweet")
        assert await song.receive_str() == "TWEET"


async def test_one_that_stops_answering_becomes_unavailable_and_the_rest_goes_on(extended):
    await extended.runner.cleanup()
    await extended.advance(30)
    assert await availability(extended) == "FailedDiscoveryCheck"
    with pytest.raises(ServiceUnavailable):
        await extended.client.get(BIRDS, Key("default", "robin"))
    assert "v1.apps" in await extended.kubectl("get", "apiservices")


async def test_a_service_proxy_does_not_lead_to_the_host(extended):
    port = (await extended.client.get(API_SERVICES, NAME))["spec"]["service"]["port"]
    await extended.client.patch(SERVICES, Key("default", "birds"), {"spec": {"ports": [{"port": port}]}})
    path = f"/api/v1/namespaces/default/services/https:birds:{port}/proxy/"
    refused = await asyncio.to_thread(Rest(extended.kubeconfig).send, "GET", path)
    assert (refused.code, "no endpoints available" in refused.body["message"]) == (503, True)
