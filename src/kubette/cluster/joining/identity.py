"""What a joined node keeps in its data directory: who it is, whom it trusts, and where the servers are."""

from pathlib import Path
from typing import Literal, TypeAlias

import msgspec
from cryptography import x509

from kubette.base import formats
from kubette.base.errors import UserError
from kubette.base.files import write_atomically
from kubette.base.pki import Credential, decode_key

Purpose: TypeAlias = Literal["client", "network", "serving"]


class _Versioned(msgspec.Struct):
    format: int


class Identity(_Versioned):
    name: str
    authority: str
    servers: list[str]
    number: int = 0
    credentials: dict[Purpose, str] = {}
    """Each a certificate and its key, in PEM."""
    pending: dict[Purpose, str] = {}
    """Keys whose certificates were asked for. They are kept first, so that a crash loses no answer."""

    @staticmethod
    def load(path: Path) -> "Identity | None":
        if not path.exists():
            return None
        try:
            formats.refuse_newer(path, msgspec.json.decode(path.read_bytes(), type=_Versioned).format, formats.IDENTITY)
            identity = msgspec.json.decode(path.read_bytes(), type=Identity)
            for pem in (identity.authority, *identity.credentials.values()):
                x509.load_pem_x509_certificate(pem.encode())
            for pem in (*identity.credentials.values(), *identity.pending.values()):
                decode_key(pem.encode())
        except (msgspec.DecodeError, ValueError) as error:
            advice = "Restore it, or remove it, delete the Node and join with a token"
            raise UserError(f"{path} is damaged: {error}. {advice}") from None
        return identity

    def save(self, path: Path) -> None:
        write_atomically(path, msgspec.json.format(msgspec.json.encode(self)) + b"\n")

    def credential(self, purpose: Purpose) -> Credential:
        certificate, end, key = self.credentials[purpose].encode().partition(b"-----END CERTIFICATE-----\n")
        return Credential(certificate + end, key)

    def validity(self, purpose: Purpose) -> tuple[float, float]:
        """From when until when. One that is missing has long expired."""
        if purpose not in self.credentials:
            return 0, 0
        certificate = x509.load_pem_x509_certificate(self.credentials[purpose].encode())
        return certificate.not_valid_before_utc.timestamp(), certificate.not_valid_after_utc.timestamp()
