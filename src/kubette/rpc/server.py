"""The gRPC server."""

import weakref
from collections.abc import AsyncGenerator, Awaitable, Callable, Mapping
from contextlib import aclosing
from functools import partial
from typing import Any, TypeAlias

import grpclib.server
from grpclib.const import Handler as Binding
from grpclib.const import Status
from grpclib.exceptions import GRPCError
from grpclib.protocol import H2Protocol

from kubette.rpc.binding import Codec, signature
from kubette.rpc.errors import RpcError
from kubette.rpc.messages import Api, Message

Handler: TypeAlias = Callable[[Message], Awaitable[Message] | AsyncGenerator[Message, None]]
"""A coroutine or, for a reply that streams, a generator. It may raise RpcError."""


class Server(grpclib.server.Server):
    """A protocol factory, for any way of listening that asyncio has."""

    def __init__(self, api: Api, handlers: Mapping[str, Handler]) -> None:
        # grpclib's own refusal of a method lacks a header that clients insist on.
        self._bindings = {
            f"/{method.service}/{name}": Binding(partial(_answer, handlers.get(name, _refuse)), *signature(method))
            for name, method in api.methods.items()
        }
        self._connections: weakref.WeakSet[H2Protocol] = weakref.WeakSet()
        super().__init__([self], codec=Codec(api))

    def __mapping__(self) -> dict[str, Binding]:
        return self._bindings

    def __call__(self) -> H2Protocol:
        self._connections.add(protocol := self._protocol_factory())
        return protocol

    def hang_up(self) -> None:
        for protocol in list(self._connections):
            if hasattr(protocol, "processor"):
                protocol.processor.close()


async def _refuse(_: Message) -> Message:
    raise RpcError("UNIMPLEMENTED", "this server does not have that method")


async def _answer(handler: Handler, stream: grpclib.server.Stream[Any, Any]) -> None:
    try:
        if (request := await stream.recv_message()) is None:
            raise RpcError("INVALID_ARGUMENT", "the call has no request")
        outcome = handler(request)
        if isinstance(outcome, AsyncGenerator):
            async with aclosing(outcome):
                async for reply in outcome:
                    await stream.send_message(reply)
        else:
            await stream.send_message(await outcome)
    except RpcError as error:
        raise GRPCError(Status[error.code], error.message) from None
