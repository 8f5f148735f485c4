"""A node on another machine, as the API server reaches it."""

import asyncio
import socket
import ssl
from collections.abc import AsyncGenerator, AsyncIterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from datetime import UTC, datetime
from typing import Any

import aiohttp
import msgspec
from msgspec.structs import replace
from yarl import URL

from kubette.api.dialer import LogOptions, NodeUsage, Page
from kubette.api.ids import NODES
from kubette.api.objects import Key, annotations_of
from kubette.api.status import ApiError, ServiceUnavailable
from kubette.api.streams import Connect, Console, Run
from kubette.base.tasks import Tasks
from kubette.client.client import Client
from kubette.client.dialing import DialingConnector
from kubette.client.https import raise_for_status, read_at_most
from kubette.client.services import from_host
from kubette.cluster.remote import wire
from kubette.cluster.remote.wire import Call, Channel
from kubette.rules.machines import ENDPOINT, tls_name

_ANSWER_SECONDS = 10
_MOST_PAGE_BYTES = 64 * 2**20
# A stream may be quiet for long. These make the kernel notice within a minute that its machine is gone.
_KEEP_ALIVE = {"TCP_KEEPIDLE": 15, "TCP_KEEPINTVL": 5, "TCP_KEEPCNT": 6}


class RemoteNode:
    """Only the holder of that node's serving certificate is spoken to, wherever its Node says that it is."""

    def __init__(self, name: str, client: Client, tls: ssl.SSLContext, tasks: Tasks) -> None:
        self._name, self._client, self._tls, self._tasks = name, client, tls, tasks
        self._root = URL.build(scheme="https", host=tls_name(name))

    async def _dial(self, _: URL) -> socket.socket:
        node = await self._client.find(NODES, Key("", self._name))
        address = URL(f"//{annotations_of(node or {'metadata': {}}).get(ENDPOINT, '')}")
        if not (address.host and address.port):
            raise ServiceUnavailable(f'error dialing backend: node "{self._name}" is not run by this cluster')
        connection = await from_host(address.host, address.port)
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
        for option, value in _KEEP_ALIVE.items():
            if hasattr(socket, option):
                connection.setsockopt(socket.IPPROTO_TCP, getattr(socket, option), value)
        return connection

    @asynccontextmanager
    async def _session(self) -> AsyncIterator[aiohttp.ClientSession]:
        """One for each call, whose end closes the connection without a wait for the node."""
        connector, headers = DialingConnector(self._dial, self._tls), {wire.NODE_HEADER: self._name}
        try:
            async with aiohttp.ClientSession(
                connector=connector, headers=headers, timeout=aiohttp.ClientTimeout()
            ) as s:
                yield s
        except (aiohttp.ClientError, OSError, ValueError, msgspec.DecodeError) as error:
            why = str(error) or f"no answer within {_ANSWER_SECONDS} s"
            raise ServiceUnavailable(f'error dialing backend: node "{self._name}": {why}') from None

    @asynccontextmanager
    async def _get(self, url: URL) -> AsyncIterator[aiohttp.ClientResponse]:
        async with self._session() as session:
            async with asyncio.timeout(_ANSWER_SECONDS):
                response = await session.get(url, allow_redirects=False)
                await raise_for_status(response)
            async with response:
                yield response

    @asynccontextmanager
    async def _call(self, call: Call) -> AsyncIterator[wire.Peer]:
        async with self._session() as session:
            async with asyncio.timeout(_ANSWER_SECONDS):
                url = self._root.with_path(wire.STREAM_PATH)
                peer = await session.ws_connect(url, max_msg_size=wire.MOST_MESSAGE_BYTES)
                await peer.send_bytes(msgspec.json.encode(call))
                if refusal := await wire.receive(peer):
                    raise ApiError.from_status(msgspec.json.decode(refusal, type=dict[str, Any]))
            yield peer
            await peer.close()

    async def _check(self, call: Call) -> None:
        async with self._call(replace(call, only_check=True)):
            pass

    async def logs(
        self, pod: Key, container: str, options: LogOptions, *, previous: bool = False
    ) -> AsyncGenerator[bytes, None]:
        asked = {
            "follow": options.follow,
            "tailLines": options.tail_lines,
            "sinceTime": options.since and datetime.fromtimestamp(options.since, UTC).isoformat(),
            "timestamps": options.timestamps,
            "limitBytes": options.limit_bytes,
            "previous": previous,
        }
        query = {name: value if isinstance(value, str) else int(value) for name, value in asked.items() if value}
        query |= {"tailLines": 0} if options.tail_lines == 0 else {}
        url = self._root.with_path("/".join((wire.LOGS_PATH, *pod, container))).with_query(query)

        async def read() -> AsyncGenerator[bytes, None]:
            async with self._get(url) as response:
                yield b""
                async for chunk in response.content.iter_any():
                    yield chunk

        # Up to the node's consent, so that a refusal is raised from here.
        await anext(chunks := read())
        return chunks

    async def exec(self, pod: Key, container: str, command: Sequence[str]) -> Run:
        return await self._process(Call("exec", pod, container, tuple(command)))

    async def attach(self, pod: Key, container: str) -> Run:
        return await self._process(Call("attach", pod, container))

    async def _process(self, call: Call) -> Run:
        async def run(console: Console) -> int:
            async with self._call(replace(call, stdio=console.stdio)) as peer:
                return await _converse(peer, console)

        await self._check(call)
        return run

    async def port_forward(self, pod: Key) -> Connect:
        await self._check(Call("portForward", pod))
        return lambda port: self._tunnel(Call("portForward", pod, port=port))

    async def connect(self, address: str, port: int) -> socket.socket:
        try:
            return await self._tunnel(Call("connect", address=address, port=port))
        except ApiError as error:
            raise OSError(error.message) from None

    async def _tunnel(self, call: Call) -> socket.socket:
        stack = AsyncExitStack()
        peer = await stack.enter_async_context(self._call(call))
        ours, theirs = socket.socketpair()
        for end in (ours, theirs):
            end.setblocking(False)

        async def carry() -> None:
            with suppress(ServiceUnavailable):
                async with stack:
                    await wire.carry(peer, ours)

        self._tasks.spawn(carry(), f"connection through {self._name}")
        return theirs

    async def usage(self) -> NodeUsage:
        async with self._get(self._root.with_path(wire.USAGE_PATH)) as response, asyncio.timeout(_ANSWER_SECONDS):
            return wire.decode_usage(await read_at_most(response, _MOST_PAGE_BYTES))

    async def page(self, path: str) -> Page:
        async with self._get(self._root.with_path(path)) as response, asyncio.timeout(_ANSWER_SECONDS):
            return Page(response.headers.get("Content-Type", ""), await read_at_most(response, _MOST_PAGE_BYTES))


async def _converse(peer: wire.Peer, console: Console) -> int:
    wanted = asyncio.Event()

    async def pass_input() -> None:
        with suppress(ConnectionError):
            while await wanted.wait():
                wanted.clear()
                await wire.send(peer, Channel.STDIN, await console.read())

    async def pass_sizes() -> None:
        with suppress(ConnectionError):
            while True:
                await wire.send(peer, Channel.SIZE, msgspec.json.encode(await console.next_size()))

    async with Tasks() as tasks:
        tasks.spawn(pass_input(), "stdin")
        tasks.spawn(pass_sizes(), "terminal sizes")
        while (message := await wire.receive(peer)) and message[0] != Channel.END:
            if message[0] == Channel.WANT_STDIN:
                wanted.set()
            else:
                await console.write("stdout" if message[0] == Channel.STDOUT else "stderr", message[1:])
    outcome: int | dict[str, Any] = msgspec.json.decode(message[1:], type=int | dict[str, Any])
    if isinstance(outcome, int):
        return outcome
    raise ApiError.from_status(outcome)
