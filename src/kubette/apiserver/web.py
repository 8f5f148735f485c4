"""The low-level server of aiohttp. `aiohttp.web` has the same names, and imports a whole framework beside them."""

from aiohttp.web_protocol import RequestPayloadError
from aiohttp.web_request import BaseRequest
from aiohttp.web_response import Response, StreamResponse
from aiohttp.web_server import Server
from aiohttp.web_ws import WebSocketResponse

__all__ = ["BaseRequest", "RequestPayloadError", "Response", "Server", "StreamResponse", "WebSocketResponse"]
