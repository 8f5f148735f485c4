"""SPDY's frames, and the limits of a connection."""

import asyncio
import contextlib
import zlib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kubette.api.spdy_frames import (
    DICTIONARY,
    MOST_CONTROL_BYTES,
    REFUSED,
    Accept,
    Data,
    Decoder,
    Encoder,
    GoAway,
    Open,
    Ping,
    Reset,
)
from kubette.apiserver.streams.channels import Channel
from kubette.apiserver.streams.links import ProtocolError
from kubette.apiserver.streams.spdy import SpdyStreams

IDS = st.integers(0, 2**31 - 1)
FRAMES = st.lists(
    st.builds(Open, IDS, st.dictionaries(st.text(max_size=9), st.text(max_size=9), max_size=4), st.booleans())
    | st.builds(Accept, IDS)
    | st.builds(Data, IDS, st.binary(max_size=40), st.booleans())
    | st.builds(Reset, IDS, IDS)
    | st.builds(Ping, st.integers(0, 2**32 - 1))
    | st.builds(GoAway, IDS),
    max_size=12,
)


def encoded(*frames):
    return b"".join(map(Encoder().encode, frames))


def decoded(data, step):
    decoder = Decoder()
    return [frame for start in range(0, len(data), step) for frame in decoder.decode(data[start : start + step])]


def meaning(frames):
    """What they say, however the data is divided."""
    for frame in frames:
        if isinstance(frame, Data):
            yield from ((frame.stream, byte) for byte in frame.data)
            yield from [(frame.stream, "end")] * frame.last
        else:
            yield type(frame), frame


def test_the_dictionary_has_the_checksum_that_peers_expect():
    assert zlib.adler32(DICTIONARY) == 0xE3C6A7C2


@given(FRAMES, st.integers(1, 200))
def test_frames_survive_any_division(frames, step):
    assert list(meaning(decoded(encoded(*frames), step))) == list(meaning(frames))


@given(FRAMES, st.lists(st.tuples(st.integers(0), st.integers(0, 255)), min_size=1, max_size=4))
def test_damage_is_a_protocol_error_or_reads_the_same_in_any_division(frames, damage):
    data = bytearray(encoded(Open(1, {"port": "80"}), *frames))
    for position, byte in damage:
        data[position % len(data)] = byte

    def outcome(step):
        with contextlib.suppress(ProtocolError):
            return list(meaning(decoded(bytes(data), step)))

    assert outcome(1) == outcome(len(data))


def test_long_data_is_divided_and_never_held_whole():
    frames = decoded(encoded(Data(1, bytes(2**24 + 5), True)), 2**20)
    assert sum(len(frame.data) for frame in frames) == 2**24 + 5
    assert max(len(frame.data) for frame in frames) <= 2**20
    assert [frame for frame in frames if frame.last] == frames[-1:]


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"\x80\x03\x00\x01\x00\xff\xff\xff", "a control frame has more than"),
        (encoded(Open(1, {"long": "x" * MOST_CONTROL_BYTES})), "headers have more than"),
        (b"\x80\x02\x00\x06\x00\x00\x00\x04", "version 3"),
        (b"\x80\x03\x00\x06\x00\x00\x00\x01x", "malformed"),
    ],
    ids=["frame", "headers", "version", "short"],
)
def test_refused_frames(data, cause):
    with pytest.raises(ProtocolError, match=cause):
        decoded(data, len(data))


class Replay:
    def __init__(self, *frames):
        self._unread, self._decoder, self.answers = encoded(*frames), Decoder(), []

    async def receive(self):
        data, self._unread = self._unread, b""
        return data

    async def send(self, data):
        self.answers += self._decoder.decode(data)


async def test_streams_past_the_limit_are_refused_and_pings_answered():
    link = Replay(Open(1, {}), Open(3, {}), Open(5, {}), Data(5, b"dropped"), Ping(9))
    await SpdyStreams(link, most_streams=2).listen()
    assert link.answers == [Accept(1), Accept(3), Reset(5, REFUSED), Ping(9)]


async def test_a_stream_cannot_be_opened_twice():
    with pytest.raises(ProtocolError, match="stream 1 cannot follow stream 1"):
        await SpdyStreams(Replay(Open(1, {}), Open(1, {})), most_streams=2).listen()


async def test_a_full_channel_holds_up_its_sender():
    channel = Channel(Replay().send)
    await channel.feed(bytes(2**20))
    feeding = asyncio.create_task(channel.feed(b"more"))
    await asyncio.sleep(0)
    assert not feeding.done()
    assert len(await channel.read()) == 2**20
    await feeding
    assert await channel.read() == b"more"
