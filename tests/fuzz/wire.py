"""Targets that read binary protocols."""

import contextlib
import functools
import itertools

import msgspec

from kubette.api.spdy_frames import Accept, Data, Decoder, Encoder, GoAway, Open, Ping, Reset
from kubette.api.streams import ProtocolError
from kubette.rpc.messages import api
from kubette.rpc.wire import write_field
from kubette.schema.builtin import schema_of
from kubette.schema.decode import DecodeError, decode
from kubette.schema.protobuf import parse_protobuf
from tests.fuzz.target import target

KINDS = (
    ("v1", "Pod"),
    ("v1", "Service"),
    ("v1", "Secret"),
    ("v1", "Event"),
    ("v1", "DeleteOptions"),
    ("apps/v1", "Deployment"),
    ("apps/v1", "ControllerRevision"),
    ("apiextensions.k8s.io/v1", "CustomResourceDefinition"),
    ("authorization.k8s.io/v1", "SubjectAccessReview"),
)


def _message(fields):
    """From pairs of a number and a value, which may be a dict of such."""
    return b"".join(write_field(n, _message(v) if isinstance(v, dict) else v) for n, v in fields.items())


def _bodies():
    meta = {1: "a", 8: {1: 1700000000, 2: 5}, 11: {1: "k", 2: "v"}, 17: {1: "m", 7: {1: b'{"f:a":{}}'}}}
    container = {1: "c", 6: {3: 80}, 8: {1: {1: "cpu", 2: {1: "1m"}}}, 10: {1: {2: {2: {1: 1, 3: "http"}}}}}
    schema = {5: "object", 8: {1: b"[1]"}, 9: 1.5, 24: {1: {5: "string"}}, 29: {1: "a", 2: {5: "integer"}}, 30: {1: 1}}
    messages = (
        {1: meta, 2: {2: container, 14: {4: b"\x01\x02"}}},
        {2: {1: {3: 80, 4: {2: 8080}}}},
        {2: {1: "k", 2: b"\xff"}},
        {10: {1: 1, 2: 1000}},
        {1: 30, 5: "All"},
        {2: {1: 3, 3: {2: {2: container}}}},
        {2: {1: b'{"a":1}'}, 3: 1},
        {2: {7: {1: "v1", 4: {1: schema}}}},
        {2: {5: {1: "k", 2: {1: "v"}}}},
    )
    return [bytes([number]) + _message(fields) for number, fields in enumerate(messages)]


@target(_bodies)
def protobuf(data):
    """The first byte chooses the kind. The input is also tried as a whole envelope."""
    with contextlib.suppress(DecodeError):
        parse_protobuf(b"k8s\0" + data)
    api_version, kind = KINDS[sum(data[:1]) % len(KINDS)]
    try:
        sent = parse_protobuf(b"k8s\0" + _message({1: {1: api_version, 2: kind}, 2: data[1:]}))
        decoded = decode(schema := schema_of(api_version, kind), sent)
    except DecodeError:
        return False
    assert decode(schema, msgspec.json.decode(msgspec.json.encode(decoded))) == decoded
    return True


@functools.cache
def _messages():
    tables = map(api, ("cri", "csi", "device_plugin", "dra", "etcd"))
    names = (
        (table, name) for table in tables for each in table.methods.values() for name in (each.request, each.reply)
    )
    return list(dict.fromkeys(names))


@target(lambda: [bytes([number]) for number in range(len(_messages()))])
def grpc(data):
    table, name = _messages()[sum(data[:1]) % len(_messages())]
    try:
        message = table.decode(data[1:], name)
    except ValueError:
        return False
    assert repr(table.decode(table.encode(message, name), name)) == repr(message)  # By text, since NaN is not NaN.
    return True


def _conversations():
    frames = [Open(1, {"streamtype": "stdin"}), Accept(1), Data(1, b"text", True), Reset(1, 5), Ping(2), GoAway(1)]
    yield b"\x03" + b"".join(map(Encoder().encode, frames))
    # Its headers are stored, not deflated, so that a changed byte changes a header.
    block = b"\0\0\0\1\0\0\0\4port\0\0\0\00280"
    body = bytes(3) + b"\1" + bytes(6) + b"\x78\x01\0" + bytes([len(block), 0, 255 - len(block), 255]) + block
    yield b"\x00\x80\x03\0\1" + len(body).to_bytes(4) + body


def _frames(pieces):
    """With all data byte by byte, and None for an error."""
    decoder, found = Decoder(), []
    try:
        for frame in itertools.chain.from_iterable(map(decoder.decode, pieces)):
            if isinstance(frame, Data):
                found += [Data(frame.stream, bytes([byte])) for byte in frame.data]
                found += [Data(frame.stream, b"", True)] * frame.last
            else:
                found.append(frame)
    except ProtocolError:
        found.append(None)
    return found


@target(_conversations)
def spdy(data):
    """The first byte says in what pieces the rest arrives, which must make no difference."""
    size, stream = sum(data[:1]) + 1, data[1:]
    whole = _frames([stream])
    assert _frames(stream[start : start + size] for start in range(0, len(stream), size)) == whole
    if None in whole:
        return False
    # Each byte that is not UTF-8 becomes three, which could pass the limit on headers.
    if "\ufffd" not in repr(whole):
        assert _frames(map(Encoder().encode, whole)) == whole
    return bool(whole)
