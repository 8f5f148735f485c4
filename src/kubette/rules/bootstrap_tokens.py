"""The Secrets that hold bootstrap tokens, with which a new node joins."""

import base64
import math

from kubette.api.objects import Object
from kubette.api.timestamps import parse_time
from kubette.base.clock import Instant

NAMESPACE, NAME_PREFIX, SECRET_TYPE = "kube-system", "bootstrap-token-", "bootstrap.kubernetes.io/token"


def token_data(secret: Object) -> dict[str, str]:
    return {name: base64.b64decode(value or "").decode("latin-1") for name, value in secret.get("data", {}).items()}


def expiry_of(secret: Object) -> Instant:
    """Infinite if it has none. One that cannot be read has passed."""
    try:
        return parse_time(text) if (text := token_data(secret).get("expiration")) else math.inf
    except ValueError:
        return -math.inf
