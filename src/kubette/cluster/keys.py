"""A cluster's long-lived keys."""

from collections.abc import Callable
from typing import NamedTuple, TypeVar

from kubette.base.errors import UserError
from kubette.base.pki import Authority, encode_key, new_key
from kubette.base.signing import TokenKey
from kubette.cluster.data_dir import DataDir

_T = TypeVar("_T")


class Keys(NamedTuple):
    authority: Authority
    tokens: TokenKey
    front_proxy: Authority
    """Vouches only for the API server as it passes requests on to extension servers."""


def load_keys(data_dir: DataDir | None) -> Keys:
    """Those that the data directory holds, and new ones for the rest."""

    def load(name: str, make: Callable[[], bytes], read: Callable[[bytes], _T]) -> _T:
        if data_dir is None:
            return read(make())
        try:
            return read(data_dir.secret(name, make))
        except ValueError:
            raise UserError(
                f"{data_dir.path / 'pki' / name} is damaged. Restore it, or remove it to get a new key, "
                "which ends the credentials that the old one signed"
            ) from None

    return Keys(
        load("ca.pem", lambda: Authority.create("kubette-ca").to_pem(), Authority.from_pem),
        load("tokens.pem", lambda: encode_key(new_key()), TokenKey),
        load("front-proxy-ca.pem", lambda: Authority.create("kubette-front-proxy-ca").to_pem(), Authority.from_pem),
    )
