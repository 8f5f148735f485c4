"""Asks the machine's resolvers, from the machine's own network, so that one on its loopback can be reached."""

import asyncio
from collections.abc import Callable, Sequence

import dns.asyncquery
import dns.entropy
import dns.exception
import dns.message
import dns.rcode

_PATIENCE = 2.0
_MOST_AT_ONCE = 256
_TRY_ANOTHER = (dns.rcode.SERVFAIL, dns.rcode.REFUSED)


class Forwarder:
    def __init__(self, servers: Callable[[], Sequence[str]]) -> None:
        self._servers = servers
        self._open = 0
        self._last_good = ""

    async def ask(self, query: dns.message.Message) -> dns.message.Message | None:
        """The whole answer, or None if nobody gave one."""
        if self._open >= _MOST_AT_ONCE:
            return None
        self._open += 1
        # A pod that chose the id could forge the answer.
        asked_as, query.id = query.id, dns.entropy.random_16()
        try:
            answer = await self._ask_in_turn(query)
        finally:
            self._open -= 1
            query.id = asked_as
        if answer:
            answer.id = asked_as
        return answer

    async def _ask_in_turn(self, query: dns.message.Message) -> dns.message.Message | None:
        answer = None
        for server in sorted(self._servers(), key=lambda each: each != self._last_good):
            try:
                async with asyncio.timeout(_PATIENCE):
                    answer, _ = await dns.asyncquery.udp_with_fallback(query, server, ignore_unexpected=True)
            except (OSError, EOFError, ValueError, dns.exception.DNSException):
                continue
            if answer.rcode() not in _TRY_ANOTHER:
                self._last_good = server
                break
        return answer
