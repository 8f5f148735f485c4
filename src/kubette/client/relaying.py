"""What every HTTP proxy in kubette does alike."""

from collections.abc import Mapping
from contextlib import suppress
from urllib.parse import unquote

import aiohttp
from aiohttp.web_ws import WebSocketResponse
from multidict import CIMultiDict

ONE_HOP = ("connection", "expect", "host", "keep-alive", "proxy-", "te", "trailer", "transfer-encoding", "upgrade")

# These report how a connection ended, and may not be sent.
_UNSENDABLE_CODES = (None, 0, 1005, aiohttp.WSCloseCode.ABNORMAL_CLOSURE)


def without(headers: Mapping[str, str], names: tuple[str, ...]) -> CIMultiDict[str]:
    """A name that ends in a dash stands for all that begin with it."""
    prefixes = tuple(name for name in names if name.endswith("-"))
    kept = ((name, value) for name, value in headers.items() if name.lower() not in names)
    return CIMultiDict((name, value) for name, value in kept if not name.lower().startswith(prefixes))


def normal_path(raw: str) -> str:
    """Decoded, without empty and dot segments. A last slash stays."""
    kept: list[str] = []
    for segment in (segments := unquote(raw).split("/")):
        if segment == "..":
            del kept[-1:]
        elif segment not in ("", "."):
            kept.append(segment)
    return "/".join(["", *kept, *([""] if segments[-1] in ("", ".", "..") else [])])


async def pump(
    source: WebSocketResponse | aiohttp.ClientWebSocketResponse,
    sink: WebSocketResponse | aiohttp.ClientWebSocketResponse,
) -> None:
    """Pass a WebSocket's messages on, and then its end."""
    with suppress(ConnectionError):
        async for message in source:
            if message.type is aiohttp.WSMsgType.TEXT:
                await sink.send_str(message.data)
            elif message.type is aiohttp.WSMsgType.BINARY:
                await sink.send_bytes(message.data)
    code = source.close_code
    await sink.close(code=aiohttp.WSCloseCode.OK if code is None or code in _UNSENDABLE_CODES else code)
