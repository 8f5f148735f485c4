"""The token that `kubette join` takes: upstream's bootstrap token, and the digest of the cluster's authority."""

import base64
import re
import secrets
import string
from typing import NamedTuple

import aiohttp
import msgspec
from cryptography import x509
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives.serialization import Encoding

from kubette.api.status import ApiError, ServiceUnavailable
from kubette.base.errors import UserError
from kubette.base.pki import fingerprint
from kubette.client.dialing import unverified_tls
from kubette.client.https import Https
from kubette.rules.machines import CLUSTER_INFO
from kubette.schema.bodies import parse_yaml_documents
from kubette.schema.decode import DecodeError


def pin_of(authority: bytes) -> str:
    """The same digest as kubeadm's --discovery-token-ca-cert-hash."""
    return fingerprint(x509.load_pem_x509_certificate(authority).public_key())


class Token(NamedTuple):
    id: str
    secret: str
    pin: str

    @classmethod
    def new(cls, authority: bytes) -> "Token":
        letters = "".join(secrets.choice(string.ascii_lowercase + string.digits) for _ in range(22))
        return cls(letters[:6], letters[6:], pin_of(authority))

    @classmethod
    def parse(cls, text: str) -> "Token":
        if not (parts := re.fullmatch(r"([a-z0-9]{6})\.([a-z0-9]{16})@sha256:([0-9a-f]{64})", text.strip())):
            raise UserError("the token is not of the form ID.SECRET@sha256:DIGEST. `kubette token create` prints one")
        return cls(*parts.groups())

    @property
    def bearer(self) -> str:
        return f"{self.id}.{self.secret}"

    @property
    def text(self) -> str:
        return f"{self.bearer}@sha256:{self.pin}"


async def fetch_authority(server: str, pin: str) -> bytes:
    """Asks with no credential and believes nothing, but the one certificate that has the pinned key."""
    link = Https(server, aiohttp.TCPConnector(ssl=unverified_tls()))
    try:
        page = await link.page(f"/api/v1/namespaces/{CLUSTER_INFO.namespace}/configmaps/{CLUSTER_INFO.name}")
        config = parse_yaml_documents(msgspec.json.decode(page)["data"]["kubeconfig"].encode())[0]
        offered = base64.b64decode(config["clusters"][0]["cluster"]["certificate-authority-data"])
        for certificate in x509.load_pem_x509_certificates(offered):
            if fingerprint(certificate.public_key()) == pin:
                return certificate.public_bytes(Encoding.PEM)
    except ServiceUnavailable as error:
        raise UserError(f"{error}. Does `kubette up --bind` listen there?") from None
    except (ApiError, DecodeError, msgspec.DecodeError, LookupError, ValueError, *_MISSHAPEN):
        raise UserError(f"{server} does not offer to be joined. Run `kubette token create` for that cluster") from None
    finally:
        await link.close()
    raise UserError(f"{server} is not the token's cluster: its authority does not match the pin. No secret was sent")


_MISSHAPEN = (TypeError, AttributeError, UnsupportedAlgorithm)
