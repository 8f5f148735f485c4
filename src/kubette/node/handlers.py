"""Runs probes and hooks against real containers. Each function returns what went wrong, or None."""

import asyncio
import io
import os
import ssl
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from http.client import HTTPException, parse_headers
from urllib.parse import SplitResult, quote, urljoin, urlsplit

from kubette.api.objects import Object
from kubette.api.versions import KUBERNETES_VERSION
from kubette.node.runtime import ExecTimeout, Runtime, RuntimeFailure

_MOST_OUTPUT, _MOST_REDIRECTS = 10 * 1024, 10
_REDIRECTS = (301, 302, 303, 307, 308)


async def run_command(runtime: Runtime, container_id: str, command: list[str], timeout: float | None) -> str | None:
    try:
        result = await runtime.exec_sync(container_id, command, timeout)
    except ExecTimeout:
        return f'command timed out: "{" ".join(command)}" timed out after {timeout:g}s'
    except RuntimeFailure as error:
        return str(error)
    return (result.stdout + result.stderr)[:_MOST_OUTPUT].decode(errors="replace") if result.exit_code else None


async def reach(runtime: Runtime, handler: Object, timeout: float | None, *, any_answer: bool = False) -> str | None:
    """For `tcpSocket` and `httpGet`. With `any_answer`, as for a hook, the HTTP status does not matter."""
    target = handler.get("httpGet") or handler["tcpSocket"]
    host, port = target["host"], target["port"]
    if not isinstance(port, int):
        return f'the container has no port named "{port}"'
    authority = f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
    url = f"{target.get('scheme', 'HTTP').lower()}://{authority}/{target.get('path', '').removeprefix('/')}"
    subject = (f'Get "{url}": ' if "httpGet" in handler else "") + f"dial tcp {authority}"
    try:
        async with asyncio.timeout(timeout):
            if "httpGet" not in handler:
                (await runtime.connect(host, port)).close()
                return None
            code = await _status_of(runtime, url, target.get("httpHeaders") or [])
    except TimeoutError:
        return f"{subject}: i/o timeout"
    except OSError as error:
        by_number = error.errno and error.errno > 0 and not isinstance(error, ssl.SSLError)
        return f"{subject}: connect: {os.strerror(error.errno or 0).lower() if by_number else error}"
    except (RuntimeFailure, ValueError, EOFError, HTTPException, asyncio.LimitOverrunError) as error:
        return f"{subject}: {error}"
    return None if any_answer or 200 <= code < 400 else f"HTTP probe failed with statuscode: {code}"


async def _status_of(runtime: Runtime, url: str, headers: list[Object]) -> int:
    """Redirects are followed only while they stay on the host."""
    for _ in range(_MOST_REDIRECTS):
        async with _connection(runtime, parts := urlsplit(url)) as (reader, writer):
            writer.write(_request(parts, headers))
            status_line, _, rest = (await reader.readuntil(b"\r\n\r\n")).partition(b"\r\n")
        words = status_line.split()
        if len(words) < 2 or not (words[0].startswith(b"HTTP/") and words[1].isdigit()):
            raise ValueError(f"malformed HTTP response {status_line[:100]!r}")
        code, location = int(words[1]), parse_headers(io.BytesIO(rest)).get("Location")
        if code not in _REDIRECTS or not location or urlsplit(url := urljoin(url, location)).hostname != parts.hostname:
            return code
    raise ValueError(f"stopped after {_MOST_REDIRECTS} redirects")


def _request(url: SplitResult, given: list[Object]) -> bytes:
    agent = f"kube-probe/{KUBERNETES_VERSION.rpartition('.')[0]}"
    usual = {"Host": url.netloc, "User-Agent": agent, "Accept": "*/*", "Connection": "close"}
    own = [(header["name"].title(), header.get("value", "")) for header in given]
    headers = [*((name, value) for name, value in usual.items() if name not in dict(own)), *own]
    if any(mark in value for _, value in headers for mark in "\r\n"):
        raise ValueError("a header's value has a line break")
    target = quote((url.path or "/") + (f"?{url.query}" if url.query else ""), safe="/?%:@!$&'()*+,;=[]")
    return "\r\n".join([f"GET {target} HTTP/1.1", *(f"{n}: {value}" for n, value in headers if value), "", ""]).encode()


@asynccontextmanager
async def _connection(
    runtime: Runtime, url: SplitResult
) -> AsyncIterator[tuple[asyncio.StreamReader, asyncio.StreamWriter]]:
    tls, host = None, url.hostname or ""
    if url.scheme == "https":
        # As upstream: a pod's certificate does not name its address, and a probe sends nothing secret.
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        tls.check_hostname, tls.verify_mode = False, ssl.CERT_NONE
    connected = await runtime.connect(host, url.port or (443 if tls else 80))
    reader, writer = await asyncio.open_connection(sock=connected, ssl=tls, server_hostname=host if tls else None)
    try:
        yield reader, writer
    finally:
        writer.transport.abort()
