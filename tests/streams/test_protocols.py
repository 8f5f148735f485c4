"""Refusals, and the WebSocket protocols that kubectl does not speak."""

import asyncio
import base64
import contextlib
import json

import aiohttp
import pytest

from kubette.api.ids import PODS
from tests.support.pods import container, pod
from tests.support.rest import Rest

PODS_PATH = "/api/v1/namespaces/default/pods"
UPGRADE = {"Connection": "Upgrade", "Upgrade": "SPDY/3.1"}
EXEC = "pod/exec?command=work&stdout=1&stderr=1"


@pytest.fixture
async def rest(cluster):
    script = {"exec": json.dumps({"work": {"stdout": "out", "exit_code": 3}}), "logs": "hello"}
    for each in (
        pod(script=script),
        pod(container("a"), container("b"), name="two"),
        pod(name="homeless", nodeName="", schedulerName="nobody"),
        pod(name="finished", script={"exit-code": 0}, restartPolicy="Never"),
    ):
        await cluster.client.create(PODS, each)
    await cluster.advance(5)
    return Rest(cluster.kubeconfig)


@contextlib.asynccontextmanager
async def websocket(rest, path, *protocols):
    async with aiohttp.ClientSession(headers=rest.headers) as session:
        url = f"https://{rest.address}{PODS_PATH}/{path}"
        async with session.ws_connect(url, protocols=protocols, ssl=rest.tls) as connection:
            assert connection.protocol == (protocols[-1] if protocols else None)
            yield connection


async def test_refusals(rest):
    not_found = 'Internal error occurred: unable to upgrade connection: container not found ("main")'
    for path, headers, code, message in [
        ("absent/exec", UPGRADE, 404, 'pods "absent" not found'),
        ("homeless/exec", UPGRADE, 400, "pod homeless does not have a host assigned"),
        ("homeless/portforward", {}, 400, "pod homeless does not have a host assigned"),
        ("pod/attach?container=other", UPGRADE, 400, "container other is not valid for pod pod"),
        ("two/exec", UPGRADE, 400, "a container name must be specified for pod two, choose one of: [a b]"),
        ("finished/exec?command=ls&stdout=1", UPGRADE, 500, not_found),
        ("finished/attach", {}, 400, "Upgrade request required"),
        ("pod/portforward", {}, 400, "Upgrade request required"),
        ("pod/attach", UPGRADE, 400, "you must specify at least 1 of stdin, stdout, stderr"),
        ("pod/exec?stdout=1", UPGRADE, 400, "you must specify at least one command"),
        (EXEC, UPGRADE | {"X-Stream-Protocol-Version": "v9"}, 403, "unable to upgrade: unable to negotiate"),
        (EXEC, UPGRADE | {"Upgrade": "websocket"}, 400, "unable to upgrade: the WebSocket handshake"),
    ]:
        answer = await asyncio.to_thread(rest.send, "POST", f"{PODS_PATH}/{path}", headers=headers)
        assert (answer.code, answer.body["message"][: len(message)]) == (code, message), path


async def test_older_protocols(rest):
    async def transcript(*protocols):
        async with websocket(rest, EXEC, *protocols) as connection:
            return [message.data async for message in connection]

    failure = b"command terminated with non-zero exit code: command terminated with exit code 3"
    assert await transcript() == await transcript("channel.k8s.io") == [b"\1", b"\1out", b"\3" + failure]
    assert await transcript("base64.channel.k8s.io") == ["1", "1b3V0", "3" + base64.b64encode(failure).decode()]
    *_, status = await transcript("v9.channel.k8s.io", "v4.base64.channel.k8s.io")
    assert json.loads(base64.b64decode(status[1:]))["details"] == {"causes": [{"reason": "ExitCode", "message": "3"}]}


@pytest.mark.parametrize("ending", ["detach", "exit"])
async def test_attach_follows_the_log(cluster, rest, ending):
    async with websocket(rest, "pod/attach?stdin=1&stdout=1", "v5.channel.k8s.io") as connection:
        assert [await connection.receive_bytes() for _ in range(2)] == [b"\1", b"\1hello\n"]
        for harmless in (b"\0input", b"\4not a size}", b'\4{"Width":-1}', b"\x09no such channel", b""):
            await connection.send_bytes(harmless)
        await (connection.send_bytes(b"\xff\0") if ending == "detach" else cluster.kubectl("delete", "pod", "pod"))
        assert [message.data async for message in connection] == [b'\3{"metadata":{},"status":"Success"}']


async def test_a_websocket_names_its_ports(rest):
    for query in ("", "?ports=" + ",".join(["80"] * 33)):
        with pytest.raises(aiohttp.WSServerHandshakeError) as refusal:
            async with websocket(rest, f"pod/portforward{query}", "v4.channel.k8s.io"):
                pass
        assert refusal.value.status == 400
