"""A certificate authority. Certificates use real time, whatever the cluster's clock says."""

import hashlib
import ipaddress
import ssl
import tempfile
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import NamedTuple

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.asymmetric.types import CertificatePublicKeyTypes
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

from kubette.base.clock import system_time

_AUTHORITY_LIFETIME = timedelta(days=3650)
_LIFETIME = timedelta(days=365)
_CLOCK_SKEW = timedelta(minutes=5)
_KEY_USAGES = (
    "digital_signature",
    "content_commitment",
    "key_encipherment",
    "data_encipherment",
    "key_agreement",
    "key_cert_sign",
    "crl_sign",
    "encipher_only",
    "decipher_only",
)


class Credential(NamedTuple):
    """A certificate and its private key, in PEM."""

    certificate: bytes
    key: bytes


def present(context: ssl.SSLContext, credential: Credential) -> None:
    """Make a context show this certificate. The ssl module reads keys from files only."""
    with tempfile.TemporaryDirectory() as directory:
        (pem := Path(directory, "credential.pem")).write_bytes(credential.certificate + credential.key)
        context.load_cert_chain(pem, password="")  # With none, an encrypted key makes OpenSSL ask the terminal.


def renewal_time(certificate: bytes) -> float:
    """When two thirds of its life have passed, in system time."""
    parsed = x509.load_pem_x509_certificate(certificate)
    issued, end = parsed.not_valid_before_utc + _CLOCK_SKEW, parsed.not_valid_after_utc
    return (end - (end - issued) / 3).timestamp()


def client_tls(authority: bytes, credential: Credential | None = None) -> ssl.SSLContext:
    """Trusts that authority and no other."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.load_verify_locations(cadata=authority.decode())
    if credential:
        present(context, credential)
    return context


def fingerprint(key: CertificatePublicKeyTypes) -> str:
    der = key.public_bytes(serialization.Encoding.DER, serialization.PublicFormat.SubjectPublicKeyInfo)
    return hashlib.sha256(der).hexdigest()


def signing_request(key: ec.EllipticCurvePrivateKey, user: str, groups: Sequence[str], hosts: Sequence[str]) -> bytes:
    builder = x509.CertificateSigningRequestBuilder(_subject(user, groups))
    if hosts:
        builder = builder.add_extension(x509.SubjectAlternativeName(map(_alternative_name, hosts)), critical=False)
    return builder.sign(key, hashes.SHA256()).public_bytes(serialization.Encoding.PEM)


def new_key() -> ec.EllipticCurvePrivateKey:
    return ec.generate_private_key(ec.SECP256R1())


def encode_key(key: ec.EllipticCurvePrivateKey) -> bytes:
    return key.private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )


def decode_key(pem: bytes) -> ec.EllipticCurvePrivateKey:
    key = serialization.load_pem_private_key(pem, None)
    if not isinstance(key, ec.EllipticCurvePrivateKey):
        raise ValueError("not an elliptic-curve key")
    return key


def key_usage(*usages: str) -> x509.KeyUsage:
    return x509.KeyUsage(**{usage: usage in usages for usage in _KEY_USAGES})


def _subject(name: str, groups: Iterable[str] = ()) -> x509.Name:
    organizations = [x509.NameAttribute(NameOID.ORGANIZATION_NAME, group) for group in groups]
    return x509.Name([*organizations, x509.NameAttribute(NameOID.COMMON_NAME, name)])


def _alternative_name(host: str) -> x509.GeneralName:
    try:
        return x509.IPAddress(ipaddress.ip_address(host))
    except ValueError:
        return x509.DNSName(host)


class Authority:
    def __init__(self, key: ec.EllipticCurvePrivateKey, name: x509.Name, certificate: bytes = b"") -> None:
        self._key, self._name = key, name
        usage = key_usage("digital_signature", "key_cert_sign", "crl_sign")
        self.certificate = certificate or self.sign(name, key.public_key(), _AUTHORITY_LIFETIME, [usage], is_ca=True)

    @classmethod
    def create(cls, name: str) -> "Authority":
        return cls(new_key(), _subject(name))

    @classmethod
    def from_pem(cls, pem: bytes) -> "Authority":
        """Raises ValueError unless `pem` holds a certificate and a key."""
        certificate = x509.load_pem_x509_certificate(pem)
        return cls(decode_key(pem), certificate.subject, certificate.public_bytes(serialization.Encoding.PEM))

    def to_pem(self) -> bytes:
        return self.certificate + encode_key(self._key)

    def issue_server(self, name: str, hosts: Sequence[str]) -> Credential:
        names = x509.SubjectAlternativeName(map(_alternative_name, hosts))
        return self._issue(_subject(name), x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH]), names)

    def issue_client(self, user: str, groups: Sequence[str] = ()) -> Credential:
        return self._issue(_subject(user, groups), x509.ExtendedKeyUsage([ExtendedKeyUsageOID.CLIENT_AUTH]))

    def _issue(self, subject: x509.Name, *extensions: x509.ExtensionType) -> Credential:
        key = new_key()
        certificate = self.sign(subject, key.public_key(), _LIFETIME, [key_usage("digital_signature"), *extensions])
        return Credential(certificate, encode_key(key))

    def sign(
        self,
        subject: x509.Name,
        public_key: CertificatePublicKeyTypes,
        lifetime: timedelta,
        extensions: Iterable[x509.ExtensionType],
        *,
        is_ca: bool = False,
    ) -> bytes:
        """A certificate in PEM, with the key identifiers that strict verification asks for."""
        now = datetime.fromtimestamp(system_time(), UTC)
        builder = x509.CertificateBuilder(
            self._name, subject, public_key, x509.random_serial_number(), now - _CLOCK_SKEW, now + lifetime
        )
        for extension in (
            x509.BasicConstraints(ca=is_ca, path_length=None),
            x509.SubjectKeyIdentifier.from_public_key(public_key),
            x509.AuthorityKeyIdentifier.from_issuer_public_key(self._key.public_key()),
            *extensions,
        ):
            builder = builder.add_extension(extension, isinstance(extension, x509.BasicConstraints | x509.KeyUsage))
        return builder.sign(self._key, hashes.SHA256()).public_bytes(serialization.Encoding.PEM)
