"""Signs the cluster's public address with each bootstrap token, and deletes tokens that have expired."""

import hmac
import math
import re
from collections.abc import Iterable

from kubette.api.ids import CONFIG_MAPS, SECRETS
from kubette.api.objects import Key, Object, name_of, uid_of
from kubette.base.clock import Instant
from kubette.base.signing import base64url
from kubette.control.reconciler import Context, Reconciler
from kubette.control.triggers import Trigger, own
from kubette.rules.bootstrap_tokens import NAME_PREFIX, NAMESPACE, SECRET_TYPE, expiry_of, token_data

CLUSTER_INFO = Key("kube-public", "cluster-info")
_SIGNATURE = "jws-kubeconfig-"
_TOKENS = f"metadata.namespace={NAMESPACE},type={SECRET_TYPE}"
_CLUSTER_INFO = f"metadata.namespace={CLUSTER_INFO.namespace},metadata.name={CLUSTER_INFO.name}"


def signature(content: str, public: str, private: str) -> str:
    """A JWS without its payload. kubeadm makes its own and compares the text, so the header's spelling is fixed."""
    header = base64url(f'{{"alg":"HS256","kid":"{public}"}}'.encode())
    digest = hmac.digest(private.encode("latin-1"), f"{header}.{base64url(content.encode())}".encode(), "sha256")
    return f"{header}..{base64url(digest)}"


def _signs(secret: Object) -> bool:
    data, name = token_data(secret), re.fullmatch(f"{NAME_PREFIX}([a-z0-9]{{6}})", name_of(secret))
    whole = name and name[1] == data.get("token-id") and data.get("token-secret")
    return bool(whole) and data.get("usage-bootstrap-signing") == "true"


class BootstrapSigner(Reconciler):
    name = "bootstrap-signer-controller"

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._tokens = self.informers.informer(SECRETS, fields=_TOKENS).cache
        self._maps = self.informers.informer(CONFIG_MAPS, fields=_CLUSTER_INFO).cache

    def triggers(self) -> Iterable[Trigger]:
        return own(CONFIG_MAPS, fields=_CLUSTER_INFO), Trigger(SECRETS, lambda _: (CLUSTER_INFO,), fields=_TOKENS)

    async def reconcile(self, key: Key) -> Instant | None:
        info, now = self._maps.get(key), self.clock.now()
        if info is None or "kubeconfig" not in info.get("data", {}):
            return None
        signers = [secret for secret in self._tokens.all() if _signs(secret) and expiry_of(secret) > now]
        data = {name: text for name, text in info["data"].items() if not name.startswith(_SIGNATURE)}
        for token in map(token_data, signers):
            public = token["token-id"]
            data[_SIGNATURE + public] = signature(data["kubeconfig"], public, token["token-secret"])
        if data != info["data"]:
            await self.client.update(CONFIG_MAPS, info | {"data": data})
        return min(filter(math.isfinite, map(expiry_of, signers)), default=None)


class TokenCleaner(Reconciler):
    name = "token-cleaner-controller"

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._tokens = self.informers.informer(SECRETS, fields=_TOKENS).cache

    def triggers(self) -> Iterable[Trigger]:
        return (own(SECRETS, fields=_TOKENS),)

    async def reconcile(self, key: Key) -> Instant | None:
        if (secret := self._tokens.get(key)) is None or (expiry := expiry_of(secret)) == math.inf:
            return None
        if self.clock.now() < expiry:
            return expiry
        await self.client.delete(SECRETS, key, uid=uid_of(secret))
        return None
