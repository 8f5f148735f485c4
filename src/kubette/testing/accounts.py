"""The credentials of a ServiceAccount, as a pod would find them."""

import tempfile
from pathlib import Path

import msgspec

from kubette.api.ids import SERVICE_ACCOUNTS
from kubette.api.objects import Key, uid_of
from kubette.base.files import write_atomically
from kubette.cluster.kubeconfig import read_kubeconfig
from kubette.rules.identities import account_name
from kubette.rules.tokens import API_AUDIENCES, BINDINGS_CLAIM, ISSUER
from kubette.testing.engine import Engine


async def write_account(engine: Engine, account: Key, parent: Path) -> Path:
    """A directory with `token`, `ca.crt`, `namespace` and `kubeconfig`. No jump in time ends the token."""
    site = engine.site
    identity = {"name": account.name, "uid": uid_of(await engine.running.client.get(SERVICE_ACCOUNTS, account))}
    bindings = {"namespace": account.namespace, "serviceaccount": identity}
    claims = {"iss": ISSUER, "sub": account_name(account), "aud": list(API_AUDIENCES), BINDINGS_CLAIM: bindings}
    token = site.keys.tokens.sign(claims)
    config = read_kubeconfig(site.kubeconfig)
    config["users"][0]["user"] = {"token": token}
    config["contexts"][0]["context"]["namespace"] = account.namespace
    files = {
        "token": token.encode(),
        "ca.crt": site.keys.authority.certificate,
        "namespace": account.namespace.encode(),
        "kubeconfig": msgspec.json.encode(config),
    }
    directory = Path(tempfile.mkdtemp(dir=parent))
    for name, content in files.items():
        write_atomically(directory / name, content, durable=False)
    return directory
