"""Reading and checking files that may be compressed."""

import hashlib
import io
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from kubette.node.images.errors import ImageError
from kubette.node.images.manifests import algorithm_of, check_digest, check_size

CHUNK_BYTES = 2**20


class Abandoned(Exception):
    """Ends a thread's work once nobody waits for it."""


def pour(source: IO[bytes], sink: Callable[[bytes], object], abandoned: threading.Event) -> None:
    while not abandoned.is_set():
        if not (chunk := source.read(CHUNK_BYTES)):
            return
        sink(chunk)
    raise Abandoned


@contextmanager
def decompressed(path: Path) -> Iterator[io.BufferedReader]:
    """The file's content. Its first bytes tell the compression, since archives mislabel it or do not say."""
    import tarfile
    import zlib

    with path.open("rb") as file:
        start = file.peek(10)
        damage: list[type[Exception]] = [EOFError, tarfile.TarError]
        stream: Any = file
        if start.startswith(b"\x1f\x8b"):
            import gzip

            stream = gzip.open(file)  # noqa: SIM115
            damage += [gzip.BadGzipFile, zlib.error]
        elif start.startswith(b"\x28\xb5\x2f\xfd") or start[1:4] == b"\x2a\x4d\x18":  # A frame, or a skippable one.
            if sys.version_info >= (3, 14):
                from compression import zstd
            else:
                from backports import zstd

            stream = zstd.open(file)
            damage.append(zstd.ZstdError)
        elif start.startswith(b"\xfd7zXZ\0"):
            import lzma

            stream = lzma.open(file)  # noqa: SIM115
            damage.append(lzma.LZMAError)
        elif start.startswith(b"BZh") and start[4:10] == b"1AY&SY":
            import bz2

            stream = bz2.open(file)  # noqa: SIM115
        try:
            with stream:
                yield stream
        except tuple(damage) as error:
            raise ImageError(f"not a tar file, or a damaged one ({error})") from None


def _digest(source: IO[bytes], like: str, abandoned: threading.Event) -> str:
    hasher = hashlib.new(algorithm_of(like))
    pour(source, hasher.update, abandoned)
    return f"{hasher.name}:{hasher.hexdigest()}"


def check_blob(path: Path, digest: str, size: int | None, abandoned: threading.Event) -> None:
    check_size(digest, path.stat().st_size, size)
    with path.open("rb") as file:
        check_digest(_digest(file, digest, abandoned), digest)


def check_diff_id(path: Path, diff_id: str, abandoned: threading.Event) -> None:
    with decompressed(path) as content:
        if (found := _digest(content, diff_id, abandoned)) != diff_id:
            raise ImageError(f"diff_id mismatch: the config lists {diff_id}, the layer is {found}")
