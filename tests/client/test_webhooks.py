import asyncio
import socket

import pytest
from aiohttp import web

from kubette.api.ids import ENDPOINT_SLICES, SERVICES
from kubette.client.services import ServiceDialer
from kubette.client.webhooks import WebhookError
from tests.support.custom import webhook

HOOK = {"name": "hook", "namespace": "default"}


async def answer(http):
    match http.path:
        case "/hang":
            await asyncio.Future()
        case "/text":
            return web.Response(text="<html>")
        case "/moved":
            return web.Response(status=307, headers={"Location": "/echo"})
    return web.json_response({"path": http.path, "body": await http.json()})


async def test_a_call_by_url_gives_the_answer_or_says_why_not(api):
    call = api.running.plane.webhooks.call
    async with webhook(answer) as (port, bundle), webhook(answer) as (_, other_bundle):

        def at(path, trusted=bundle):
            return {"url": f"https://127.0.0.1:{port}{path}", "caBundle": trusted}

        assert await call(at("/echo"), {"a": 1}, 60) == {"path": "/echo", "body": {"a": 1}}
        for arguments, message in [
            ((at("/hang"), {}, 0.05), "deadline exceeded"),
            ((at("/text"), {}, 60), "not a JSON object: '<html>'"),
            ((at("/moved"), {}, 60), "status 307"),
            ((at("/echo"), {"a": "a" * 200}, 60, 100), "larger than 100 bytes"),
            ((at("/echo", other_bundle), {}, 60), "certificate verify failed"),
            ((at("/echo", "Cg=="), {}, 60), "unable to load root certificates"),
        ]:
            with pytest.raises(WebhookError, match=message):
                await call(*arguments)


async def test_a_service_is_called_under_its_cluster_name(api):
    call = api.running.plane.webhooks.call
    async with webhook(answer, "hook.default.svc") as (port, bundle):
        config = {"service": HOOK | {"port": port, "path": "/echo"}, "caBundle": bundle}
        with pytest.raises(WebhookError, match='services "hook" not found'):
            await call(config, {}, 60)
        await api.client.create(
            SERVICES, {"metadata": HOOK, "spec": {"type": "ExternalName", "externalName": "localhost"}}
        )
        assert (await call(config, {}, 60))["path"] == "/echo"


class Nodes:
    def node(self, name):
        self.dialled = [name]
        return self

    async def connect(self, address, port):
        self.dialled += [address, port]
        return socket.socket()


async def test_a_ready_pod_is_dialled_through_its_node(api):
    dialer = ServiceDialer(api.client, nodes := Nodes())
    await api.client.create(SERVICES, {"metadata": HOOK, "spec": {"ports": [{"name": "https", "port": 443}]}})
    with pytest.raises(OSError, match='no endpoints available for service "hook"'):
        await dialer.connect("default", "hook", 443)
    endpoints = [
        {
            "addresses": [f"10.244.0.{n}"],
            "conditions": {"ready": n == 2},
            "nodeName": f"n{n}",
            "targetRef": {"kind": "Pod"},
        }
        for n in (1, 2, 3)
    ]
    metadata = HOOK | {"labels": {"kubernetes.io/service-name": "hook"}}
    ports = [{"name": "metrics", "port": 8080}, {"name": "https", "port": 9443}]
    await api.client.create(
        ENDPOINT_SLICES, {"metadata": metadata, "addressType": "IPv4", "ports": ports, "endpoints": endpoints}
    )
    (await dialer.connect("default", "hook", 443)).close()
    assert nodes.dialled == ["n2", "10.244.0.2", 9443]
