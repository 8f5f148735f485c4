"""From the bytes of a question to the bytes of its answer."""

from collections.abc import Mapping, Sequence

import dns.exception
import dns.flags
import dns.message
import dns.name
import dns.opcode
import dns.rcode
import dns.rdataclass
import dns.rdatatype
import dns.rrset

from kubette.api.ips import Address
from kubette.network.dns.forwarding import Forwarder
from kubette.network.dns.zone import TTL, Record, Zone, address_record

_HEADER_BYTES, _PLAIN_UDP_BYTES, _EDNS_BYTES, _TCP_BYTES = 12, 512, 4096, 65535
_MOST_ALIASES = 8


def _text(name: dns.name.Name) -> str:
    return name.to_text(omit_final_dot=True).lower()


def _rrsets(name: dns.name.Name, records: Sequence[Record], *types: str) -> list[dns.rrset.RRset]:
    by_type = {kind: [record.data for record in records if record.type == kind] for kind in types}
    return [dns.rrset.from_text_list(name, TTL, "IN", kind, texts) for kind, texts in by_type.items() if texts]


def _response_to(query: dns.message.Message) -> dns.message.Message:
    return dns.message.make_response(query, recursion_available=True, our_payload=_EDNS_BYTES)


def _format_error(wire: bytes) -> bytes:
    response = dns.message.Message(int.from_bytes(wire[:2]))
    response.flags = dns.flags.QR
    response.set_rcode(dns.rcode.FORMERR)
    return response.to_wire()


class Resolver:
    def __init__(self, zone: Zone, hosts: Mapping[str, Sequence[Address]], forwarder: Forwarder) -> None:
        """`hosts` are names outside the zone that are answered here."""
        self._zone, self._hosts, self._forwarder = zone, hosts, forwarder

    async def answer(self, wire: bytes, *, tcp: bool) -> bytes | None:
        """None for what is not a question at all."""
        if len(wire) < _HEADER_BYTES or int.from_bytes(wire[2:4]) & dns.flags.QR:
            return None
        try:
            query = dns.message.from_wire(wire)
        except (dns.exception.DNSException, ValueError):
            return _format_error(wire)
        room = _TCP_BYTES if tcp else min(max(query.payload, _PLAIN_UDP_BYTES), _EDNS_BYTES)
        try:
            response = await self._respond(query)
        except dns.exception.DNSException:  # The API takes names that DNS cannot carry, such as one with a long label.
            response = _response_to(query)
            response.set_rcode(dns.rcode.SERVFAIL)
        try:
            return response.to_wire(max_size=room)
        except dns.exception.TooBig:
            response.additional = []
        # Some resolvers never ask again over TCP, so they get as many records as fit.
        response.answer = [dns.rrset.from_rdata(each.name, each.ttl, one) for each in response.answer for one in each]
        return response.to_wire(max_size=room, prefer_truncation=True)

    def _records(self, name: dns.name.Name) -> list[Record] | None:
        text = _text(name)
        return list(map(address_record, self._hosts[text])) if text in self._hosts else self._zone.records(text)

    async def _respond(self, query: dns.message.Message) -> dns.message.Message:
        response = _response_to(query)
        if query.opcode() != dns.opcode.QUERY:
            response.set_rcode(dns.rcode.NOTIMP)
        elif len(query.question) != 1:
            response.question = []
            response.set_rcode(dns.rcode.FORMERR)
        elif query.edns > 0:
            response.set_rcode(dns.rcode.BADVERS)
        elif query.question[0].rdclass != dns.rdataclass.IN or query.question[0].rdtype in (
            dns.rdatatype.AXFR,
            dns.rdatatype.IXFR,
        ):
            response.set_rcode(dns.rcode.REFUSED)
        elif not await self._fill_in(response):
            if forwarded := await self._forwarder.ask(query):
                return forwarded
            response.set_rcode(dns.rcode.SERVFAIL)
        return response

    async def _fill_in(self, response: dns.message.Message) -> bool:
        """False if the name is not the cluster's to answer."""
        name, kind = response.question[0].name, dns.rdatatype.to_text(response.question[0].rdtype)
        for _ in range(_MOST_ALIASES):
            records, in_zone = self._records(name), self._zone.holds(_text(name))
            if records is None and not in_zone:
                if response.answer and (outside := await self._forwarder.ask(dns.message.make_query(name, kind))):
                    response.answer += outside.answer
                return bool(response.answer)
            response.flags |= dns.flags.AA
            types = dict.fromkeys(record.type for record in records or ()) if kind == "ANY" else [kind]
            if found := _rrsets(name, records or (), *types):
                response.answer += found
                for server in found[0] if kind == "SRV" else ():
                    response.additional += _rrsets(server.target, self._records(server.target) or (), "A", "AAAA")
                return True
            if not (aliases := _rrsets(name, records or (), "CNAME")):
                response.set_rcode(dns.rcode.NXDOMAIN if records is None else dns.rcode.NOERROR)
                if in_zone:
                    response.authority = _rrsets(dns.name.from_text(self._zone.domain), [self._zone.soa], "SOA")
                return True
            response.answer += aliases
            name = aliases[0][0].target
        response.answer = []
        response.set_rcode(dns.rcode.SERVFAIL)
        return True
