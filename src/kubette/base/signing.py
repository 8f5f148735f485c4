"""The key that signs JSON Web Tokens."""

import base64
from functools import cached_property
from typing import Any

from kubette.base.pki import decode_key, fingerprint

ALGORITHM = "ES256"
# The cluster's clock decides about time, and the caller about audiences.
_UNCHECKED: Any = {f"verify_{claim}": False for claim in ("exp", "nbf", "iat", "aud")}


class TokenKey:
    def __init__(self, pem: bytes) -> None:
        """Raises ValueError unless `pem` holds a key."""
        self._key = decode_key(pem)

    @cached_property
    def _id(self) -> str:
        return base64url(bytes.fromhex(fingerprint(self._key.public_key())))

    def sign(self, claims: dict[str, Any]) -> str:
        import jwt

        return jwt.encode(claims, self._key, ALGORITHM, {"kid": self._id, "typ": None})

    def verify(self, token: str) -> dict[str, Any] | None:
        """The claims of a token, if this key signed it."""
        import jwt

        try:
            return jwt.decode(token, self._key.public_key(), [ALGORITHM], _UNCHECKED) if token.isascii() else None
        except jwt.InvalidTokenError:
            return None

    def public_jwk(self) -> dict[str, str]:
        point = self._key.public_key().public_numbers()
        x, y = (base64url(number.to_bytes(32)) for number in (point.x, point.y))
        return {"use": "sig", "kty": "EC", "kid": self._id, "crv": "P-256", "alg": ALGORITHM, "x": x, "y": y}


def base64url(data: bytes) -> str:
    return base64.urlsafe_b64encode(data).decode().rstrip("=")
