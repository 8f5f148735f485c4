"""A real etcd, whose members a test can kill, pause and start again.

with etcd_cluster(directory) as etcd:                  # three members on loopback
with etcd_cluster(directory, hosts=[a, b, c]) as etcd:  # one on each of tests.support.hosts' machines
    kubette_up(directory, *etcd.flags())
    etcd.leader().kill()
"""

import asyncio
import contextlib
import http.client
import inspect
import json
import secrets
import signal
import socket
import subprocess

from kubette.cluster.settings import Settings
from kubette.cluster.stores import opened_store
from tests.support.clusters import wait_until
from tests.support.programs import require


def _free_ports(count):
    with contextlib.ExitStack() as held:
        return [held.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for _ in range(count)]


class Member:
    def __init__(self, name, directory, host, ports, tls):
        self.name, self.host, self.process, self.flags = name, host, None, []
        self.data, self.log = directory / name, directory / f"{name}.log"
        self._ip, self._port, self._tls = host.address if host else "127.0.0.1", ports[0], tls
        self.address, self.peer_url = f"{self._ip}:{ports[0]}", f"http://{self._ip}:{ports[1]}"

    def start(self):
        url = f"{'https' if self._tls else 'http'}://{self.address}"
        command = [
            *(self.host.prefix if self.host else ()),
            require("etcd"),
            f"--name={self.name}",
            f"--data-dir={self.data}",
            f"--listen-client-urls={url}",
            f"--advertise-client-urls={url}",
            f"--listen-peer-urls={self.peer_url}",
            f"--initial-advertise-peer-urls={self.peer_url}",
            "--heartbeat-interval=50",
            "--election-timeout=500",
            *self.flags,
        ]
        with self.log.open("ab") as log:
            self.process = subprocess.Popen(command, stdout=log, stderr=log)

    def kill(self):
        if self.process:
            self.process.kill()
            self.process.wait()

    def pause(self):
        self.process.send_signal(signal.SIGSTOP)

    def resume(self):
        self.process.send_signal(signal.SIGCONT)

    def ask(self, path, body=None, seconds=5):
        """Through etcd's own JSON gateway, as in ask("kv/range", {...}). None if it fails."""
        return self._request("POST", f"/v3/{path}", json.dumps(body or {}), seconds)

    def _request(self, method, path, body, seconds):
        kind = http.client.HTTPSConnection if self._tls else http.client.HTTPConnection
        link = kind(self._ip, self._port, timeout=seconds, **({"context": self._tls} if self._tls else {}))
        with contextlib.closing(link), contextlib.suppress(OSError, http.client.HTTPException):
            link.request(method, path, body)
            with link.getresponse() as response:
                return json.load(response) if response.status == 200 else None

    def leads(self):
        status = self.ask("maintenance/status", seconds=0.5)
        return bool(status) and status.get("leader") == status["header"]["member_id"]

    def wait_until_serving(self):
        def serves():
            assert self.process.poll() is None, self.log.read_text()
            return self._request("GET", "/health", None, 5)

        wait_until(serves, f"etcd's member {self.name}")


class Etcd:
    def __init__(self, members, secret_file):
        self.members, self.secret_file = members, secret_file
        self.addresses = tuple(member.address for member in members)

    def leader(self):
        return wait_until(lambda: next((each for each in self.members if each.leads()), None), "etcd's leader")

    def compact(self):
        """Forget all history."""
        leader = self.leader()
        revision = leader.ask("kv/range", {"key": "AA=="})["header"]["revision"]
        assert leader.ask("kv/compaction", {"revision": revision, "physical": True})

    def flags(self, prefix="/kubette"):
        """For `kubette up` and `kubette snapshot`."""
        store = f"--store=etcd://{','.join(self.addresses)}"
        return [store, f"--etcd-prefix={prefix}", f"--secret-file={self.secret_file}"]

    def settings(self, prefix="/kubette"):
        """The same for `start_cluster`. Servers that shared a seed would make the same UIDs."""
        return {"etcd": self.addresses, "etcd_prefix": prefix, "secret_file": self.secret_file, "seed": None}


@contextlib.contextmanager
def etcd_cluster(directory, *flags, size=3, hosts=(), tls=None):
    """`tls` is the test's own context, for members whose `flags` make them serve TLS."""
    directory.mkdir(parents=True, exist_ok=True)
    (secret_file := directory / "secret").write_text(secrets.token_urlsafe(32) + "\n")
    places = list(hosts) or [None] * size
    ports = [2379, 2380] * len(hosts) or _free_ports(2 * size)
    members = [Member(f"etcd{n}", directory, host, ports[2 * n : 2 * n + 2], tls) for n, host in enumerate(places)]
    peers = ",".join(f"{member.name}={member.peer_url}" for member in members)
    with contextlib.ExitStack() as clean_up:
        for member in members:
            member.flags = [f"--initial-cluster={peers}", *flags]
            clean_up.callback(member.kill)
            member.start()
        for member in members:
            member.wait_until_serving()
        yield Etcd(members, secret_file)


class Relay:
    """Stands between one client and a member, on the test's loop. It can slow down what comes back, or be cut."""

    def __init__(self, member):
        self.delay, self._whole, self._links = 0, True, set()
        self._target = member.address.split(":")

    async def __aenter__(self):
        self._server = await asyncio.start_server(self._serve, "127.0.0.1", 0)
        self.address = f"127.0.0.1:{self._server.sockets[0].getsockname()[1]}"
        return self

    async def __aexit__(self, *_):
        self.cut()
        self._server.close()
        await self._server.wait_closed()

    def cut(self):
        self._whole = False
        for link in self._links:
            link.transport.abort()

    def heal(self):
        self._whole = True

    async def _serve(self, from_client, to_client):
        with contextlib.closing(to_client):
            if self._whole:
                self._links.add(to_client)
                from_member, to_member = await asyncio.open_connection(*self._target)
                await asyncio.gather(
                    self._copy(from_client, to_member, False), self._copy(from_member, to_client, True)
                )

    async def _copy(self, source, sink, slow):
        with contextlib.closing(sink), contextlib.suppress(OSError):
            while (data := await source.read(2**20)) and self._whole:
                await asyncio.sleep(self.delay * slow)
                sink.write(data)


@contextlib.asynccontextmanager
async def etcd_store(etcd, prefix, /, **settings):
    async with opened_store(Settings(**etcd.settings(prefix) | settings)) as (store, _):
        yield store


async def eventually(condition, seconds=60):
    """Poll on the loop, for what happens in real time. `condition` may be async. Returns its first true value."""
    async with asyncio.timeout(seconds):
        while not (value := await found if inspect.isawaitable(found := condition()) else found):
            await asyncio.sleep(0.02)
    return value
