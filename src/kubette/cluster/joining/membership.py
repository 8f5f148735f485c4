"""A joined node's connections to its cluster, under its two identities."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from functools import partial
from pathlib import Path
from typing import TypeVar

from kubette.api.ids import ENDPOINT_SLICES, SELF_SUBJECT_ACCESS_REVIEWS, SERVICES
from kubette.api.objects import Object, dig, labels_of
from kubette.api.replies import Reply
from kubette.api.request import Request, User
from kubette.api.status import ApiError
from kubette.base.clock import Clock
from kubette.base.metrics import Metrics
from kubette.base.pki import client_tls, present
from kubette.base.tasks import Tasks
from kubette.client.client import Client
from kubette.client.failover import Failover
from kubette.cluster.addresses import host_and_port
from kubette.cluster.joining.identity import Identity, Purpose
from kubette.cluster.joining.outage import ImpatientInformers, Remembering
from kubette.cluster.settings import Settings
from kubette.control.discovery import Discovery
from kubette.control.events import Ledger
from kubette.control.reconciler import Context
from kubette.network.settings import HOST_ADDRESSES
from kubette.rules.identities import node_of

log = logging.getLogger(__name__)

_T = TypeVar("_T")
_RETRY_SECONDS = 0.5
_AGENTS = {"client": "kubelet", "network": "kube-proxy"}


def servers_in(slices: list[Object]) -> list[str]:
    return sorted(
        f"https://{host_and_port(endpoint['addresses'][0], port['port'])}"
        for each in slices
        if labels_of(each).get("kubernetes.io/service-name") == "kubernetes"
        for port in each.get("ports") or ()
        if port.get("port")
        for endpoint in each.get("endpoints") or ()
        if dig(endpoint, "conditions", "ready", default=True)
        and endpoint["addresses"][0] not in HOST_ADDRESSES.values()
    )


class Membership:
    """The `Site` of a joined node. Whatever does not ask as the node itself gets the identity of its network."""

    dialer = None

    def __init__(self, settings: Settings, clock: Clock, identity: Identity, path: Path, tasks: Tasks) -> None:
        self.settings, self.clock = settings, clock
        self.starting = True
        """Meanwhile requests wait for a server. To give up would end the containers of an earlier run."""
        self.is_entrance = False
        self.reconnected: Callable[[], None] = lambda: None
        self.links: dict[Purpose, Failover] = {}
        self._identity, self._path, self._tasks = identity, path, tasks
        self._metrics = Metrics()
        self.client = Client(Remembering(partial(self._send, "client")))

    async def connect(self, purpose: Purpose) -> Failover:
        tls = client_tls(self._identity.authority.encode(), self._identity.credential(purpose))
        link = self.links[purpose] = Failover(self._identity.servers, tls, [("User-Agent", _AGENTS[purpose])])
        link.current = self.links["client"].current
        await link.choose()
        self._tasks.keep(partial(link.keep_connected, lambda: self.reconnected()), "the choice of a server")
        return link

    async def renewed(self, purpose: Purpose) -> None:
        present(self.links[purpose].tls, self._identity.credential(purpose))
        await self.links[purpose].reconnect()

    async def close(self) -> None:
        await asyncio.gather(*(link.close() for link in self.links.values()))

    async def patiently(self, ask: Callable[[], Awaitable[_T]]) -> _T:
        while True:
            try:
                return await ask()
            except ApiError as error:
                if not (self.starting and error.code in (429, 503, 504)):
                    raise
            await asyncio.sleep(_RETRY_SECONDS)

    async def _send(self, purpose: Purpose, request: Request) -> Reply:
        return await self.patiently(partial(self.links[purpose], request))

    def context(self, user: User, agent: str, tasks: Tasks) -> Context:
        purpose: Purpose = "client" if node_of(user) else "network"
        client = self.client if purpose == "client" else Client(partial(self._send, purpose))
        informers = ImpatientInformers(client, self.clock, tasks, self.links[purpose].lost)
        return Context(client, informers, self.clock, tasks, self.settings.gates, Discovery(), self._metrics, Ledger())

    async def ask_whether_entrance(self) -> None:
        """An administrator makes a joined node one by binding the role kubette:network-server to its network."""
        question = {"resourceAttributes": {"verb": "update", "resource": SERVICES.plural, "subresource": "status"}}
        review = {"metadata": {}, "spec": question}
        answer = await Client(partial(self._send, "network")).create(SELF_SUBJECT_ACCESS_REVIEWS, review)
        self.is_entrance = answer["status"]["allowed"]

    def follow_servers(self) -> None:
        """Those behind the `kubernetes` Service are used besides the first, and are kept for the next start."""
        informers = self.context(User(""), "", self._tasks).informers
        slices, first = informers.informer(ENDPOINT_SLICES, "default").cache, self._identity.servers[0]

        def learn(*_: object) -> None:
            if not (listed := servers_in(slices.all())):
                return
            servers = list(dict.fromkeys([first, *listed]))
            for link in self.links.values():
                link.servers = servers
            if servers != self._identity.servers:
                self._identity.servers = servers
                try:
                    self._identity.save(self._path)
                except OSError as error:
                    log.warning("cannot keep the list of servers: %s", error)

        slices.observe(learn)
