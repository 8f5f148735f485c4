"""Checks bootstrap tokens, with which a new node asks for its certificate."""

import base64
import hmac
import re

from kubette.api.ids import SECRETS
from kubette.api.objects import Key, is_terminating
from kubette.api.request import User
from kubette.api.timestamps import parse_time
from kubette.base.clock import Instant
from kubette.store.contract import Store

_GROUP = "system:bootstrappers"


async def bootstrap_user(store: Store, token: str, now: Instant) -> User | None:
    if not re.fullmatch(r"[a-z0-9]{6}\.[a-z0-9]{16}", token):
        return None
    public, _, private = token.partition(".")
    record = await store.get(str(SECRETS), Key("kube-system", f"bootstrap-token-{public}"))
    if not record or is_terminating(secret := record.decode()) or secret["type"] != "bootstrap.kubernetes.io/token":
        return None
    data = {name: base64.b64decode(value or "").decode("latin-1") for name, value in secret.get("data", {}).items()}
    groups = data["auth-extra-groups"].split(",") if data.get("auth-extra-groups") else []
    usable = (
        hmac.compare_digest(data.get("token-secret", "").encode(), private.encode())
        and data.get("token-id") == public
        and data.get("usage-bootstrap-authentication") == "true"
        and not _expired(data.get("expiration", ""), now)
        and all(re.fullmatch(f"{_GROUP}:[a-z0-9:-]{{0,255}}[a-z0-9]", group) for group in groups)
    )
    return User(f"system:bootstrap:{public}", tuple(sorted({_GROUP, *groups}))) if usable else None


def _expired(expiration: str, now: Instant) -> bool:
    try:
        return bool(expiration) and parse_time(expiration) < now
    except ValueError:
        return True
