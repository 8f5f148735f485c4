"""Checks service-account tokens."""

import base64
import hmac
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from kubette.api.ids import NODES, PODS, SECRETS, SERVICE_ACCOUNTS, ResourceId
from kubette.api.objects import Key, Object, dig, uid_of
from kubette.api.request import User
from kubette.api.status import NotFound, Unauthorized
from kubette.api.timestamps import parse_time
from kubette.base.clock import Clock
from kubette.base.signing import TokenKey
from kubette.registry.storage import catch_up
from kubette.rules.identities import AUTHENTICATED, account_user
from kubette.rules.tokens import API_AUDIENCES, bindings_of, legacy_secret
from kubette.store.contract import Store

# For clocks that differ, and for a pod to use its token while it shuts down.
_LEEWAY_SECONDS = 60
_MOST_REMEMBERED = 8192
_EXTRA = "authentication.kubernetes.io/"
CREDENTIAL_ID = f"{_EXTRA}credential-id"


class _Token(NamedTuple):
    claims: Object
    user: User
    secret: Key | None
    """The one that must hold it."""
    needs: list[tuple[ResourceId, Key, str]]
    """The objects that must still exist, with their UIDs."""


class AccountTokens:
    """Only the check of the signature is remembered, so a token ends at the moment that its objects do."""

    def __init__(self, key: TokenKey, store: Store, clock: Clock) -> None:
        self._key, self._store, self._clock = key, store, clock
        self._verified = lru_cache(_MOST_REMEMBERED)(self._verify)

    async def identify(self, token: str, audiences: Sequence[str]) -> tuple[User, list[str]]:
        """Its user and those of the audiences that it is for. Raises Unauthorized with the reason."""
        claims, user, secret, needs = self._verified(token)
        now, meant_for = self._clock.now(), claims.get("aud", API_AUDIENCES)
        if not (common := [audience for audience in audiences if audience in meant_for]):
            ours, theirs = (" ".join(f'"{each}"' for each in listed) for listed in (meant_for, audiences))
            raise Unauthorized(f"token audiences [{ours}] is invalid for the target audiences [{theirs}]")
        if now - _LEEWAY_SECONDS > claims.get("exp", now):
            raise Unauthorized("service account token has expired")
        if now + _LEEWAY_SECONDS < claims.get("nbf", now):
            raise Unauthorized("service account token is not valid yet")
        try:
            await self._require_alive(token, secret, needs, now)
        except Unauthorized:
            # Another server may have made its objects a moment ago.
            await catch_up(self._store)
            await self._require_alive(token, secret, needs, now)
        return user, common

    async def _require_alive(
        self, token: str, secret: Key | None, needs: list[tuple[ResourceId, Key, str]], now: float
    ) -> None:
        if secret:
            await self._require_held_by(secret, token)
        for resource, key, uid in needs:
            if not (record := await self._store.get(resource.plural, key)):
                gone = NotFound.of(resource, key.name).message
                raise Unauthorized(
                    gone if resource == SERVICE_ACCOUNTS else "service account token has been invalidated"
                )
            if record.field(uid_of) != uid:
                raise Unauthorized(f"the UID of {resource} {key} ({record.field(uid_of)}) does not match claim ({uid})")
            if (deletion := record.field(_deletion)) and parse_time(deletion) < now - _LEEWAY_SECONDS:
                raise Unauthorized("service account token has been invalidated")

    async def _require_held_by(self, secret: Key, token: str) -> None:
        record = await self._store.get(str(SECRETS), secret)
        if not record or record.field(_deletion):
            raise Unauthorized("Token has been invalidated")
        if not hmac.compare_digest(base64.b64decode(record.field(_held_token)), token.encode()):
            raise Unauthorized("Token does not match server's copy")

    def _verify(self, token: str) -> _Token:
        # What is raised is not remembered, so strangers cannot fill the cache.
        if not (claims := self._key.verify(token)):
            raise Unauthorized("")
        bound = bindings_of(claims)
        # A pod's token names its node, but lives and dies with the pod alone.
        holders = {"serviceaccount": SERVICE_ACCOUNTS, "secret": SECRETS}
        holders |= {"pod": PODS} if "pod" in bound else {"node": NODES}
        needs = [
            (resource, Key("" if resource == NODES else bound["namespace"], bound[claim]["name"]), bound[claim]["uid"])
            for claim, resource in holders.items()
            if claim in bound
        ]
        extra = {
            f"{_EXTRA}{claim}-{part}": [value]
            for claim in ("pod", "node")
            for part, value in bound.get(claim, {}).items()
        }
        if "jti" in claims:
            extra[CREDENTIAL_ID] = [f"JTI={claims['jti']}"]
        _, account, uid = needs[0]
        user = account_user(account)
        return _Token(claims, User(user.name, (*user.groups, AUTHENTICATED), uid, extra), legacy_secret(claims), needs)


def _deletion(obj: Object) -> str:
    return str(obj["metadata"].get("deletionTimestamp", ""))


def _held_token(secret: Object) -> str:
    return str(dig(secret, "data", "token", default=""))
