"""Puts a control plane on the network."""

import errno
import socket
import ssl
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from functools import partial

from kubette.apiserver.discovery import DiscoveryPages
from kubette.apiserver.frontend import Frontend
from kubette.apiserver.health import add_health, add_metrics, add_version
from kubette.apiserver.issuer import add_issuer
from kubette.apiserver.listener import listening, tls_context
from kubette.apiserver.openapi import add_openapi
from kubette.apiserver.routes import Routes
from kubette.base.errors import UserError
from kubette.base.pki import Authority, Credential, present
from kubette.base.tasks import Tasks
from kubette.cluster.addresses import advertised_address, host_and_port, listen_at, local_address
from kubette.cluster.control_plane import ControlPlane
from kubette.cluster.joining.shared_settings import add_shared_settings
from kubette.cluster.renewal import keep_renewed
from kubette.cluster.settings import Settings
from kubette.network.settings import HOST_ADDRESSES, HOST_NAME

LOOPBACK = "127.0.0.1"
_SERVICE_NAMES = ("kubernetes", "kubernetes.default", "kubernetes.default.svc", "kubernetes.default.svc.cluster.local")


def bind(port: int, host: str = LOOPBACK) -> socket.socket:
    try:
        return listen_at(host, port)
    except OSError as error:
        where = host_and_port(host, port)
        advice = "--bind" if error.errno == errno.EADDRNOTAVAIL else "--port, or 0 for any"
        raise UserError(f"cannot listen on {where}: {error.strerror}. Choose another {advice}") from None


@asynccontextmanager
async def serving(plane: ControlPlane, bound: socket.socket) -> AsyncIterator[None]:
    issue = partial(_serving_credential, plane.keys.authority, plane.settings)
    tls = tls_context(first := issue(), plane.keys.authority.certificate)
    async with Tasks() as tasks, listening(frontend_of(plane), bound, tls):
        keep_renewed("the serving certificate", first, issue, partial(present, tls), tasks)
        yield


def frontend_of(plane: ControlPlane, make: Callable[..., Frontend] = Frontend) -> Frontend:
    routes = Routes()
    add_issuer(routes, plane.keys.tokens)
    # Clients know the store's check by upstream's name.
    add_health(routes, {"etcd": lambda: plane.storage.store.failure})
    add_version(routes, plane.settings.emulated_version)
    add_metrics(routes, plane.metrics)
    add_shared_settings(routes, plane.settings)
    DiscoveryPages(routes, plane.catalog, plane.extensions)
    add_openapi(routes, plane.catalog)
    return make(
        plane.handle,
        plane.catalog,
        routes,
        plane.extensions,
        plane.authenticator,
        plane.authorizer,
        plane.clock,
        plane.audit,
        plane.gate,
    )


def serving_tls(authority: Authority, settings: Settings) -> ssl.SSLContext:
    return tls_context(_serving_credential(authority, settings), authority.certificate)


def _serving_credential(authority: Authority, settings: Settings) -> Credential:
    service_addresses = [str(cidr[1]) for cidr in settings.service_cidrs]
    own = [LOOPBACK, "localhost", local_address(settings), advertised_address(settings), *settings.tls_sans]
    own += [HOST_NAME, *(HOST_ADDRESSES[cidr.version] for cidr in settings.service_cidrs)]
    return authority.issue_server("kube-apiserver", [*dict.fromkeys([*own, *_SERVICE_NAMES, *service_addresses])])
