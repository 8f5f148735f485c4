"""Sends lists. A long one is encoded piece by piece as its client reads, so it is never in memory a second time."""

import asyncio
import zlib
from collections.abc import AsyncGenerator, Iterator
from contextlib import aclosing

import msgspec

from kubette.api.replies import Listing
from kubette.apiserver import web
from kubette.apiserver.listener import GZIPPED, WORTH_COMPRESSING, takes_gzip
from kubette.apiserver.views import View
from kubette.schema.bodies import dump_yaml
from kubette.store.batches import Pace, batches

# Small enough to stay in the processor's cache through joining, encrypting and sending.
_PIECE_BYTES = 192 * 1024
# Clients read faster when they know the length, but it has to be added up in one go.
_MOST_MEASURED = 10_000


class _InPieces(web.StreamResponse):
    """Like any response it is sent once the handler has returned it, so headers can be added until then."""

    def __init__(self, pieces: AsyncGenerator[bytes, None], content_type: str) -> None:
        super().__init__(headers={"Content-Type": content_type})
        self._pieces = pieces

    async def write_eof(self, data: bytes = b"") -> None:
        pace = Pace()
        async with aclosing(self._pieces):
            async for piece in self._pieces:
                await self.write(piece)
                await pace.step()
        await super().write_eof(data)


async def list_response(http: web.BaseRequest, listing: Listing, view: View) -> web.StreamResponse:
    size = sum(len(each.data) for each in listing.documents) if len(listing.documents) <= _MOST_MEASURED else None
    if size is not None and size <= WORTH_COMPRESSING:
        return await view.response(b"".join(_json(listing, view)))
    pieces = _yaml(listing, view) if view.is_yaml else _one_by_one(_json(listing, view))
    response = _InPieces(_gzipped(pieces) if takes_gzip(http) else pieces, view.content_type)
    if takes_gzip(http):
        response.headers.extend(GZIPPED)
    elif size and view.is_whole and not view.is_yaml:
        response.content_length = view.length_of_whole(listing, size)
    return response


def _json(listing: Listing, view: View) -> Iterator[bytes]:
    opening = msgspec.json.encode(view.empty_list(listing)).removesuffix(b"]}")
    for batch in batches(listing.documents, most_bytes=_PIECE_BYTES):
        yield opening + view.items(batch)[1:] if opening else view.items(batch)
        opening = b""
    yield opening + b"]}"


async def _one_by_one(pieces: Iterator[bytes]) -> AsyncGenerator[bytes, None]:
    for piece in pieces:
        yield piece


async def _yaml(listing: Listing, view: View) -> AsyncGenerator[bytes, None]:
    head = view.empty_list(listing)
    name, _ = head.popitem()
    yield await asyncio.to_thread(_yaml_part, head) + f"{name}:\n".encode()
    for batch in batches(listing.documents, most_bytes=_PIECE_BYTES):
        yield await asyncio.to_thread(_yaml_part, msgspec.json.decode(b"[%b]" % view.items(batch)[1:]))


def _yaml_part(value: object) -> bytes:
    text = dump_yaml(value)
    # After text that ends in empty lines, the writer marks the end of the document.
    return text.removesuffix(b"...\n") if text.endswith(b"\n...\n") else text


async def _gzipped(pieces: AsyncGenerator[bytes, None]) -> AsyncGenerator[bytes, None]:
    compressor = zlib.compressobj(1, wbits=zlib.MAX_WBITS | 16)  # With gzip's header.
    async with aclosing(pieces):
        async for piece in pieces:
            yield compressor.compress(piece)
    yield compressor.flush()
