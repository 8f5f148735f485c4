"""What grpclib needs in order to use an `Api`."""

from typing import Any

from grpclib.const import Cardinality
from grpclib.encoding.base import CodecBase

from kubette.rpc.errors import RpcError
from kubette.rpc.messages import Api, Message, Method


class Codec(CodecBase):
    __content_subtype__ = "proto"

    def __init__(self, api: Api) -> None:
        self._api = api

    def encode(self, message: Message, message_type: str) -> bytes:
        return self._api.encode(message, message_type)

    def decode(self, data: bytes, message_type: str) -> Message:
        try:
            return self._api.decode(bytes(data), message_type)
        except ValueError as error:
            raise RpcError("INTERNAL", f"cannot read {message_type}: {error}") from None


def signature(method: Method) -> tuple[Cardinality, Any, Any]:
    shape = "_".join("STREAM" if streams else "UNARY" for streams in (method.request_streams, method.reply_streams))
    return Cardinality[shape], method.request, method.reply
