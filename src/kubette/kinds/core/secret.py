"""Secret."""

import base64
from collections.abc import Iterator

import msgspec

from kubette.api.checks import Rule, fields, immutable
from kubette.api.fields import Field
from kubette.api.ids import SECRETS
from kubette.api.objects import Object, put
from kubette.kinds.core.config_map import MOST_DATA_BYTES, file_keys, frozen_when_immutable
from kubette.registry.columns import AGE, NAME, column, field_column
from kubette.registry.resource import Resource, Strategy, Write, selectable

_TLS = "kubernetes.io/tls"
_TLS_KEYS = ("tls.crt", "tls.key")


def _default(secret: Object) -> None:
    secret.setdefault("type", "Opaque")
    texts = secret.pop("stringData", {})
    encoded = {key: base64.b64encode(text.encode()).decode() for key, text in texts.items()}
    put(secret, "data", secret.get("data", {}) | encoded)


def _content(entry: str | None) -> bytes:
    return base64.b64decode(entry or "")


def _data_fits(data: Field) -> None:
    if sum(len(_content(entry)) for entry in data.value.values()) > MOST_DATA_BYTES:
        data.too_long(MOST_DATA_BYTES)


def _names_its_account(secret: Field) -> None:
    if not (account := secret["metadata"]["annotations"].entry("kubernetes.io/service-account.name")):
        account.missing()


def _holds_json(key: str) -> Rule:
    def check(secret: Field) -> None:
        entry = secret["data"].entry(key)
        if key not in (secret["data"].value or ()):
            entry.missing()
            return
        try:
            msgspec.json.decode(_content(entry.value), type=dict[str, msgspec.Raw] | None)
        except (ValueError, RecursionError) as error:
            entry.holding("<secret contents redacted>").invalid(str(error))

    return check


def _holds(*keys: str, enough: int) -> Rule:
    def check(secret: Field) -> None:
        absent = [key for key in keys if key not in (secret["data"].value or ())]
        if len(keys) - len(absent) < enough:
            for key in absent:
                secret["data"].entry(key).missing()

    return check


def _holds_private_key(secret: Field) -> None:
    if not (key := secret["data"].entry("ssh-privatekey")):
        key.missing()


_RULE_OF_TYPE: dict[str, Rule] = {
    "kubernetes.io/service-account-token": _names_its_account,
    "kubernetes.io/dockercfg": _holds_json(".dockercfg"),
    "kubernetes.io/dockerconfigjson": _holds_json(".dockerconfigjson"),
    "kubernetes.io/basic-auth": _holds("username", "password", enough=1),
    "kubernetes.io/ssh-auth": _holds_private_key,
    _TLS: _holds(*_TLS_KEYS, enough=2),
}


def _fits_its_type(secret: Field) -> None:
    if rule := _RULE_OF_TYPE.get(secret["type"].value):
        rule(secret)


def _warn(write: Write) -> Iterator[str]:
    if write.obj["type"] == _TLS:
        from kubette.kinds.core.key_pairs import key_pair_problem

        if problem := key_pair_problem(*(_content(write.obj["data"][key]) for key in _TLS_KEYS)):
            yield f"tls: {problem}"


_VALID = fields(_fits_its_type, frozen_when_immutable("data"), type=immutable, data=(file_keys, _data_fits))

RESOURCE = Resource(
    SECRETS,
    "Secret",
    Strategy(default=_default, validate=_VALID, warn=_warn),
    columns=(NAME, field_column("Type", "type"), column("Data", lambda obj: len(obj.get("data", ()))), AGE),
    fields={"type": selectable("type")},
)
