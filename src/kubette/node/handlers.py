"""Runs probes and hooks against real containers. Each function returns what went wrong, or None."""

import asyncio
import io
import os
import ssl
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from http.client import HTTPException, parse_headers
from typing import Any
from urllib.parse import SplitResult, quote, urljoin, urlsplit

from kubette.api.objects import Object
from kubette.api.versions import KUBERNETES_VERSION
from kubette.node.host import Errored
from kubette.node.runtime import ExecTimeout, Runtime, RuntimeFailure

_MOST_OUTPUT, _MOST_REDIRECTS = 10 * 1024, 10
_REDIRECTS = (301, 302, 303, 307, 308)


async def run_command(runtime: Runtime, container_id: str, command: list[str], timeout: float | None) -> str | None:
    try:
        result = await runtime.exec_sync(container_id, command, timeout)
    except ExecTimeout:
        return f'command timed out: "{" ".join(command)}" timed out after {timeout:g}s'
    except RuntimeFailure as error:
        return Errored(error)
    return (result.stdout + result.stderr)[:_MOST_OUTPUT].decode(errors="replace") if result.exit_code else None


async def reach(runtime: Runtime, handler: Object, timeout: float | None, *, is_hook: bool = False) -> str | None:
    """For `tcpSocket` and `httpGet`. To a hook, the HTTP status does not matter."""
    target = handler.get("httpGet") or handler["tcpSocket"]
    host, port = target["host"], target["port"]
    if not isinstance(port, int):
        return Errored(f'the container has no port named "{port}"')
    authority = _authority(host, port)
    url = f"{target.get('scheme', 'HTTP').lower()}://{authority}/{target.get('path', '').removeprefix('/')}"
    subject = (f'Get "{url}": ' if "httpGet" in handler else "") + f"dial tcp {authority}"
    try:
        async with asyncio.timeout(timeout):
            if "httpGet" not in handler:
                (await runtime.connect(host, port)).close()
                return None
            code = await _status_of(runtime, url, target.get("httpHeaders") or [], "lifecycle" if is_hook else "probe")
    except TimeoutError:
        return f"{subject}: i/o timeout"
    except OSError as error:
        by_number = error.errno and error.errno > 0 and not isinstance(error, ssl.SSLError)
        return f"{subject}: connect: {os.strerror(error.errno or 0).lower() if by_number else error}"
    except (RuntimeFailure, ValueError, EOFError, HTTPException, asyncio.LimitOverrunError) as error:
        return f"{subject}: {error}"
    return None if is_hook or 200 <= code < 400 else f"HTTP probe failed with statuscode: {code}"


async def check_health(runtime: Runtime, target: Object, timeout: float | None) -> str | None:
    """For `grpc`, which asks the standard health service."""
    from kubette.rpc.channel import Channel
    from kubette.rpc.errors import RpcError
    from kubette.rpc.messages import api

    async def dial(protocol: Callable[[], Any]) -> tuple[Any, Any]:
        connected = await runtime.connect(target["host"], target["port"])
        return await asyncio.get_running_loop().create_connection(protocol, sock=connected)

    try:
        with Channel(api("health"), dial) as channel:
            reply = await channel.call("Check", {"service": target.get("service")}, timeout)
    except RuntimeFailure as error:
        return Errored(error)
    except RpcError as error:
        if error.code == "UNIMPLEMENTED":
            return f"error: this server does not implement the grpc health protocol (grpc.health.v1.Health): {error}"
        if error.code == "DEADLINE_EXCEEDED":
            return f"timeout: health rpc did not complete within {timeout:g}s"
        if error.code == "UNAVAILABLE":
            return f'failed to connect service "{_authority(target["host"], target["port"])}": {error}'
        return f"error: health rpc probe failed: {error}"
    return None if reply["status"] == "SERVING" else f'service unhealthy (responded with "{reply["status"]}")'


def _authority(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


async def _status_of(runtime: Runtime, url: str, headers: list[Object], caller: str) -> int:
    """Redirects are followed only while they stay on the host."""
    for _ in range(_MOST_REDIRECTS):
        async with _connection(runtime, parts := urlsplit(url)) as (reader, writer):
            writer.write(_request(parts, headers, caller))
            status_line, _, rest = (await reader.readuntil(b"\r\n\r\n")).partition(b"\r\n")
        words = status_line.split()
        if len(words) < 2 or not (words[0].startswith(b"HTTP/") and words[1].isdigit()):
            raise ValueError(f"malformed HTTP response {status_line[:100]!r}")
        code, location = int(words[1]), parse_headers(io.BytesIO(rest)).get("Location")
        if code not in _REDIRECTS or not location or urlsplit(url := urljoin(url, location)).hostname != parts.hostname:
            return code
    raise ValueError(f"stopped after {_MOST_REDIRECTS} redirects")


def _request(url: SplitResult, given: list[Object], caller: str) -> bytes:
    agent = f"kube-{caller}/{KUBERNETES_VERSION.rpartition('.')[0]}"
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
