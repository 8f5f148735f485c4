"""The `proxy` subresources of pods, Services and nodes."""

import socket
from collections.abc import AsyncGenerator, Awaitable, Callable
from functools import partial
from typing import NamedTuple

from kubette.api.ips import parse_ip
from kubette.api.objects import Key, Object, dig
from kubette.api.replies import Forward, Reply, Stream
from kubette.api.status import BadRequest, MethodNotAllowed, ServiceUnavailable
from kubette.client.dialing import unverified_tls
from kubette.client.services import ServiceDialer
from kubette.kinds.dependencies import Dependencies
from kubette.registry.form import Form
from kubette.registry.resource import Action, Write
from kubette.rules.pods import node_name_of


class _Address(NamedTuple):
    """What the URL names: `name`, `name:port` or `scheme:name:port`."""

    scheme: str
    name: str
    port: str


def _action(
    kind: str, dependencies: Dependencies, reach: Callable[[Dependencies, Write, Object, _Address], Awaitable[Reply]]
) -> Action:
    async def run(write: Write) -> Reply:
        parts = write.request.name.split(":")
        address = _Address(*(parts if len(parts) == 3 else ["", *parts, ""][:3]))
        if len(parts) > 3 or not address.name or address.scheme not in ("", "http", "https"):
            raise BadRequest(f'invalid {kind.lower()} request "{write.request.name}"')
        obj = await dependencies.storage.get(write.resource, Key(write.request.namespace, address.name))
        return await reach(dependencies, write, obj.decode(), address)

    verbs = ("create", "delete", "get", "patch", "update")
    return Action("proxy", Form("v1", f"{kind}ProxyOptions"), run, verbs, connects=True)


def _forward(write: Write, address: _Address, host: str, connect: Callable[[], Awaitable[socket.socket]]) -> Forward:
    # As upstream's does, the proxy takes any certificate: no authority vouches for a pod's address.
    tls = unverified_tls() if address.scheme == "https" else None
    return Forward(connect, host, write.request.remainder, tls, prefix=write.request.path)


def _may_have(pod: Object, ip: str | None) -> bool:
    """Whoever writes a status must not aim the proxy at the node's machine or its cloud's metadata service."""
    if (address := parse_ip(ip)) is None or address.is_unspecified or address.is_link_local or address.is_multicast:
        return False
    # A node on a machine without a network has only its loopback.
    return not address.is_loopback or bool(pod["spec"].get("hostNetwork"))


async def _to_pod(dependencies: Dependencies, write: Write, pod: Object, address: _Address) -> Reply:
    declared = (port["containerPort"] for container in pod["spec"]["containers"] for port in container.get("ports", ()))
    port = address.port or str(next(declared, 443 if address.scheme == "https" else 80))
    if not (port.isascii() and port.isdecimal() and len(port) <= 5 and 0 < int(port) < 2**16):
        raise BadRequest(f'invalid port "{port}"')
    if not _may_have(pod, ip := dig(pod, "status", "podIP")):
        raise BadRequest("address not allowed")
    node = dependencies.dialer.node(node_name_of(pod))
    return _forward(
        write, address, f"[{ip}]:{port}" if ":" in ip else f"{ip}:{port}", partial(node.connect, ip, int(port))
    )


async def _to_service(dependencies: Dependencies, write: Write, service: Object, address: _Address) -> Reply:
    ports = service["spec"].get("ports", ())
    port = next((each["port"] for each in ports if address.port in (each.get("name", ""), str(each["port"]))), None)
    if port is None:
        raise ServiceUnavailable(f'no service port {address.port} found for service "{address.name}"')
    dialer = ServiceDialer(dependencies.context.client, dependencies.dialer)
    namespace = write.request.namespace
    connect = partial(dialer.connect, namespace, address.name, port, pods_only=True)
    return _forward(write, address, f"{address.name}.{namespace}.svc:{port}", connect)


async def _to_node(dependencies: Dependencies, write: Write, _: Object, address: _Address) -> Reply:
    if write.request.verb != "get":
        raise MethodNotAllowed("a node's pages can only be read")
    node = dependencies.dialer.node(address.name)
    page = await node.page("/" + write.request.remainder.strip("/"))
    return Stream(page.content_type, _once(page.body))


async def _once(content: bytes) -> AsyncGenerator[bytes, None]:
    yield content


pod_proxy = partial(_action, "Pod", reach=_to_pod)
service_proxy = partial(_action, "Service", reach=_to_service)
node_proxy = partial(_action, "Node", reach=_to_node)
