"""The flags that choose a store, which `up` and `snapshot` share."""

import argparse
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

from kubette.base.errors import UserError
from kubette.cluster.settings import Settings

_ETCD_PORT = 2379
_MEMBER = r"(?:etcd://)?(\[[0-9a-f:.]+]|(?:[\w-]{1,63}\.)*[\w-]{1,63}\.?)(?::(\d{1,5}))?/?"
_FILES = {
    "secret-file": "encrypts Secrets at rest, and on etcd the cluster's keys too",
    "etcd-ca": "speak TLS to etcd, and trust this authority",
    "etcd-cert": "show this client certificate to etcd",
    "etcd-key": "its key, if that is in another file",
}


def add_store_flags(parser: argparse.ArgumentParser, path: Callable[[str], Path]) -> None:
    flag = parser.add_argument_group("the store").add_argument
    purpose = "sqlite, in the data directory, or etcd://HOST:PORT[,HOST:PORT...] (default: sqlite)"
    flag("--store", type=_members, default=(), metavar="STORE", help=purpose)
    purpose = f"where in etcd the cluster is kept (default: {Settings.etcd_prefix})"
    flag("--etcd-prefix", type=_prefix, metavar="PREFIX", help=purpose)
    for name, purpose in _FILES.items():
        flag(f"--{name}", type=path, metavar="FILE", help=purpose)


def store_settings(options: argparse.Namespace) -> dict[str, Any]:
    """Arguments for Settings."""
    names = ("etcd_prefix", *(name.replace("-", "_") for name in _FILES))
    given = {name: value for name in names if (value := getattr(options, name))}
    if not options.store and (stray := [name for name in given if name.startswith("etcd")]):
        raise UserError(f"--{stray[0].replace('_', '-')} needs --store etcd://HOST:PORT")
    return {"etcd": options.store, **given}


def _members(text: str) -> tuple[str, ...]:
    if text == "sqlite":
        return ()
    if not text.startswith("etcd://"):
        raise argparse.ArgumentTypeError(f"{text!r} is neither sqlite nor etcd://HOST:PORT")
    members = []
    for member in text.split(","):
        parts = re.fullmatch(_MEMBER, member.strip(), re.ASCII | re.IGNORECASE)
        if not parts or not 0 < (port := int(parts[2] or _ETCD_PORT)) < 2**16:
            raise argparse.ArgumentTypeError(f"{member!r} is not HOST:PORT")
        members.append(f"{parts[1]}:{port}")
    return tuple(dict.fromkeys(members))


def _prefix(text: str) -> str:
    if not (prefix := text.rstrip("/")) or not prefix.isprintable():
        raise argparse.ArgumentTypeError("give a prefix such as /kubette")
    return prefix
