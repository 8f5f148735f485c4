"""A node's HTTPS server."""

import asyncio
from collections.abc import Mapping
from contextlib import aclosing, suppress

import msgspec

from kubette.api.dialer import LogOptions, NodeEndpoint
from kubette.api.objects import Key
from kubette.api.request import Options
from kubette.api.status import ApiError, BadRequest, MethodNotAllowed, NotFound, ServiceUnavailable
from kubette.api.streams import Output, Run, Stdio, TerminalSize
from kubette.api.timestamps import parse_time
from kubette.apiserver import web
from kubette.apiserver.routes import json_response
from kubette.base.tasks import until_first
from kubette.client.client import Client
from kubette.cluster.remote import wire
from kubette.cluster.remote.guard import require_access
from kubette.cluster.remote.wire import Call, Channel


class NodePages:
    def __init__(self, name: str, endpoint: NodeEndpoint, client: Client) -> None:
        """`client` is the node's own."""
        self._name, self._endpoint, self._client = name, endpoint, client

    async def __call__(self, http: web.BaseRequest) -> web.StreamResponse:
        try:
            await require_access(self._client, self._name, http)
            if http.method != "GET":
                raise MethodNotAllowed.route()
            if http.path == wire.STREAM_PATH:
                return await self._stream(http)
            if http.path == wire.USAGE_PATH:
                return web.Response(body=wire.encode_usage(await self._endpoint.usage()))
            if http.path.startswith(f"{wire.LOGS_PATH}/"):
                return await self._logs(http)
            content_type, body = await self._endpoint.page(http.path)
            return web.Response(body=body, headers={"Content-Type": content_type})
        except ApiError as error:
            return _failure(error)

    async def _logs(self, http: web.BaseRequest) -> web.StreamResponse:
        steps, asked = http.path.split("/")[2:], Options(http.query.items())
        if len(steps) != 3:
            raise NotFound.route()
        try:
            since = parse_time(asked.text("sinceTime")) if "sinceTime" in asked else None
        except ValueError as error:
            raise BadRequest(f"invalid sinceTime: {error}") from None
        tail, limit = asked.number("tailLines"), asked.number("limitBytes")
        if min(tail or 0, limit or 0) < 0:
            raise BadRequest("tailLines and limitBytes must not be negative")
        options = LogOptions(asked.flag("follow"), tail, since, asked.flag("timestamps"), limit)
        chunks = await self._endpoint.logs(Key(*steps[:2]), steps[2], options, previous=asked.flag("previous"))
        response = web.StreamResponse(headers={"Content-Type": "text/plain"})
        async with aclosing(chunks):
            with suppress(ConnectionError):
                await response.prepare(http)
                async for chunk in chunks:
                    await response.write(chunk)
        return response

    async def _stream(self, http: web.BaseRequest) -> web.StreamResponse:
        peer = web.WebSocketResponse(max_msg_size=wire.MOST_MESSAGE_BYTES, compress=False)
        if not peer.can_prepare(http):
            raise BadRequest("this path takes only a WebSocket")
        await peer.prepare(http)
        with suppress(ConnectionError, msgspec.DecodeError):
            try:
                await self._answer(peer, msgspec.json.decode(await wire.receive(peer), type=Call))
            except ApiError as error:
                await peer.send_bytes(msgspec.json.encode(error.status()))
            # The caller closes, once it has read everything.
            while True:
                await wire.receive(peer)
        return peer

    async def _answer(self, peer: wire.Peer, call: Call) -> None:
        """Raises ApiError only before the call is accepted."""
        endpoint = self._endpoint
        if call.what == "exec":
            return await _run(peer, call, await endpoint.exec(call.pod, call.container, call.command))
        if call.what == "attach":
            return await _run(peer, call, await endpoint.attach(call.pod, call.container))
        to_port = await endpoint.port_forward(call.pod) if call.what == "portForward" else None
        if call.only_check:
            return await peer.send_bytes(b"")
        try:
            connection = await (to_port(call.port) if to_port else endpoint.connect(call.address, call.port))
        except (OSError, OverflowError) as error:
            raise ServiceUnavailable(str(error)) from None
        with connection:
            await peer.send_bytes(b"")
            return await wire.carry(peer, connection)


async def dispatch(nodes: Mapping[str, NodePages], http: web.BaseRequest) -> web.StreamResponse:
    """For a port that the nodes of a machine share."""
    name = http.headers.get(wire.NODE_HEADER, next(iter(nodes)) if len(nodes) == 1 else "")
    if name not in nodes:
        return _failure(ServiceUnavailable("error dialing backend: the node does not run at its address"))
    return await nodes[name](http)


def _failure(error: ApiError) -> web.Response:
    return json_response(error.status(), error.code)


async def _run(peer: wire.Peer, call: Call, run: Run) -> None:
    await peer.send_bytes(b"")
    if call.only_check:
        return
    console = _Console(peer, call.stdio)

    async def to_the_end() -> None:
        try:
            outcome: object = await run(console)
        except ApiError as error:
            outcome = error.status()
        await wire.send(peer, Channel.END, msgspec.json.encode(outcome))

    await until_first(to_the_end(), console.listen())


class _Console:
    def __init__(self, peer: wire.Peer, stdio: Stdio) -> None:
        self.stdio, self._peer = stdio, peer
        self._input: asyncio.Queue[bytes] = asyncio.Queue(1)
        self._input_ended, self._input_asked = not stdio.stdin, False
        self._size, self._resized = TerminalSize(0, 0), asyncio.Event()

    async def listen(self) -> None:
        """Ends when the caller leaves."""
        while message := await wire.receive(self._peer):
            if message[0] == Channel.STDIN:
                await self._input.put(message[1:])
            elif message[0] == Channel.SIZE:
                self._size = msgspec.json.decode(message[1:], type=TerminalSize)
                self._resized.set()

    async def read(self) -> bytes:
        if self._input_ended:
            return b""
        if not self._input_asked:
            self._input_asked = True
            await self._send(Channel.WANT_STDIN)
        data = await self._input.get()
        self._input_ended, self._input_asked = not data, False
        return data

    async def write(self, output: Output, data: bytes) -> None:
        await self._send(Channel.STDOUT if output == "stdout" else Channel.STDERR, data)

    async def next_size(self) -> TerminalSize:
        await self._resized.wait()
        self._resized.clear()
        return self._size

    async def _send(self, channel: Channel, data: bytes = b"") -> None:
        with suppress(ConnectionError):
            await wire.send(self._peer, channel, data)
