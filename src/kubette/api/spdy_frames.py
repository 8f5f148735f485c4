"""The frames of SPDY/3.1, as far as Kubernetes uses them. There is no I/O here."""

import struct
import zlib
from collections.abc import Iterator, Mapping
from typing import NamedTuple, TypeAlias

from kubette.api.streams import ProtocolError

MOST_CONTROL_BYTES = 16 * 1024
"""Of a control frame, and of its headers once they are inflated."""
REFUSED, CANCELLED = 3, 5

_CONTROL = 0x8003
_SYN_STREAM, _SYN_REPLY, _RST_STREAM, _PING, _GOAWAY, _HEADERS = 1, 2, 3, 6, 7, 8
_FIN = 1
_ID_MASK = 2**31 - 1
_MOST_DATA_BYTES = 2**24 - 1

# The specification fixes the dictionary with which headers are deflated.
_WORDS = (
    b"options,head,post,put,delete,trace,accept,accept-charset,accept-encoding,accept-language,accept-ranges,age,"
    b"allow,authorization,cache-control,connection,content-base,content-encoding,content-language,content-length,"
    b"content-location,content-md5,content-range,content-type,date,etag,expect,expires,from,host,if-match,"
    b"if-modified-since,if-none-match,if-range,if-unmodified-since,last-modified,location,max-forwards,pragma,"
    b"proxy-authenticate,proxy-authorization,range,referer,retry-after,server,te,trailer,transfer-encoding,upgrade,"
    b"user-agent,vary,via,warning,www-authenticate,method,get,status,200 OK,version,HTTP/1.1,url,public,set-cookie,"
    b"keep-alive,origin"
)
DICTIONARY = b"".join(len(word).to_bytes(4) + word for word in _WORDS.split(b",")) + (
    b"100101201202205206300302303304305306307402405406407408409410411412413414415416417502504505"
    b"203 Non-Authoritative Information204 No Content301 Moved Permanently400 Bad Request401 Unauthorized"
    b"403 Forbidden404 Not Found500 Internal Server Error501 Not Implemented503 Service Unavailable"
    b"Jan Feb Mar Apr May Jun Jul Aug Sept Oct Nov Dec 00:00:00 Mon, Tue, Wed, Thu, Fri, Sat, Sun, GMT"
    b"chunked,text/html,image/png,image/jpg,image/gif,application/xml,application/xhtml+xml,text/plain,"
    b"text/javascript,publicprivatemax-age=gzip,deflate,sdchcharset=utf-8charset=iso-8859-1,utf-,*,enq=0."
)


class Open(NamedTuple):
    stream: int
    headers: Mapping[str, str]
    last: bool = False


class Accept(NamedTuple):
    stream: int


class Data(NamedTuple):
    stream: int
    data: bytes
    last: bool = False


class Reset(NamedTuple):
    stream: int
    status: int


class Ping(NamedTuple):
    id: int


class GoAway(NamedTuple):
    last_stream: int


Frame: TypeAlias = Open | Accept | Data | Reset | Ping | GoAway


class Encoder:
    """Frames must be sent in the order in which they were encoded."""

    def __init__(self) -> None:
        self._deflater = zlib.compressobj(zdict=DICTIONARY)

    def encode(self, frame: Frame) -> bytes:
        match frame:
            case Data(stream, data, last) if len(data) > _MOST_DATA_BYTES:
                first, rest = data[:_MOST_DATA_BYTES], data[_MOST_DATA_BYTES:]
                return self.encode(Data(stream, first)) + self.encode(Data(stream, rest, last))
            case Data(stream, data, last):
                return struct.pack(">II", stream, last << 24 | len(data)) + data
            case Open(stream, headers, last):
                return _control(_SYN_STREAM, struct.pack(">I6x", stream) + self._deflate(headers), last)
            case Accept(stream):
                return _control(_SYN_REPLY, stream.to_bytes(4) + self._deflate({}))
            case Reset(stream, status):
                return _control(_RST_STREAM, struct.pack(">II", stream, status))
            case Ping(number):
                return _control(_PING, number.to_bytes(4))
            case GoAway(last_stream):
                return _control(_GOAWAY, struct.pack(">I4x", last_stream))

    def _deflate(self, headers: Mapping[str, str]) -> bytes:
        texts = [text.encode() for pair in headers.items() for text in pair]
        block = len(headers).to_bytes(4) + b"".join(len(text).to_bytes(4) + text for text in texts)
        return self._deflater.compress(block) + self._deflater.flush(zlib.Z_SYNC_FLUSH)


def _control(kind: int, body: bytes, last: bool = False) -> bytes:
    return struct.pack(">HHI", _CONTROL, kind, last << 24 | len(body)) + body


class Decoder:
    """Takes bytes in pieces of any size. A data frame is passed on as it arrives, so it may come out as several."""

    def __init__(self) -> None:
        self._inflater = zlib.decompressobj(zdict=DICTIONARY)
        self._buffer = bytearray()

    def decode(self, piece: bytes) -> Iterator[Frame]:
        """Raises ProtocolError."""
        buffer = self._buffer
        buffer += piece
        while len(buffer) >= 8:
            first, second = struct.unpack_from(">II", buffer)
            last, length = bool(second >> 24 & _FIN), second & _MOST_DATA_BYTES
            is_data = first <= _ID_MASK
            if not is_data and first >> 16 != _CONTROL:
                raise ProtocolError("a frame is not of SPDY version 3")
            if not is_data and length > MOST_CONTROL_BYTES:
                raise ProtocolError(f"a control frame has more than {MOST_CONTROL_BYTES} bytes")
            body = bytes(buffer[8 : 8 + length])
            if missing := length - len(body):
                if is_data and body:
                    buffer[:] = struct.pack(">II", first, last << 24 | missing)
                    yield Data(first, body)
                return
            del buffer[: 8 + length]
            try:
                frame = Data(first, body, last) if is_data else self._control(first & 0xFFFF, body, last)
            except (struct.error, zlib.error) as error:
                raise ProtocolError(f"a control frame is malformed: {error}") from None
            if frame is not None:
                yield frame

    def _control(self, kind: int, body: bytes, last: bool) -> Frame | None:
        """Settings and windows are left out: Kubernetes' clients neither send nor heed them."""
        if kind not in (_SYN_STREAM, _SYN_REPLY, _RST_STREAM, _PING, _GOAWAY, _HEADERS):
            return None
        (number,) = struct.unpack_from(">I", body)
        stream = number & _ID_MASK
        if kind == _SYN_STREAM:
            return Open(stream, self._inflate(body[10:]), last)
        if kind in (_SYN_REPLY, _HEADERS):
            self._inflate(body[4:])  # All header blocks are one deflated stream.
            return Accept(stream) if kind == _SYN_REPLY else Data(stream, b"", last)
        if kind == _RST_STREAM:
            return Reset(stream, struct.unpack_from(">I", body, 4)[0])
        return Ping(number) if kind == _PING else GoAway(stream)

    def _inflate(self, deflated: bytes) -> dict[str, str]:
        block = self._inflater.decompress(deflated, MOST_CONTROL_BYTES + 1)
        if len(block) > MOST_CONTROL_BYTES:
            raise ProtocolError(f"a frame's headers have more than {MOST_CONTROL_BYTES} bytes")
        texts, offset = [], 4
        for _ in range(2 * struct.unpack_from(">I", block)[0]):
            (length,) = struct.unpack_from(">I", block, offset)
            texts.append(struct.unpack_from(f"{length}s", block, offset + 4)[0].decode(errors="replace"))
            offset += 4 + length
        return dict(zip(texts[::2], texts[1::2], strict=True))
