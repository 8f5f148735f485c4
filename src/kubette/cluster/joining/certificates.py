"""Gets a node's certificates through CertificateSigningRequests, and new ones before they expire."""

import asyncio
import base64
import hashlib
import logging
import random
from collections.abc import Awaitable, Callable
from contextlib import suppress
from pathlib import Path

from kubette.api.conditions import condition_of
from kubette.api.ids import CERTIFICATE_SIGNING_REQUESTS
from kubette.api.objects import Key, Object, dig
from kubette.api.status import AlreadyExists, ApiError, Forbidden, Timeout
from kubette.base.clock import system_time
from kubette.base.pki import decode_key, encode_key, new_key, signing_request
from kubette.client.client import Client
from kubette.cluster.joining.identity import Identity, Purpose
from kubette.rules import machines
from kubette.rules.certificates import API_CLIENT, KUBELET_CLIENT, KUBELET_SERVING
from kubette.rules.identities import NODE_GROUP, NODE_PREFIX

log = logging.getLogger(__name__)

_APPROVAL_SECONDS = 60
_RETRY_SECONDS = 5
# A machine that was suspended has slept for longer than it knows.
_LONGEST_SLEEP = 60


def _request(node: str, purpose: Purpose, key: bytes) -> Object:
    signer, user, group, hosts = {
        "client": (KUBELET_CLIENT, NODE_PREFIX + node, NODE_GROUP, []),
        "network": (API_CLIENT, machines.NETWORK_PREFIX + node, machines.NETWORK_GROUP, []),
        "serving": (KUBELET_SERVING, NODE_PREFIX + node, NODE_GROUP, [machines.tls_name(node)]),
    }[purpose]
    spec = {
        "signerName": signer,
        "usages": ["digital signature", "server auth" if hosts else "client auth"],
        "request": base64.b64encode(signing_request(decode_key(key), user, [group], hosts)).decode(),
    }
    return {"metadata": {"name": f"{node}-{purpose}-{hashlib.sha256(key).hexdigest()[:16]}"}, "spec": spec}


async def obtain(client: Client, identity: Identity, path: Path, purpose: Purpose) -> None:
    """Raises ApiError. A later call takes up a request that has had no answer."""
    key = identity.pending.setdefault(purpose, encode_key(new_key()).decode())
    identity.save(path)
    request = _request(identity.name, purpose, key.encode())
    with suppress(AlreadyExists):
        await client.create(CERTIFICATE_SIGNING_REQUESTS, request)
    name, pause, give_up = request["metadata"]["name"], 0.02, system_time() + _APPROVAL_SECONDS
    while system_time() < give_up:
        csr = await client.get(CERTIFICATE_SIGNING_REQUESTS, Key("", name))
        refusal = condition_of(csr, "Denied") or condition_of(csr, "Failed")
        if certificate := dig(csr, "status", "certificate"):
            identity.credentials[purpose] = base64.b64decode(certificate).decode() + key
        if certificate or refusal:
            del identity.pending[purpose]
            identity.save(path)
            if refusal:
                raise Forbidden(refusal.get("message") or f"the request {name} was refused")
            return
        await asyncio.sleep(pause := min(pause * 1.5, 1))
    raise Timeout(f"the certificate request {name} got no answer in {_APPROVAL_SECONDS} s. Do the controllers run?")


async def rotate(
    client: Client, identity: Identity, path: Path, purpose: Purpose, renewed: Callable[[], Awaitable[None]]
) -> None:
    """Runs for ever. As upstream, it renews at 70 to 90% of a lifetime, so that nodes do not all ask at once."""
    share = random.uniform(0.7, 0.9)
    while True:
        start, end = identity.validity(purpose)
        if (left := start + (end - start) * share - system_time()) > 0:
            await asyncio.sleep(min(left, _LONGEST_SLEEP))
            continue
        held = identity.credentials[purpose]
        try:
            await obtain(client, identity, path, purpose)
        except (ApiError, OSError) as error:
            log.warning("cannot renew the node's %s certificate: %s", purpose, error)
        # Even if it could not be saved.
        if identity.credentials[purpose] != held:
            await renewed()
        await asyncio.sleep(_RETRY_SECONDS)
