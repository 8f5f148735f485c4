"""Stands between a node's pods and a metadata service. It asks the service from the machine's own network."""

import asyncio
from collections.abc import Sequence
from functools import partial

import aiohttp
from aiohttp.web_request import BaseRequest
from aiohttp.web_response import Response
from yarl import URL

from kubette.api.ips import Address
from kubette.base.netns import NetworkNamespace
from kubette.base.tasks import Tasks
from kubette.client.relaying import ONE_HOP, without
from kubette.network.http import serve_http
from kubette.network.interception import (
    METADATA_TABLE,
    NFT_FAMILIES,
    Diversion,
    interception,
    own_address,
    replace_table,
)
from kubette.network.metadata.requests import Concealed, judged_headers, judged_target

_FIRST_OWN_PORT = 10988
_CONNECT_SECONDS, _LONGEST_ANSWER = 5, 2**20


async def conceal_metadata(namespace: NetworkNamespace, addresses: Sequence[Address], tasks: Tasks) -> None:
    """On return the node has no other way to the addresses. That outlasts a crash of this process."""
    diversions, barriers = [], []
    for port, address in enumerate(addresses, _FIRST_OWN_PORT):
        if own := await own_address(namespace, address.version):
            await serve_http(namespace, own, port, partial(_handle, address), tasks)
            diversions.append(Diversion(address, 80, own, port))
        there = f"{NFT_FAMILIES[address.version]} daddr {address}"
        # Some clouds have their DNS and time servers at the same address.
        barriers += [f"{there} meta l4proto . th dport {{ tcp . 53, udp . 53, udp . 123 }} accept;", f"{there} reject;"]
    chains = [
        f"chain barrier_{hook} {{ type filter hook {hook} priority 20; {' '.join(barriers)} }}"
        for hook in ("forward", "output")
    ]
    await replace_table(namespace, METADATA_TABLE, "\n".join([interception(diversions), *chains]))


async def _handle(service: Address, request: BaseRequest) -> Response:
    try:
        target = judged_target(request.method, request.rel_url.raw_path, request.rel_url.raw_query_string)
        headers = judged_headers(request.headers)
    except Concealed as reason:
        return Response(status=403, text=f"{reason}\n")
    url = URL(f"{URL.build(scheme='http', host=str(service))}{target}", encoded=True)
    try:
        async with (
            aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(connect=_CONNECT_SECONDS)) as session,
            session.request(request.method, url, headers=headers, allow_redirects=False) as answer,
        ):
            await answer.content.readexactly(_LONGEST_ANSWER + 1)
    except asyncio.IncompleteReadError as whole:
        passed = without(answer.headers, (*ONE_HOP, "content-length", "content-encoding"))
        return Response(status=answer.status, headers=passed, body=whole.partial)
    except (aiohttp.ClientError, OSError):
        return Response(status=502, text="the metadata service does not answer\n")
    return Response(status=502, text="the metadata service's answer is too long\n")
