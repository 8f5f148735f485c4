"""Fills in the Secrets that hold a long-lived token, and deletes those whose ServiceAccount is gone."""

import base64
from collections.abc import Iterable

from kubette.api.ids import SECRETS, SERVICE_ACCOUNTS
from kubette.api.names import path_segment
from kubette.api.objects import Key, Object, annotations_of, clone, key_of, namespace_of, uid_of
from kubette.base.signing import TokenKey
from kubette.control.reconciler import Context, Reconciler
from kubette.control.triggers import Trigger, own
from kubette.rules.tokens import legacy_claims

_OF_TOKENS = "type=kubernetes.io/service-account-token"
_NAME, _UID = "kubernetes.io/service-account.name", "kubernetes.io/service-account.uid"


def _account(secret: Object) -> tuple[Key]:
    return (Key(namespace_of(secret), annotations_of(secret)[_NAME]),)


def _encoded(data: bytes) -> str:
    return base64.b64encode(data).decode()


class TokenSecrets(Reconciler):
    name = "serviceaccount-token-controller"

    def __init__(self, context: Context, key: TokenKey, authority: bytes) -> None:
        super().__init__(context)
        self._key, self._authority = key, authority
        self._secrets = self.informers.informer(SECRETS, fields=_OF_TOKENS).cache

    def triggers(self) -> Iterable[Trigger]:
        by_account = self._secrets.index(_account)
        return own(SECRETS, fields=_OF_TOKENS), Trigger(SERVICE_ACCOUNTS, lambda obj: by_account.keys(key_of(obj)))

    async def reconcile(self, key: Key) -> None:
        if (secret := self._secrets.get(key)) is None:
            return
        # Not from the cache: the two are often created together, and a Secret that is deleted cannot be got back.
        (wanted,) = _account(secret)
        account = None if path_segment(wanted.name) else await self.client.find(SERVICE_ACCOUNTS, wanted)
        if account is None or (annotations_of(secret).get(_UID) or uid_of(account)) != uid_of(account):
            await self.client.delete(SECRETS, key, uid=uid_of(secret))
            return
        filled = clone(secret)
        filled["metadata"]["annotations"][_UID] = uid_of(account)
        data = filled.setdefault("data", {})
        data["ca.crt"] = _encoded(self._authority)
        data["namespace"] = data.get("namespace") or _encoded(key.namespace.encode())
        data["token"] = data.get("token") or _encoded(self._key.sign(legacy_claims(account, key.name)).encode())
        if filled != secret:
            await self.client.update(SECRETS, filled)
