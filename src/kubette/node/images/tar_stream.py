"""The entries of a tar file, in one pass. tarfile believes every size that it reads, so it gets its bytes by ration."""

import math
import tarfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO, Any

from kubette.node.images.blobs import Abandoned

MOST_HEADER_BYTES = 2**20
"""Of one entry's long names, attributes and map of holes together."""
_MOST_READS_AT_END = 16


class _Rationed:
    def __init__(self, content: IO[bytes], abandoned: threading.Event) -> None:
        self._content, self._abandoned = content, abandoned
        self._position = self._reads_at_end = 0
        self._limit = math.inf

    def read(self, size: int) -> bytes:
        if self._abandoned.is_set():
            raise Abandoned
        if self._position > self._limit:
            raise tarfile.ReadError(f"an entry's headers have more than {MOST_HEADER_BYTES} bytes")
        chunk = self._content.read(size)
        self._position += len(chunk)
        # To skip an entry, tarfile would go on reading nothing for as long as the entry claims to be.
        self._reads_at_end += not chunk
        if self._reads_at_end > _MOST_READS_AT_END:
            raise tarfile.ReadError("unexpected end of data")
        return chunk

    @contextmanager
    def headers_at(self, offset: int) -> Iterator[None]:
        self._limit = offset + MOST_HEADER_BYTES
        try:
            yield
        except (ValueError, IndexError, OverflowError, RecursionError) as error:
            raise tarfile.ReadError(f"an entry's headers are malformed: {str(error)[:100]}") from None
        self._limit = math.inf


def tar_entries(content: IO[bytes], abandoned: threading.Event) -> Iterator[tuple[tarfile.TarFile, tarfile.TarInfo]]:
    """Each with the file to extract it from. Raises TarError."""
    source: Any = _Rationed(content, abandoned)
    with source.headers_at(0):
        tar = tarfile.open(fileobj=source, mode="r|", encoding="utf-8")  # noqa: SIM115
    with tar:
        while True:
            with source.headers_at(tar.offset):
                entry = tar.next()
            if entry is None:
                return
            yield tar, entry
