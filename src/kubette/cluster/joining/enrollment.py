"""Finds out who this node is: from its data directory, or else with a token."""

import asyncio
from pathlib import Path

import aiohttp

from kubette.api.status import ApiError, ServiceUnavailable, Unauthorized
from kubette.base import formats
from kubette.base.clock import system_time
from kubette.base.errors import UserError
from kubette.base.pki import client_tls
from kubette.client.client import Client
from kubette.client.https import Https
from kubette.cluster.joining.certificates import obtain
from kubette.cluster.joining.identity import Identity
from kubette.cluster.joining.token import Token, fetch_authority, pin_of

_FIRST_ANSWER_SECONDS = 15


def has_joined(identity: Identity | None, path: Path, name: str, token: Token | None) -> bool:
    """Whether it needs no token. Refuses a name or a token that does not fit what it has become."""
    if identity is None or "client" not in identity.credentials:
        return False
    if name and name != identity.name:
        raise UserError(f"{path.parent} belongs to the node {identity.name}. Choose another --data-dir for {name}")
    if token and token.pin != pin_of(identity.authority.encode()):
        raise UserError(f"{path.parent} belongs to another cluster than the token's. Choose another --data-dir")
    if (is_valid := system_time() < identity.validity("client")[1]) or token:
        return is_valid
    raise UserError(f"the certificate of {identity.name} has expired. Delete that Node, and join with a new token")


async def enroll(earlier: Identity | None, path: Path, server: str, name: str, token: Token) -> Identity:
    try:
        async with asyncio.timeout(_FIRST_ANSWER_SECONDS):
            authority = await fetch_authority(server, token.pin)
    except TimeoutError:
        raise UserError(f"no answer from {server} within {_FIRST_ANSWER_SECONDS} s") from None
    identity = Identity(formats.IDENTITY, name, authority.decode(), [server])
    if earlier and (earlier.name, earlier.authority) == (name, identity.authority):
        identity.pending = earlier.pending
    headers = [("Authorization", f"Bearer {token.bearer}"), ("User-Agent", "kubette")]
    link = Https(server, aiohttp.TCPConnector(ssl=client_tls(authority)), lambda _: headers)
    try:
        await obtain(Client(link), identity, path, "client")
    except Unauthorized:
        raise UserError("the token is wrong, has expired or was deleted. `kubette token create` makes one") from None
    except ServiceUnavailable as error:
        is_misnamed = "mismatch" in error.message
        advice = ". Use the address that the server advertises, or add this one with --tls-san" * is_misnamed
        raise UserError(f"{error}{advice}") from None
    except ApiError as error:
        raise UserError(f"{name} may not join: {error}") from None
    finally:
        await link.close()
    return identity
