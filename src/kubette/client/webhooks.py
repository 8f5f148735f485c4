"""Calls the webhooks that users configure: for conversion, and for admission."""

import asyncio
import base64
import socket
import ssl
from typing import Any, Protocol

import aiohttp
import msgspec
from yarl import URL

from kubette.api.objects import Object
from kubette.base.clock import Clock
from kubette.client.dialing import DialingConnector

MOST_ANSWER_BYTES = 16 * 2**20

_MOST_AUTHORITIES = 64
_SHOWN_BYTES = 200
_HEADERS = {"Content-Type": "application/json", "Accept": "application/json", "User-Agent": "kube-apiserver"}


class WebhookError(Exception):
    """The call gave no usable answer. The message says why."""


class Services(Protocol):
    async def connect(self, namespace: str, name: str, port: int) -> socket.socket:
        """A TCP connection to one of the Service's ready endpoints. Raises OSError."""


class Webhooks:
    def __init__(self, services: Services, clock: Clock) -> None:
        self._services, self._clock = services, clock
        self._sessions: dict[bool, aiohttp.ClientSession] = {}
        self._trust: dict[str, ssl.SSLContext] = {}

    async def call(self, config: Object, body: Object, seconds: float, most_bytes: int = MOST_ANSWER_BYTES) -> Object:
        """POST to a WebhookClientConfig and return the JSON object that it answers within `seconds` of real time."""
        url = _address(config).with_query(timeout=f"{seconds:g}s")
        with self._clock.busy(f"calling the webhook {url}"):
            try:
                async with asyncio.timeout(seconds):
                    status, data = await self._post(config, url, msgspec.json.encode(body), most_bytes)
            except TimeoutError:
                raise WebhookError(f'Post "{url}": context deadline exceeded') from None
            except (aiohttp.ClientError, OSError, ValueError) as error:
                raise WebhookError(f'Post "{url}": {error or type(error).__name__}') from None
        excerpt = data[:_SHOWN_BYTES].decode(errors="replace")
        if not 200 <= status < 300:
            raise WebhookError(f"the webhook answered with status {status}: {excerpt!r}")
        try:
            return msgspec.json.decode(data, type=dict[str, Any])
        except (msgspec.DecodeError, ValueError, RecursionError):
            raise WebhookError(f"the webhook's answer is not a JSON object: {excerpt!r}") from None

    async def close_at_end(self) -> None:
        """Runs until it is cancelled, and then closes the connections that were kept."""
        try:
            await asyncio.Future()
        finally:
            while self._sessions:
                await self._sessions.popitem()[1].close()

    async def _post(self, config: Object, url: URL, data: bytes, most_bytes: int) -> tuple[int, bytearray]:
        session, trust = self._session("service" in config), self._context(config.get("caBundle", ""))
        try:
            response = await session.post(url, data=data, ssl=trust, allow_redirects=False)
        except aiohttp.ServerDisconnectedError:
            # The server may have closed a kept connection just as it was used again.
            response = await session.post(url, data=data, ssl=trust, allow_redirects=False)
        async with response:
            answer = bytearray()
            async for chunk in response.content.iter_any():
                answer += chunk
                if len(answer) > most_bytes:
                    raise WebhookError(f"the webhook's answer is larger than {most_bytes} bytes")
            return response.status, answer

    def _session(self, by_service: bool) -> aiohttp.ClientSession:
        if by_service not in self._sessions:
            self._sessions[by_service] = aiohttp.ClientSession(
                connector=DialingConnector(self._dial) if by_service else aiohttp.TCPConnector(limit=0),
                headers=_HEADERS,
                timeout=aiohttp.ClientTimeout(),
                cookie_jar=aiohttp.DummyCookieJar(),
            )
        return self._sessions[by_service]

    async def _dial(self, url: URL) -> socket.socket:
        name, namespace, _ = (url.host or "").rsplit(".", 2)
        return await self._services.connect(namespace, name, url.port or 443)

    def _context(self, ca_bundle: str) -> ssl.SSLContext:
        if ca_bundle not in self._trust:
            if len(self._trust) >= _MOST_AUTHORITIES:
                del self._trust[next(iter(self._trust))]
            self._trust[ca_bundle] = trusting(ca_bundle)
        return self._trust[ca_bundle]


def trusting(ca_bundle: str) -> ssl.SSLContext:
    """Trusts the certificates of a caBundle or, without one, the machine's. Raises WebhookError."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    # As in Go, any certificate of the bundle is an anchor, even one that is not a root.
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
    if not ca_bundle:
        context.load_default_certs()
        return context
    try:
        context.load_verify_locations(cadata=base64.b64decode(ca_bundle).decode("ascii", errors="ignore"))
    except (ssl.SSLError, ValueError):
        raise WebhookError("unable to load root certificates: unable to parse bytes as PEM block") from None
    return context


def _address(config: Object) -> URL:
    try:
        if service := config.get("service"):
            host, path = f"{service['name']}.{service['namespace']}.svc", service.get("path", "")
            return URL.build(scheme="https", host=host, port=service.get("port", 443), path=path)
        return URL(config["url"])
    except ValueError as error:
        raise WebhookError(f"the webhook's address is not valid: {error}") from None
