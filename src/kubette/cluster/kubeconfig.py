"""Writes kubette's context into a kubeconfig, keeping whatever else the file holds."""

import base64
import stat
from pathlib import Path

import msgspec

from kubette.api.objects import Object, dig
from kubette.base.errors import UserError
from kubette.base.files import write_atomically
from kubette.base.pki import Credential
from kubette.schema.bodies import dump_yaml, parse_yaml_documents
from kubette.schema.decode import DecodeError

CONTEXT = "kubette"
_LISTS = ("clusters", "users", "contexts")


def write_kubeconfig(path: Path, server: str, authority: bytes, credential: Credential) -> None:
    ours = {
        "cluster": {"server": server, "certificate-authority-data": _encoded(authority)},
        "user": _user(credential),
        "context": {"cluster": CONTEXT, "user": CONTEXT},
    }
    config = {"apiVersion": "v1", "kind": "Config", **read_kubeconfig(path), "current-context": CONTEXT}
    for name, entry in ours.items():
        config[f"{name}s"] = [{"name": CONTEXT, name: entry}, *_others(config, f"{name}s")]
    _write(path, config)


def _write(path: Path, config: Object) -> None:
    # Through a link, so that the link survives.
    target = path.resolve()
    target.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    # JSON is YAML too, and spares start-up the import of a YAML library. A file that came as YAML stays YAML.
    as_json = not target.exists() or target.read_bytes().startswith(b"{")
    write_atomically(target, msgspec.json.format(msgspec.json.encode(config)) + b"\n" if as_json else dump_yaml(config))


def renew_kubeconfig(path: Path, authority: bytes, credential: Credential) -> None:
    """If it still leads to this cluster. The context that the user has chosen since stays current."""
    config = read_kubeconfig(path)
    for cluster in config.get("clusters") or ():
        if cluster.get("name") == CONTEXT and dig(cluster, "cluster", "certificate-authority-data") == _encoded(
            authority
        ):
            user = {"name": CONTEXT, "user": _user(credential)}
            _write(path, config | {"users": [user, *_others(config, "users")]})


def _user(credential: Credential) -> Object:
    return {"client-certificate-data": _encoded(credential.certificate), "client-key-data": _encoded(credential.key)}


def _others(config: Object, entries: str) -> list[Object]:
    return [other for other in config.get(entries) or () if other.get("name") != CONTEXT]


def read_kubeconfig(path: Path) -> Object:
    """Empty if there is no such file. Refuses a file that writing to would damage."""
    advice = "It was left as it is: mend it, or choose another --kubeconfig"
    try:
        if not stat.S_ISREG(path.stat().st_mode):
            raise UserError(f"{path} is not a regular file. Choose another --kubeconfig")
        documents = parse_yaml_documents(path.read_bytes())
    except FileNotFoundError:
        return {}
    except DecodeError as error:
        raise UserError(f"cannot read the kubeconfig {path}: {error}. {advice}") from None
    if problem := "it holds several documents" if len(documents) > 1 else documents and _problem(documents[0]):
        raise UserError(f"{path} is not a kubeconfig: {problem}. {advice}")
    return documents[0] if documents else {}


def _problem(document: object) -> str:
    if not isinstance(document, dict) or (document and not document.keys() & {"kind", "current-context", *_LISTS}):
        return "it has no kind, clusters, users or contexts"
    if document.get("kind", "Config") != "Config":
        return f"its kind is {document['kind']!r}, not 'Config'"
    for name in _LISTS:
        entries = document.get(name) or []
        if not isinstance(entries, list) or not all(isinstance(entry, dict) for entry in entries):
            return f"{name} must be a list of named entries"
    return ""


def _encoded(pem: bytes) -> str:
    return base64.b64encode(pem).decode()
