"""The certificates of Ingresses. Their Secrets are watched one by one, since a node may read no others."""

import asyncio
import base64
import ssl
from collections.abc import Callable, Iterable

from kubette.api.ids import SECRETS
from kubette.api.objects import Key, Object, dig
from kubette.base.pki import Authority, Credential, present
from kubette.control.cache import Cache
from kubette.control.informers import Informer
from kubette.control.reconciler import Context

_FALLBACK_NAME = "kubette ingress fallback certificate"


def _showing(credential: Credential) -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.set_alpn_protocols(["http/1.1"])
    present(context, credential)
    return context


class Certificates:
    def __init__(
        self, context: Context, secrets_for: Callable[[str], Iterable[Key]], unusable: Callable[[Key, str], None]
    ) -> None:
        self._context, self._secrets_for, self._unusable = context, secrets_for, unusable
        self._watches: dict[Key, asyncio.Task[None]] = {}
        self._loaded: dict[Key, ssl.SSLContext] = {}
        self.tls = _showing(Authority.create(_FALLBACK_NAME).issue_server(_FALLBACK_NAME, ["ingress.invalid"]))
        self.tls.sni_callback = self._choose

    def follow(self, secrets: set[Key]) -> None:
        for key in self._watches.keys() - secrets:
            self._watches.pop(key).cancel()
            self._loaded.pop(key, None)
        for key in secrets - self._watches.keys():
            self._watches[key] = self._context.tasks.spawn(self._watch(key), f"informer of the Secret {key}")

    async def _watch(self, key: Key) -> None:
        informer = Informer(
            self._context.client, self._context.clock, Cache(), SECRETS, key.namespace, f"metadata.name={key.name}"
        )
        informer.cache.observe(lambda _, secret: self._load(key, secret))
        await informer.run()

    def _load(self, key: Key, secret: Object | None) -> None:
        """A bad renewal leaves the certificate that worked in use."""
        if secret is None:
            self._loaded.pop(key, None)
            return
        chain, private = (base64.b64decode(dig(secret, "data", name, default="")) for name in ("tls.crt", "tls.key"))
        try:
            self._loaded[key] = _showing(Credential(chain + b"\n", private))
        except ssl.SSLError as error:
            self._unusable(key, error.reason or "not PEM")

    def _choose(self, connection: ssl.SSLSocket | ssl.SSLObject, name: str | None, _: object) -> None:
        if key := next((key for key in self._secrets_for(name or "") if key in self._loaded), None):
            connection.context = self._loaded[key]
