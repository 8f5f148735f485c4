"""Gives a pod its service account, with that account's token and image pull secrets."""

import asyncio
import random
from contextlib import suppress

from kubette.admission.plugin import Plugin, Server, refusal
from kubette.api.ids import PODS, SECRETS, SERVICE_ACCOUNTS
from kubette.api.names import name_suffix
from kubette.api.objects import Key, Object, annotations_of, clone, dig, name_of, put
from kubette.control.reconciler import Context
from kubette.registry.resource import Write
from kubette.rules.containers import CONTAINER_LISTS, lasting_containers
from kubette.rules.pod_references import MIRROR_ANNOTATION, pod_references

_VOLUME_PREFIX = "kube-api-access-"
_MOUNT_PATH = "/var/run/secrets/kubernetes.io/serviceaccount"
_ENFORCE_ANNOTATION = "kubernetes.io/enforce-mountable-secrets"
_TOKEN_SOURCES = [
    # Nodes and issuers know this odd lifetime as that of a token whose user may never read it again.
    {"serviceAccountToken": {"expirationSeconds": 3607, "path": "token"}},
    {"configMap": {"name": "kube-root-ca.crt", "items": [{"key": "ca.crt", "path": "ca.crt"}]}},
    {
        "downwardAPI": {
            "items": [{"path": "namespace", "fieldRef": {"apiVersion": "v1", "fieldPath": "metadata.namespace"}}]
        }
    },
]
_DEFAULT_ACCOUNT_WAIT_SECONDS = 1


class ServiceAccount(Plugin):
    name = "ServiceAccount"
    resources = (PODS,)

    def __init__(self, context: Context, server: Server) -> None:
        super().__init__(context, server)
        self._suffixes = random.Random(0)
        self._accounts, self._accounts_changed = self.informers[SERVICE_ACCOUNTS], asyncio.Event()
        self._accounts.observe(lambda *_: self._accounts_changed.set())

    async def mutate(self, write: Write) -> None:
        if write.operation != "CREATE" or write.request.subresource:
            return
        if MIRROR_ANNOTATION in annotations_of(write.obj):
            _check_mirror(write)
            return
        spec = write.obj["spec"]
        spec["serviceAccount"] = spec.setdefault("serviceAccountName", "default")
        account = await self._account(write)
        if spec.get("automountServiceAccountToken", account.get("automountServiceAccountToken", True)):
            self._mount_token(spec)
        put(spec, "imagePullSecrets", spec.get("imagePullSecrets") or account.get("imagePullSecrets"))
        _check_secrets(write, account)

    async def validate(self, write: Write) -> None:
        if (write.operation, write.request.subresource) not in (("CREATE", ""), ("UPDATE", "ephemeralcontainers")):
            return
        if MIRROR_ANNOTATION in annotations_of(write.obj):
            _check_mirror(write)
        else:
            _check_secrets(write, await self._account(write))

    async def _account(self, write: Write) -> Object:
        key = Key(write.request.namespace, write.obj["spec"].get("serviceAccountName", ""))
        account = await self.stored(SERVICE_ACCOUNTS, key)
        if account is None and key.name == "default":
            # A controller is about to make it if the namespace is new.
            with suppress(TimeoutError):
                async with asyncio.timeout(_DEFAULT_ACCOUNT_WAIT_SECONDS):
                    while key not in self._accounts:
                        self._accounts_changed.clear()
                        await self._accounts_changed.wait()
            account = await self.stored(SERVICE_ACCOUNTS, key)
        if account is None:
            raise refusal(write, f'error looking up service account {key}: serviceaccount "{key.name}" not found')
        return account

    def _mount_token(self, spec: Object) -> None:
        without = [
            container
            for container in lasting_containers(spec)
            if all(mount["mountPath"] != _MOUNT_PATH for mount in container.get("volumeMounts", ()))
        ]
        name = next((each["name"] for each in spec.get("volumes", ()) if each["name"].startswith(_VOLUME_PREFIX)), "")
        if without and not name:
            name = _VOLUME_PREFIX + name_suffix(self._suffixes)
            projected = {"defaultMode": 0o644, "sources": clone(_TOKEN_SOURCES)}
            spec.setdefault("volumes", []).append({"name": name, "projected": projected})
        for container in without:
            container.setdefault("volumeMounts", []).append({"name": name, "readOnly": True, "mountPath": _MOUNT_PATH})


def _check_mirror(write: Write) -> None:
    """A node makes mirror pods, and must not gain credentials by them."""
    referenced = {resource for resource, _ in pod_references(write.obj)}
    for resource, title in ((SERVICE_ACCOUNTS, "service accounts"), (SECRETS, "secrets")):
        if resource in referenced:
            raise refusal(write, f"a mirror pod may not reference {title}")
    for volume in write.obj["spec"].get("volumes", ()):
        if any("serviceAccountToken" in source for source in dig(volume, "projected", "sources", default=())):
            raise refusal(write, "a mirror pod may not use ServiceAccountToken volume projections")


def _check_secrets(write: Write, account: Object) -> None:
    if annotations_of(account).get(_ENFORCE_ANNOTATION, "").lower() not in ("1", "t", "true"):
        return
    spec = write.obj["spec"]
    used = {"ephemeralContainers": spec.get("ephemeralContainers")} if write.old else spec
    why = f"is not allowed because service account {name_of(account)} does not reference that"
    if unlisted := _unlisted_secret(used, account):
        raise refusal(write, f"{unlisted} {why} secret")
    pullable = {secret.get("name") for secret in account.get("imagePullSecrets", ())}
    for index, secret in enumerate(used.get("imagePullSecrets") or ()):
        if secret.get("name") not in pullable:
            raise refusal(write, f'imagePullSecrets[{index}].name="{secret.get("name", "")}" {why} imagePullSecret')


def _unlisted_secret(spec: Object, account: Object) -> str:
    """The first use of a Secret that the account does not list, as the subject of a sentence."""
    mountable = {secret.get("name") for secret in account.get("secrets", ())} | {None}
    for volume in spec.get("volumes", ()):
        if (name := dig(volume, "secret", "secretName")) not in mountable:
            return f'volume with secret.secretName="{name}"'
    for kind, title in zip(CONTAINER_LISTS, ("init container", "container", "ephemeral container"), strict=True):
        for container in spec.get(kind) or ():
            subject = f"{title} {container['name']}"
            for variable in container.get("env", ()):
                if (name := dig(variable, "valueFrom", "secretKeyRef", "name")) not in mountable:
                    return f'{subject} with envVar {variable["name"]} referencing secret.secretName="{name}"'
            for source in container.get("envFrom", ()):
                if (name := dig(source, "secretRef", "name")) not in mountable:
                    return f'{subject} with envFrom referencing secret.secretName="{name}"'
    return ""
