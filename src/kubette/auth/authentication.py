"""Finds out who a caller is."""

from collections.abc import Mapping
from typing import Any

from kubette.api.request import ANONYMOUS, User
from kubette.api.status import Unauthorized

AUTHENTICATED = "system:authenticated"


class Authenticator:
    async def authenticate(self, certificate: Mapping[str, Any] | None, authorization: str) -> User:
        """From the client certificate that TLS verified, or else from the Authorization header."""
        subject = [attribute for part in (certificate or {}).get("subject", ()) for attribute in part]
        if name := dict(subject).get("commonName"):
            return User(name, (*(value for kind, value in subject if kind == "organizationName"), AUTHENTICATED))
        if authorization:
            raise Unauthorized("Unauthorized")
        return ANONYMOUS
