"""The Dialer for nodes that run in this process."""

from collections.abc import Callable

from kubette.api.dialer import NodeEndpoint
from kubette.api.status import ServiceUnavailable


class LocalDialer:
    def __init__(self) -> None:
        self._nodes: dict[str, tuple[NodeEndpoint, Callable[[], bool]]] = {}

    def add(self, name: str, endpoint: NodeEndpoint, reachable: Callable[[], bool]) -> None:
        self._nodes[name] = endpoint, reachable

    def node(self, name: str) -> NodeEndpoint:
        if name not in self._nodes:
            raise ServiceUnavailable(f'error dialing backend: node "{name}" is not run by this cluster')
        endpoint, reachable = self._nodes[name]
        if not reachable():
            raise ServiceUnavailable(f'error dialing backend: node "{name}" is partitioned')
        return endpoint
