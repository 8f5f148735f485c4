"""Exec, attach and port-forward through real clients, on simulated nodes."""

import asyncio
import json
import random
from concurrent.futures import ThreadPoolExecutor

import pytest
from kubernetes.stream import portforward, stream

from kubette.api.ids import PODS
from tests.support.pods import pod
from tests.support.streams import both_transports, core_api, forwarded, kubectl_result, read_all

REPLIES = json.dumps({"date": "today\n", "fail *": {"stdout": "out", "stderr": "err", "exit_code": 3}})


@pytest.fixture
async def reversing_port():
    """A server that reads a length and that many bytes, and sends them back in reverse."""

    async def serve(reader, writer):
        writer.write((await reader.readexactly(int.from_bytes(await reader.readexactly(4))))[::-1])
        writer.close()
        await writer.wait_closed()

    async with await asyncio.start_server(serve, "127.0.0.1", 0) as server:
        yield server.sockets[0].getsockname()[1]


def is_reversed_by(connection, seed, size):
    data = random.Random(seed).randbytes(size)
    connection.sendall(size.to_bytes(4) + data)
    answer = read_all(connection)
    connection.close()
    return answer == data[::-1]


async def start_pod(cluster, **script):
    await cluster.client.create(PODS, pod(script=script))
    await cluster.settle()


@both_transports
async def test_exec_answers_as_scripted(cluster, transport):
    await start_pod(cluster, exec=REPLIES)

    def run(*command):
        return asyncio.to_thread(kubectl_result, cluster.kubeconfig, transport, "exec", "pod", "--", *command)

    assert await run("date") == (0, b"today\n", "")
    assert await run("fail", "now") == (3, b"out", "errcommand terminated with exit code 3\n")
    code, _, errors = await run("ls", "/")
    assert code == 1
    assert 'no script has a reply to "ls /"' in errors


@both_transports
async def test_port_forward_reaches_the_scripted_port(cluster, transport, reversing_port):
    await start_pod(cluster, port=reversing_port)

    def use():
        with forwarded(cluster.kubeconfig, transport, "pod", 80) as kubectl, ThreadPoolExecutor(8) as pool:
            return list(pool.map(lambda seed: is_reversed_by(kubectl.connect(), seed, 4**seed), range(12)))

    assert await asyncio.to_thread(use) == [True] * 12


async def test_port_forward_without_a_scripted_port_says_so(cluster):
    await start_pod(cluster)

    def use():
        with forwarded(cluster.kubeconfig, "websocket", "pod", 80) as kubectl, kubectl.connect():
            return kubectl.stderr.read().decode()

    errors = await asyncio.to_thread(use)
    assert "error forwarding port 80 to pod pod" in errors
    assert "no script names a port" in errors


async def test_python_client(cluster, reversing_port):
    await start_pod(cluster, exec=REPLIES, port=reversing_port)

    def use():
        with core_api(cluster.kubeconfig) as api:
            run, both = api.connect_get_namespaced_pod_exec, {"stdout": True, "stderr": True}
            assert stream(run, "pod", "default", command=["date"], **both) == "today\n"
            process = stream(run, "pod", "default", command=["fail", "now"], _preload_content=False, **both)
            process.run_forever(60)
            assert (process.read_stdout(), process.read_stderr(), process.returncode) == ("out", "err", 3)
            process.close()
            ports = portforward(api.connect_get_namespaced_pod_portforward, "pod", "default", ports="80")
            assert is_reversed_by(ports.socket(80), 0, 50_000)
            assert ports.error(80) is None

    await asyncio.to_thread(use)
