"""Pods and Services on two real nodes."""

import asyncio
import socket
from ipaddress import IPv4Address, IPv4Network

import pytest

from kubette.network.frontends import Backend, Frontend, Protocol, Route
from kubette.network.ruleset import Ruleset
from tests.support.containers import SERVICE_CIDR, busybox_store, nodes

SERVER = """
mkdir /tmp/cgi-bin; hostname > /tmp/index.html
printf '#!/bin/sh\\necho; echo $REMOTE_ADDR' > /tmp/cgi-bin/peer; chmod +x /tmp/cgi-bin/peer
httpd -p 0.0.0.0:8080 -h /tmp; echo up; exec sleep 600
"""
SERVICE = "10.96.0.9"


@pytest.fixture
def store(tmp_path_factory):
    return busybox_store(tmp_path_factory)


class Server:
    @classmethod
    async def on(cls, node, name):
        self = cls()
        self.node, self.pod = node, await node.pod(name)
        self.ip, self.container = self.pod.ips[0], await node.start(SERVER, self.pod)
        await node.printed(self.container, "up")
        return self

    async def get(self, url, times=1):
        script = f"for i in $(seq {times}); do wget -qO- {url}; done"
        return set((await self.node.shell(self.container, script)).splitlines())


@pytest.fixture
async def servers(tmp_path, store):
    async with nodes(tmp_path, store, 2) as (first, second):
        yield await asyncio.gather(Server.on(first, "a"), Server.on(first, "b"), Server.on(second, "far"))


class Dataplane:
    def __init__(self, node):
        self.node, self.ruleset = node, Ruleset([IPv4Network(SERVICE_CIDR)], [])

    async def serve(self, ports, protocol=Protocol.TCP):
        routes = {
            Frontend(IPv4Address(SERVICE), protocol, port): Route(
                tuple(Backend(IPv4Address(ip), to) for ip, to in backends), served=bool(backends)
            )
            for port, backends in ports.items()
        }
        self.ruleset.set_routes("service", routes)
        for script in self.ruleset.next_changes().scripts:
            await self.node.namespace.run(["nft", "-f", "-"], script.encode())


async def test_pods_and_nodes_reach_pods_without_nat_and_nothing_else(servers):
    a, b, far = servers
    assert far.ip == "10.244.1.2"
    assert await a.get(f"{b.ip}:8080/cgi-bin/peer") == {a.ip}
    assert await far.get(f"{a.ip}:8080/cgi-bin/peer") == {far.ip}
    for target in (a, far):
        with await a.node.runtime.connect(target.ip, 8080) as connection:
            assert connection.getsockname()[0] == (await a.node.runtime.machine()).address
    with pytest.raises(ConnectionRefusedError):
        await a.node.runtime.connect(a.ip, 1)

    await b.node.runtime.stop_sandbox(b.pod.id)
    assert "No route to host" in (await far.get(f"{b.ip}:8080")).pop()
    assert "No route to host" in (await a.get("10.244.200.1")).pop()


async def test_a_service_follows_its_endpoints(servers):
    a, b, far = servers
    dataplane = Dataplane(a.node)
    await dataplane.serve({80: [(each.ip, 8080) for each in servers], 81: [(far.ip, 8080)], 82: []})
    assert await a.get(SERVICE, times=60) == {"a", "b", "far"}
    assert await a.get(f"{SERVICE}:81/cgi-bin/peer") == {a.ip}
    (await a.node.runtime.connect(SERVICE, 80)).close()
    for unserved in (f"{SERVICE}:82", f"{SERVICE}:83", "10.96.0.10"):
        assert "Connection refused" in (await a.get(unserved)).pop()
    with pytest.raises(ConnectionRefusedError):
        await a.node.runtime.connect(SERVICE, 82)

    await dataplane.serve({80: [(b.ip, 8080)], 81: []})
    assert await a.get(SERVICE, times=10) == await b.get(SERVICE) == {"b"}
    assert "Connection refused" in (await a.get(f"{SERVICE}:81")).pop()
    await dataplane.serve({})
    assert "Connection refused" in (await a.get(SERVICE)).pop()


async def test_udp(servers):
    a, _, far = servers
    loop = asyncio.get_running_loop()
    with (
        await far.node.namespace.new_socket(socket.AF_INET, socket.SOCK_DGRAM) as server,
        await a.node.namespace.new_socket(socket.AF_INET, socket.SOCK_DGRAM) as client,
    ):
        for each in (server, client):
            each.setblocking(False)
        server.bind(((await far.node.runtime.machine()).address, 5353))
        await Dataplane(a.node).serve({53: [server.getsockname()]}, Protocol.UDP)
        client.sendto(b"question", (SERVICE, 53))
        question, peer = await loop.sock_recvfrom(server, 100)
        server.sendto(question.upper(), peer)
        assert await loop.sock_recvfrom(client, 100) == (b"QUESTION", (SERVICE, 53))

        lookup = asyncio.create_task(a.node.shell(a.container, f"nslookup -type=a name.example {SERVICE}"))
        query, peer = await loop.sock_recvfrom(server, 512)
        no_such_name = query[:2] + b"\x81\x83" + query[4:]
        server.sendto(no_such_name, peer)
        assert peer[0] == a.ip
        assert "NXDOMAIN" in await lookup
