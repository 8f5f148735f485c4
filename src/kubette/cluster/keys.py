"""A cluster's long-lived keys."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import NamedTuple, TypeVar

from kubette.base.errors import UserError
from kubette.base.files import write_atomically
from kubette.base.pki import Authority, encode_key, new_key
from kubette.base.signing import TokenKey
from kubette.cluster.data_dir import DataDir

_T = TypeVar("_T")

_MAKERS: dict[str, Callable[[], bytes]] = {
    "ca.pem": lambda: Authority.create("kubette-ca").to_pem(),
    "tokens.pem": lambda: encode_key(new_key()),
    "front-proxy-ca.pem": lambda: Authority.create("kubette-front-proxy-ca").to_pem(),
}


class Keys(NamedTuple):
    authority: Authority
    tokens: TokenKey
    front_proxy: Authority
    """Vouches only for the API server as it passes requests on to extension servers."""


def local_pems(data_dir: DataDir | None) -> dict[str, bytes]:
    """By file name: those that the data directory holds, and new ones for the rest."""
    return {name: data_dir.secret(name, make) if data_dir else make() for name, make in _MAKERS.items()}


def replace_pems(data_dir: DataDir, pems: Mapping[str, bytes]) -> None:
    (folder := data_dir.path / "pki").mkdir(mode=0o700, exist_ok=True)
    for name in _MAKERS:
        write_atomically(folder / name, pems[name])


def read_keys(pems: Mapping[str, bytes], folder: Path | None = None) -> Keys:
    def read(name: str, parse: Callable[[bytes], _T]) -> _T:
        try:
            return parse(pems.get(name, b""))
        except ValueError:
            if folder is None:
                raise UserError(f"the cluster's {name} is damaged") from None
            raise UserError(
                f"{folder / name} is damaged. Restore it, or remove it to get a new key, "
                "which ends the credentials that the old one signed"
            ) from None

    authority, front_proxy = (read(name, Authority.from_pem) for name in ("ca.pem", "front-proxy-ca.pem"))
    return Keys(authority, read("tokens.pem", TokenKey), front_proxy)


def load_keys(data_dir: DataDir | None) -> Keys:
    return read_keys(local_pems(data_dir), data_dir.path / "pki" if data_dir else None)
