"""Answers on each healthCheckNodePort, so that a balancer outside learns which nodes have endpoints of their own."""

import asyncio
import json
from collections.abc import Iterable
from contextlib import closing, suppress
from functools import partial

from kubette.api.ids import ENDPOINT_SLICES, SERVICES
from kubette.api.objects import Key, Object, dig, key_of
from kubette.base.clock import Instant
from kubette.base.netns import NetworkNamespace, listening_socket
from kubette.control.reconciler import Context, Reconciler
from kubette.control.triggers import Trigger
from kubette.network.frontends import cluster_ips, service_of

_PATIENCE_SECONDS = 5
_RETRY_SECONDS = 5


def _port_of(service: Object | None) -> int:
    return int(service["spec"].get("healthCheckNodePort", 0)) if service and cluster_ips(service) else 0


class HealthChecks(Reconciler):
    name = "service-health-checks"
    source = "kube-proxy"
    width = 1

    def __init__(self, context: Context, node: str, namespace: NetworkNamespace, wildcard: str) -> None:
        super().__init__(context)
        self._node, self._namespace, self._wildcard = node, namespace, wildcard
        self._services = self.informers[SERVICES]
        self._slices = self.informers[ENDPOINT_SLICES].index(service_of)
        self._servers: dict[Key, tuple[int, asyncio.Server]] = {}
        self.tasks.on_close(self._close)

    def triggers(self) -> Iterable[Trigger]:
        yield Trigger(SERVICES, lambda service: [key_of(service)] if _port_of(service) else [])

    def _close(self) -> None:
        for _, server in self._servers.values():
            server.close()

    async def reconcile(self, key: Key) -> Instant | None:
        port = _port_of(service := self._services.get(key))
        if key in self._servers and self._servers[key][0] != port:
            self._servers.pop(key)[1].close()
        if service and port and key not in self._servers:
            try:
                listener = await listening_socket(self._namespace, self._wildcard, port)
            except OSError as error:
                why = f"node {self._node} cannot answer health checks on port {port}: {error.strerror}"
                self.events.warning(service, "FailedToStartServiceHealthcheck", why)
                return self.clock.now() + _RETRY_SECONDS
            self._servers[key] = port, await asyncio.start_server(partial(self._answer, key), sock=listener)
        return None

    def _local_endpoints(self, key: Key) -> int:
        """A pod with two IP families counts once."""
        found: dict[str, set[str]] = {}
        for each in self._slices.objects(key):
            for endpoint in each.get("endpoints") or ():
                if endpoint.get("nodeName") == self._node and dig(endpoint, "conditions", "ready") is not False:
                    found.setdefault(each["addressType"], set()).update(endpoint["addresses"][:1])
        return max(map(len, found.values()), default=0)

    async def _answer(self, key: Key, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with closing(writer), suppress(OSError, asyncio.IncompleteReadError, asyncio.LimitOverrunError):
            await asyncio.wait_for(reader.readuntil(b"\r\n\r\n"), _PATIENCE_SECONDS)
            count = self._local_endpoints(key)
            body = json.dumps({"service": key._asdict(), "localEndpoints": count, "serviceProxyHealthy": True})
            head = [
                f"HTTP/1.1 {'200 OK' if count else '503 Service Unavailable'}",
                "Content-Type: application/json",
                f"Content-Length: {len(body)}",
                f"X-Load-Balancing-Endpoint-Weight: {count}",
                "Connection: close",
            ]
            writer.write("\r\n".join([*head, "", body]).encode())
