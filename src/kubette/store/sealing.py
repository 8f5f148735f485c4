"""Encryption at rest: AES-256-GCM, under a key that scrypt derives from the cluster's secret."""

import os
from pathlib import Path
from typing import NamedTuple, Self

import msgspec

from kubette.api.ids import SECRETS
from kubette.api.objects import Key
from kubette.base.errors import UserError

_SHORTEST_SECRET, _LONGEST_SECRET = 16, 4096
_SALT_BYTES, _NONCE_BYTES = 16, 12
_SEALED_RESOURCE = str(SECRETS)


class Secret(NamedTuple):
    path: Path
    value: bytes

    def __repr__(self) -> str:
        return f"Secret({self.path})"

    @classmethod
    def read(cls, path: Path) -> Self:
        with path.open("rb") as file:
            content = file.read(2 * _LONGEST_SECRET)
        value = content.removeprefix(b"\xef\xbb\xbf").rstrip(b"\r\n")
        if not _SHORTEST_SECRET <= len(value) <= _LONGEST_SECRET:
            raise UserError(
                f"the secret in {path} must have {_SHORTEST_SECRET} to {_LONGEST_SECRET} bytes. "
                "`openssl rand -base64 32` makes a good one"
            )
        return cls(path, value)


class Seal:
    def __init__(self, secret: Secret, salt: bytes = b"") -> None:
        """Without a salt, it is a new one."""
        from cryptography.hazmat.primitives.ciphers.aead import AESGCM
        from cryptography.hazmat.primitives.kdf.scrypt import Scrypt

        salt = salt or os.urandom(_SALT_BYTES)
        self._cipher = AESGCM(Scrypt(salt, 32, n=2**14, r=8, p=1).derive(secret.value))
        self.header = salt + self.close(b"", "header")
        """To be kept with what is sealed. It is no secret."""

    @classmethod
    def of(cls, header: bytes, secret: Secret | None, what: object) -> Self:
        """The seal that `what` was sealed with."""
        if secret is None:
            raise UserError(f"{what} is encrypted. Give its secret with --secret-file")
        seal = cls(secret, header[:_SALT_BYTES])
        try:
            seal.open(header[_SALT_BYTES:], "header")
        except ValueError:
            raise UserError(f"{secret.path} holds the wrong secret: {what} was encrypted with another") from None
        return seal

    def close(self, data: bytes, place: str) -> bytes:
        """It will open only for the same `place`, so that no value can stand in for another."""
        nonce = os.urandom(_NONCE_BYTES)
        return nonce + self._cipher.encrypt(nonce, data, place.encode())

    def open(self, sealed: bytes, place: str) -> bytes:
        """Raises ValueError."""
        from cryptography.exceptions import InvalidTag

        try:
            return self._cipher.decrypt(sealed[:_NONCE_BYTES], sealed[_NONCE_BYTES:], place.encode())
        except (InvalidTag, ValueError):
            raise ValueError(f"{place} cannot be decrypted") from None


def at_rest(seal: Seal | None, resource: str, key: Key, data: bytes) -> bytes:
    """An object as it is written down."""
    return seal.close(data, f"{resource}/{key}") if seal and resource == _SEALED_RESOURCE else data


def in_use(seal: Seal | None, resource: str, key: Key, data: bytes) -> bytes:
    """The reverse of `at_rest`. Raises ValueError for what is not a whole object."""
    if seal and resource == _SEALED_RESOURCE:
        return seal.open(data, f"{resource}/{key}")
    try:
        msgspec.json.decode(data, type=msgspec.Raw)
    except (msgspec.DecodeError, TypeError):
        raise ValueError(f"{resource}/{key} is not JSON") from None
    return data
