"""A client for one repository of a registry that speaks the OCI distribution API."""

import asyncio
import ipaddress
import json
import re
import ssl
import urllib.request
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from typing import Self

import aiohttp
import msgspec
from yarl import URL

from kubette import __version__
from kubette.node.images.credentials import Credentials
from kubette.node.images.errors import ImageError, ImageNotFound, RegistryUnreachable, Unauthorized
from kubette.node.images.hosts import RegistryHost
from kubette.node.images.manifests import MANIFEST_TYPES, MAX_DOCUMENT_BYTES, decode
from kubette.node.images.reference import Reference

MAX_REDIRECTS = 10
_REDIRECTS = (301, 302, 303, 307, 308)


class _Grant(msgspec.Struct):
    token: str | None = None
    access_token: str | None = None


def is_loopback(url: URL) -> bool:
    try:
        return ipaddress.ip_address(url.host or "").is_loopback
    except ValueError:
        return url.host == "localhost"


def may_visit(url: URL, registry: URL) -> bool:
    """Whether a registry may send us there. Plain HTTP stays on loopback, or on a host that is set up for it."""
    if url.scheme != "http":
        return url.scheme == "https"
    return is_loopback(registry) if is_loopback(url) else registry.scheme == "http" and url.host == registry.host


def proxy_for(url: URL) -> str | None:
    # aiohttp's trust_env would also hand the passwords of ~/.netrc to any pod's pull.
    if is_loopback(url) or urllib.request.proxy_bypass(f"{url.host}:{url.port}"):
        return None
    proxy = urllib.request.getproxies().get(url.scheme)
    return f"http://{proxy}" if proxy and "://" not in proxy else proxy


def _origin(url: URL) -> tuple[str, str | None, int | None]:
    return url.scheme, url.host, url.port


def _challenges(response: aiohttp.ClientResponse) -> dict[str, dict[str, str]]:
    """The parameters of each authentication scheme on offer."""
    schemes: dict[str, dict[str, str]] = {}
    parameters: dict[str, str] = {}
    header = ",".join(response.headers.getall("WWW-Authenticate", ()))
    for name, equals, quoted, bare in re.findall(r'([\w-]+)(\s*=\s*(?:"((?:[^"\\]|\\.)*)"|([^\s,]*)))?', header):
        if equals:
            parameters[name.lower()] = re.sub(r"\\(.)", r"\1", quoted) or bare
        else:
            parameters = schemes.setdefault(name.lower(), {})
    return schemes


async def _body(response: aiohttp.ClientResponse) -> bytes:
    body = bytearray()
    async for chunk in response.content.iter_any():
        body += chunk
        if len(body) > MAX_DOCUMENT_BYTES:
            raise ImageError(f"{response.url.path} is larger than {MAX_DOCUMENT_BYTES} bytes")
    return bytes(body)


async def _refusal(response: aiohttp.ClientResponse) -> ImageError:
    answer = f"{response.url.host} answered {response.status} {response.reason}"
    with suppress(ValueError, LookupError, TypeError, RecursionError, ImageError):
        answer += f" ({json.loads(await _body(response))['errors'][0]['message'][:200]})"
    if response.status in (401, 403):
        return Unauthorized(f"unauthorized: {answer}")
    if response.status == 404:
        return ImageNotFound(f"not found: {answer}")
    if response.status == 429 or response.status >= 500:
        return RegistryUnreachable(f"registry unavailable: {answer}")
    return ImageError(answer)


class Repository:
    def __init__(
        self, reference: Reference, host: RegistryHost, credentials: Credentials | None, timeout: float
    ) -> None:
        self._base = host.url / reference.repository
        self._host = host
        # A mirror of several registries learns from this which one is meant.
        self._query = {"ns": reference.registry} if host.is_mirror else {}
        self._reference = reference
        self._credentials = credentials
        self._timeout = timeout
        self._authorization: str | None = None
        self._answered = False
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(ssl=host.tls or ssl.create_default_context()),
            timeout=aiohttp.ClientTimeout(connect=timeout, sock_read=timeout),
            headers={"User-Agent": f"kubette/{__version__}", "Accept-Encoding": "identity"},
            cookie_jar=aiohttp.DummyCookieJar(),
            auto_decompress=False,  # Some stores label a gzipped layer as a gzipped transfer.
            read_bufsize=2**19,
            max_field_size=2**16,  # Signed links are long.
        )

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._session.close()

    async def document(self, path: str) -> tuple[bytes, str]:
        """A manifest or config, and the digest that the registry states for it, if any."""
        async with self.get(path) as response, asyncio.timeout(self._timeout):
            return await _body(response), response.headers.get("Docker-Content-Digest", "")

    @asynccontextmanager
    async def get(self, path: str) -> AsyncIterator[aiohttp.ClientResponse]:
        """A successful response. Failures of the network while its body is read are explained too."""
        registry = self._base.host_port_subcomponent
        try:
            async with await self._authorized(path) as response:
                if response.status != 200:
                    raise await _refusal(response)
                yield response
        except TimeoutError:
            raise RegistryUnreachable(f"{registry} is unreachable: timed out after {self._timeout:g} s") from None
        except aiohttp.ClientResponseError as error:  # Its text holds the URL, which may hold a proxy's password.
            raise RegistryUnreachable(f"{registry} is unreachable: {error.status} {error.message}") from None
        except aiohttp.ClientError as error:
            raise RegistryUnreachable(f"{registry} is unreachable: {error}") from None
        except ValueError as error:
            raise ImageError(f"{registry} sent an unusable link or token: {error}") from None

    def _url(self, path: str) -> URL:
        return (self._base / path).with_query(self._query)

    async def _authorized(self, path: str) -> aiohttp.ClientResponse:
        try:
            response = await self._send(self._url(path), self._authorization)
        except aiohttp.ClientConnectionError as error:
            speaks_tls = self._answered or isinstance(error, aiohttp.ClientConnectorCertificateError)
            if speaks_tls or self._base.scheme == "http" or not is_loopback(self._base):
                raise
            self._base = self._base.with_scheme("http")
            response = await self._send(self._url(path), None)
        # Only the registry itself may ask for credentials. It asks again when a token runs out.
        if response.status == 401 and _origin(response.url) == _origin(self._base):
            challenges = _challenges(response)
            if "bearer" in challenges:
                response.release()
                async with asyncio.timeout(self._timeout):
                    self._authorization = f"Bearer {await self._token(challenges['bearer'])}"
            elif "basic" in challenges and self._credentials:
                response.release()
                self._authorization = self._credentials.basic
            else:
                return response
            response = await self._send(self._url(path), self._authorization)
        return response

    async def _token(self, challenge: dict[str, str]) -> str:
        realm = URL(challenge.get("realm", ""))
        query = {"scope": f"repository:{self._reference.repository}:pull"}
        query |= {key: challenge[key] for key in ("service", "scope") if challenge.get(key)}
        credentials = self._credentials
        if credentials and credentials.identity_token:
            query |= {"grant_type": "refresh_token", "refresh_token": credentials.identity_token}
            response = await self._request(realm, None, form={**query, "client_id": "kubette"})
        else:
            response = await self._send(realm.update_query(query), credentials.basic if credentials else None)
        async with response:
            if response.status == 400:  # OAuth's answer to a bad grant.
                raise Unauthorized(f"unauthorized: {realm.host} refused to give a token")
            if response.status != 200:
                raise await _refusal(response)
            grant = decode(await _body(response), _Grant, "the token server's answer")
        if token := grant.token or grant.access_token:
            return token
        raise Unauthorized(f"unauthorized: {realm.host} gave no token")

    async def _send(self, url: URL, authorization: str | None) -> aiohttp.ClientResponse:
        """Follow redirects. The authorization goes only to the scheme, host and port that it was meant for."""
        meant_for = _origin(url)
        for _ in range(MAX_REDIRECTS + 1):
            response = await self._request(url, authorization if _origin(url) == meant_for else None)
            if response.status not in _REDIRECTS or "Location" not in response.headers:
                return response
            response.release()
            url = url.join(URL(response.headers["Location"], encoded=True))
        raise ImageError(f"more than {MAX_REDIRECTS} redirects")

    async def _request(
        self, url: URL, authorization: str | None, form: dict[str, str] | None = None
    ) -> aiohttp.ClientResponse:
        if not may_visit(url, self._base):
            raise ImageError(f'refusing "{url.with_query(None)}": a registry needs HTTPS, or an entry in hosts.toml')
        headers = {"Accept": ", ".join((*MANIFEST_TYPES, "*/*"))}
        if _origin(url) == _origin(self._base):
            headers |= self._host.headers
        if authorization:
            headers["Authorization"] = authorization
        response = await self._session.request(
            "POST" if form else "GET", url, data=form, headers=headers, allow_redirects=False, proxy=proxy_for(url)
        )
        self._answered = True
        return response
