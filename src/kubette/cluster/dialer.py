"""The Dialer: nodes that run in this process are called, and others are reached over mutual TLS."""

import ssl
from collections.abc import Callable

from kubette.api.dialer import NodeEndpoint
from kubette.api.status import ServiceUnavailable
from kubette.base.clock import system_time
from kubette.base.pki import Authority, client_tls
from kubette.base.tasks import Tasks
from kubette.client.client import Client
from kubette.rules.identities import MASTERS

RENEW_SECONDS = 30 * 86400


class NodeDialer:
    def __init__(self, client: Client, authority: Authority, tasks: Tasks) -> None:
        self._client, self._authority, self._tasks = client, authority, tasks
        self._nodes: dict[str, tuple[Callable[[], NodeEndpoint], Callable[[], bool]]] = {}
        self._tls: ssl.SSLContext | None = None
        self._renew_at = 0.0

    def add(self, name: str, endpoint: Callable[[], NodeEndpoint], reachable: Callable[[], bool]) -> None:
        self._nodes[name] = endpoint, reachable

    def node(self, name: str) -> NodeEndpoint:
        if name not in self._nodes:
            return self._remote(name)
        endpoint, reachable = self._nodes[name]
        if not reachable():
            raise ServiceUnavailable(f'error dialing backend: node "{name}" is partitioned')
        return endpoint()

    def _remote(self, name: str) -> NodeEndpoint:
        from kubette.cluster.remote.node import RemoteNode

        if self._tls is None or self._renew_at < system_time():
            credential = self._authority.issue_client("kube-apiserver-kubelet-client", (MASTERS,))
            self._tls = client_tls(self._authority.certificate, credential)
            self._renew_at = system_time() + RENEW_SECONDS
        return RemoteNode(name, self._client, self._tls, self._tasks)
