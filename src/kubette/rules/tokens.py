"""The claims of service-account tokens."""

from kubette.api.objects import Key, Object, key_of, name_of, namespace_of, uid_of
from kubette.rules.identities import account_name

ISSUER = "https://kubernetes.default.svc.cluster.local"
API_AUDIENCES = (ISSUER,)
BINDINGS_CLAIM = "kubernetes.io"
_LEGACY_ISSUER = "kubernetes/serviceaccount"
_LEGACY = "kubernetes.io/serviceaccount/"


def legacy_claims(account: Object, secret: str) -> Object:
    """For a token that lives in a Secret, and is valid for as long as it is there."""
    return {
        "iss": _LEGACY_ISSUER,
        "sub": account_name(key_of(account)),
        f"{_LEGACY}namespace": namespace_of(account),
        f"{_LEGACY}secret.name": secret,
        f"{_LEGACY}service-account.name": name_of(account),
        f"{_LEGACY}service-account.uid": uid_of(account),
    }


def legacy_secret(claims: Object) -> Key | None:
    """The Secret that must hold the token, if it is a legacy one."""
    if claims["iss"] != _LEGACY_ISSUER:
        return None
    return Key(claims[f"{_LEGACY}namespace"], claims[f"{_LEGACY}secret.name"])


def bindings_of(claims: Object) -> Object:
    """The namespace, and the name and UID of the `serviceaccount` and of any `pod`, `secret` and `node`."""
    account = {name: claims.get(f"{_LEGACY}service-account.{name}") for name in ("name", "uid")}
    return claims.get(BINDINGS_CLAIM) or {"namespace": claims[f"{_LEGACY}namespace"], "serviceaccount": account}
