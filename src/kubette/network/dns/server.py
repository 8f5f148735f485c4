"""A node's name server: its sockets, and the rules that lead the DNS Service's address to them."""

import asyncio
import socket
from collections.abc import Callable, Iterable, Sequence
from contextlib import closing, suppress
from functools import cached_property
from ipaddress import ip_address
from typing import TYPE_CHECKING

from kubette.api.ids import ENDPOINT_SLICES, NAMESPACES, SERVICES
from kubette.api.ips import Address
from kubette.api.objects import Key, Object, dig, key_of
from kubette.base.netns import NetworkNamespace, listening_socket
from kubette.control.reconciler import Context, Reconciler
from kubette.control.triggers import Trigger
from kubette.network.interception import DNS_TABLE, Diversion, interception, own_address, replace_table
from kubette.network.settings import HOST_ADDRESSES, HOST_NAME
from kubette.rules.cluster_network import DNS_SERVICE, cluster_addresses

if TYPE_CHECKING:
    from kubette.network.dns.answers import Resolver

# Port 53 stays free for pods on the node's network.
_OWN_PORT = 10053
_SERVICE_PATIENCE, _IDLE_SECONDS = 5.0, 10.0
_MOST_CONNECTIONS, _MOST_QUESTIONS, _LONGEST_QUESTION = 256, 1024, 4096


def answered_addresses(service: Object | None) -> list[Address]:
    """None if users have given the DNS Service a selector, and so pods of their own."""
    return [] if dig(service, "spec", "selector") else cluster_addresses(service)


class _Datagrams(asyncio.DatagramProtocol):
    def __init__(self, received: Callable[[bytes, tuple[str, int]], None]) -> None:
        self._received = received

    def datagram_received(self, data: bytes, addr: tuple[str, int]) -> None:
        self._received(data, addr)


class NameServer(Reconciler):
    name = "cluster-dns"

    def __init__(
        self, context: Context, namespace: NetworkNamespace, domain: str, upstreams: Callable[[], Sequence[str]]
    ) -> None:
        super().__init__(context)
        self._namespace, self._domain, self._upstreams = namespace, domain, upstreams
        self._services = self.informers[SERVICES]
        self._own: dict[int, str] = {}
        self._diverted: list[Address] | None = None
        self._pods_may_start = asyncio.Event()
        self._connections = self._questions = 0
        self._synced = False

    def triggers(self) -> Iterable[Trigger]:
        yield Trigger(SERVICES, lambda service: [DNS_SERVICE] if key_of(service) == DNS_SERVICE else [])

    async def addresses(self) -> list[str]:
        """For a pod's resolv.conf. The first pod of a new cluster may be here before the Service."""
        with suppress(TimeoutError):
            await asyncio.wait_for(self._pods_may_start.wait(), _SERVICE_PATIENCE)
        self._pods_may_start.set()
        return [str(address) for address in cluster_addresses(self._services.get(DNS_SERVICE))[:1]]

    async def reconcile(self, key: Key) -> None:
        if (service := self._services.get(key)) is None:
            return  # Running pods still ask at the old address.
        wanted = answered_addresses(service)
        if wanted != self._diverted:
            for version in {address.version for address in wanted} - self._own.keys():
                if own := await own_address(self._namespace, version):
                    await self._listen(own)
                    self._own[version] = own
            reachable = [address for address in wanted if address.version in self._own]
            rules = interception([Diversion(each, 53, self._own[each.version], _OWN_PORT) for each in reachable])
            await replace_table(self._namespace, DNS_TABLE, rules)
            self._diverted = wanted
        self._pods_may_start.set()

    async def _listen(self, address: str) -> None:
        def received(question: bytes, asker: tuple[str, int]) -> None:
            if self._questions < _MOST_QUESTIONS and len(question) <= _LONGEST_QUESTION:
                self._questions += 1
                self.tasks.spawn(reply(question, asker), "a DNS question")

        async def reply(question: bytes, asker: tuple[str, int]) -> None:
            try:
                if answer := await self._answer(question, tcp=False):
                    datagrams.sendto(answer, asker)
            finally:
                self._questions -= 1

        def connected(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
            if self._connections < _MOST_CONNECTIONS:
                self._connections += 1
                self.tasks.spawn(self._converse(reader, writer), "a DNS connection")
            else:
                writer.close()

        streams = await asyncio.start_server(
            connected, sock=await listening_socket(self._namespace, address, _OWN_PORT)
        )
        try:
            udp = await listening_socket(self._namespace, address, _OWN_PORT, socket.SOCK_DGRAM)
        except BaseException:
            streams.close()
            raise
        datagrams, _ = await asyncio.get_running_loop().create_datagram_endpoint(lambda: _Datagrams(received), sock=udp)
        self.tasks.on_close(streams.close)
        self.tasks.on_close(datagrams.close)

    async def _converse(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        try:
            with closing(writer), suppress(OSError, EOFError):
                while True:
                    async with asyncio.timeout(_IDLE_SECONDS):
                        if (length := int.from_bytes(await reader.readexactly(2))) > _LONGEST_QUESTION:
                            return
                        answer = await self._answer(await reader.readexactly(length), tcp=True)
                        if not answer or writer.is_closing():
                            return
                        writer.write(len(answer).to_bytes(2) + answer)
                        await writer.drain()
                    await asyncio.sleep(0)
        finally:
            self._connections -= 1

    async def _answer(self, question: bytes, *, tcp: bool) -> bytes | None:
        resolver = self._resolver
        if not self._synced:
            await self.informers.synced()
            self._synced = True
        return await resolver.answer(question, tcp=tcp)

    @cached_property
    def _resolver(self) -> "Resolver":
        from kubette.network.dns.answers import Resolver
        from kubette.network.dns.forwarding import Forwarder
        from kubette.network.dns.zone import Zone

        zone = Zone(
            self._domain, DNS_SERVICE, self._services, self.informers[ENDPOINT_SLICES], self.informers[NAMESPACES]
        )
        host = [ip_address(HOST_ADDRESSES[version]) for version in self._own]
        return Resolver(zone, {HOST_NAME: host}, Forwarder(self._upstreams))
