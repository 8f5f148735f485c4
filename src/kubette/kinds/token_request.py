"""The `token` subresource of a ServiceAccount, which issues bound tokens."""

import uuid

from kubette.api.fields import FieldError, quote
from kubette.api.ids import NODES, PODS, SECRETS, SERVICE_ACCOUNTS, ResourceId
from kubette.api.objects import Key, Object, dig, name_of, uid_of
from kubette.api.replies import Single
from kubette.api.status import BadRequest, Conflict, Invalid
from kubette.api.timestamps import format_time
from kubette.kinds.dependencies import Dependencies
from kubette.kinds.reviews import answer, note_owners
from kubette.registry.form import Form
from kubette.registry.resource import Action, Write
from kubette.rules.identities import account_name
from kubette.rules.tokens import API_AUDIENCES, BINDINGS_CLAIM, ISSUER

_GROUP = "authentication.k8s.io"
_HOLDERS = {"Pod": PODS, "Secret": SECRETS, "Node": NODES}
_SHORTEST_SECONDS, _LONGEST_SECONDS = 600, 2**32
# The lifetime that every pod's own token asks for. It is stretched, for programs that read the file only once.
_INJECTED_SECONDS, _STRETCHED_SECONDS = 3607, 365 * 86400


def _default(request: Object) -> None:
    if request["spec"].get("expirationSeconds") is None:
        request["spec"]["expirationSeconds"] = 3600


def token_action(dependencies: Dependencies) -> Action:
    storage, catalog = dependencies.storage, dependencies.catalog

    async def issue(write: Write) -> Single:
        key, meta, spec = write.request.key, write.obj["metadata"], write.obj["spec"]
        if meta.get("name", key.name) != key.name:
            raise _invalid(key, "metadata.name", meta["name"], "must match the service account name if specified")
        account = (await storage.get(catalog[SERVICE_ACCOUNTS], key)).decode()
        if meta.get("uid", uid_of(account)) != uid_of(account):
            why = f"the UID in the token request ({meta['uid']}) does not match the UID of the service account"
            raise Conflict.of(ResourceId(_GROUP, "v1", "TokenRequest"), key.name, f"{why} ({uid_of(account)})")
        if not _SHORTEST_SECONDS <= (seconds := spec["expirationSeconds"]) <= _LONGEST_SECONDS:
            bound = "less than 10 minutes" if seconds < _SHORTEST_SECONDS else "larger than 2^32 seconds"
            raise _invalid(key, "spec.expirationSeconds", seconds, f"may not specify a duration {bound}")
        meta |= _identity(account) | {"creationTimestamp": format_time(write.now)}
        audiences = spec["audiences"] = spec.get("audiences") or list(API_AUDIENCES)

        bindings: Object = {"namespace": key.namespace, "serviceaccount": _identity(account)}
        if (reference := spec.get("boundObjectRef")) is not None:
            bindings |= await bind(key, reference)
        now, lifetime = int(write.now), seconds
        if "pod" in bindings and seconds == _INJECTED_SECONDS and set(audiences) <= set(API_AUDIENCES):
            bindings["warnafter"], lifetime = now + seconds, _STRETCHED_SECONDS
        claims = {"iss": ISSUER, "sub": account_name(key), "aud": audiences, "jti": str(uuid.uuid4())}
        claims |= {"iat": now, "nbf": now, "exp": now + lifetime, BINDINGS_CLAIM: bindings}
        token = dependencies.token_key.sign(claims)
        note_owners(write)
        return answer(write, {"token": token, "expirationTimestamp": format_time(now + seconds)})

    async def bind(account: Key, reference: Object) -> Object:
        kind, name = reference.get("kind", ""), reference.get("name", "")
        if kind not in _HOLDERS or "/" in reference.get("apiVersion", "").lstrip("/"):
            raise BadRequest(f"cannot bind token to object of type {reference.get('apiVersion', '')}, Kind={kind}")
        if not name:
            raise BadRequest("Name parameter required.")
        key = Key("" if kind == "Node" else account.namespace, name)
        holder = (await storage.get(catalog[_HOLDERS[kind]], key)).decode()
        if kind == "Pod" and dig(holder, "spec", "serviceAccountName") != account.name:
            raise BadRequest(
                f"cannot bind token for serviceaccount {quote(account.name)} "
                "to pod running with different serviceaccount name."
            )
        if reference.get("uid", uid_of(holder)) != uid_of(holder):
            why = f"the UID in the bound object reference ({reference['uid']}) does not match the UID in record"
            raise Conflict.of(ResourceId("", "v1", kind), name, why)
        bindings = {kind.lower(): _identity(holder)}
        if kind == "Pod" and (node := dig(holder, "spec", "nodeName")):
            record = await storage.store.get(str(NODES), Key("", node))
            bindings["node"] = {"name": node, "uid": record.field(uid_of)} if record else {"name": node}
        return bindings

    return Action("token", Form(f"{_GROUP}/v1", "TokenRequest", _default), issue)


def _identity(obj: Object) -> Object:
    return {"name": name_of(obj), "uid": uid_of(obj)}


def _invalid(account: Key, path: str, value: object, why: str) -> Invalid:
    return Invalid.of(_GROUP, "TokenRequest", account.name, [FieldError("FieldValueInvalid", path, why, value)])
