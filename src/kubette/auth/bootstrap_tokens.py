"""Checks bootstrap tokens, with which a new node asks for its certificate."""

import hmac
import re

from kubette.api.ids import SECRETS
from kubette.api.objects import Key, is_terminating
from kubette.api.request import User
from kubette.base.clock import Instant
from kubette.registry.storage import catch_up
from kubette.rules.bootstrap_tokens import NAME_PREFIX, NAMESPACE, SECRET_TYPE, expiry_of, token_data
from kubette.store.contract import Store

_GROUP = "system:bootstrappers"


async def bootstrap_user(store: Store, token: str, now: Instant) -> User | None:
    if not re.fullmatch(r"[a-z0-9]{6}\.[a-z0-9]{16}", token):
        return None
    public, _, private = token.partition(".")
    await catch_up(store)  # Another server may have made it a moment ago.
    record = await store.get(str(SECRETS), Key(NAMESPACE, NAME_PREFIX + public))
    if not record or is_terminating(secret := record.decode()) or secret["type"] != SECRET_TYPE:
        return None
    data = token_data(secret)
    groups = data["auth-extra-groups"].split(",") if data.get("auth-extra-groups") else []
    usable = (
        hmac.compare_digest(data.get("token-secret", "").encode(), private.encode())
        and data.get("token-id") == public
        and data.get("usage-bootstrap-authentication") == "true"
        and expiry_of(secret) >= now
        and all(re.fullmatch(f"{_GROUP}:[a-z0-9:-]{{0,255}}[a-z0-9]", group) for group in groups)
    )
    return User(f"system:bootstrap:{public}", tuple(sorted({_GROUP, *groups}))) if usable else None
