"""A log over a WebSocket, as browsers read it."""

from contextlib import aclosing

from kubette.api.replies import Stream
from kubette.apiserver import web
from kubette.apiserver.streams.channels import NumberedChannels, converse
from kubette.apiserver.streams.links import WebSocketLink

_PROTOCOLS = ("binary.k8s.io", "base64.binary.k8s.io")


async def serve_stream(http: web.BaseRequest, stream: Stream) -> web.StreamResponse:
    async with aclosing(stream.chunks):
        link = WebSocketLink(http, _PROTOCOLS)

        async def work() -> None:
            async for chunk in stream.chunks:
                await link.send(chunk)

        return await converse(http, NumberedChannels(link, 0), work)
