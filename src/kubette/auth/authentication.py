"""Finds out who a caller is."""

import base64
import hashlib
import math
import ssl
from collections.abc import Mapping, Sequence
from datetime import datetime
from weakref import WeakKeyDictionary

from cryptography import x509
from cryptography.x509.oid import NameOID

from kubette.api.request import ANONYMOUS, User
from kubette.api.status import Unauthorized
from kubette.auth.account_tokens import CREDENTIAL_ID, AccountTokens
from kubette.auth.bootstrap_tokens import bootstrap_user
from kubette.base.clock import Clock, system_time
from kubette.base.signing import TokenKey
from kubette.rules.identities import AUTHENTICATED
from kubette.rules.tokens import API_AUDIENCES
from kubette.store.contract import Store

_UID = x509.ObjectIdentifier("1.3.6.1.4.1.57683.2")
# A browser cannot set headers on a WebSocket, so it offers its token as a subprotocol.
TOKEN_PROTOCOL = "base64url.bearer.authorization.k8s.io."


class Authenticator:
    def __init__(self, key: TokenKey, store: Store, clock: Clock) -> None:
        self._store, self._clock = store, clock
        self._accounts = AccountTokens(key, store, clock)
        self._peers: WeakKeyDictionary[ssl.SSLObject, tuple[User, float]] = WeakKeyDictionary()

    async def authenticate(self, tls: ssl.SSLObject | None, headers: Mapping[str, str]) -> User:
        """From the client certificate that TLS verified, or else from a bearer token."""
        user, valid_until = (self._peers.get(tls) or self._meet(tls)) if tls else (ANONYMOUS, math.inf)
        # A connection may outlast the certificate that opened it.
        expired = valid_until < system_time()
        if user is not ANONYMOUS and not expired:
            return user
        try:
            if token := bearer_token(headers):
                return (await self.review_token(token, ()))[0]
            if not expired:
                return ANONYMOUS
        except Unauthorized:
            pass
        raise Unauthorized("Unauthorized")

    def _meet(self, tls: ssl.SSLObject) -> tuple[User, float]:
        peer = ANONYMOUS, math.inf
        if certificate := tls.getpeercert(binary_form=True):
            user, valid_until = holder_of(certificate)
            peer = user, valid_until.timestamp()
        self._peers[tls] = peer
        return peer

    async def review_token(self, token: str, audiences: Sequence[str]) -> tuple[User, list[str]]:
        """Its user, and the audiences that it is for: by default the API's. Raises Unauthorized with the reason."""
        audiences = audiences or API_AUDIENCES
        if token.count(".") == 2:
            return await self._accounts.identify(token, audiences)
        common = [audience for audience in audiences if audience in API_AUDIENCES]
        if not (common and (user := await bootstrap_user(self._store, token, self._clock.now()))):
            raise Unauthorized("")
        return user._replace(groups=(*user.groups, AUTHENTICATED)), common


def holder_of(der: bytes) -> tuple[User, datetime]:
    certificate = x509.load_der_x509_certificate(der)
    names, groups, uids = (
        [str(attribute.value) for attribute in certificate.subject.get_attributes_for_oid(kind)]
        for kind in (NameOID.COMMON_NAME, NameOID.ORGANIZATION_NAME, _UID)
    )
    extra = {CREDENTIAL_ID: [f"X509SHA256={hashlib.sha256(der).hexdigest()}"]}
    groups += [] if AUTHENTICATED in groups else [AUTHENTICATED]
    user = User(names[-1], tuple(groups), uids[0] if uids else "", extra) if names and names[-1] else ANONYMOUS
    return user, certificate.not_valid_after_utc


def bearer_token(headers: Mapping[str, str]) -> str:
    scheme, _, token = headers.get("Authorization", "").strip().partition(" ")
    if scheme.lower() == "bearer":
        return token.partition(" ")[0]
    for offer in map(str.strip, headers.get("Sec-WebSocket-Protocol", "").split(",")):
        if offer.startswith(TOKEN_PROTOCOL):
            try:
                return base64.urlsafe_b64decode(f"{offer.removeprefix(TOKEN_PROTOCOL)}==").decode()
            except ValueError:
                raise Unauthorized("") from None
    return ""
