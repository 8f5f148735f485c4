"""Plain HTTPS calls to an API server, with whichever credentials a test wants to present."""

import base64
import http.client
import json
import ssl
import tempfile
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlsplit

import yaml
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.x509.oid import NameOID

from kubette.base.pki import Credential, new_key


class Answer(NamedTuple):
    code: int
    body: dict


class Caller:
    """Anonymous, unless it is given a token or a certificate."""

    def __init__(self, kubeconfig, token=None, credential=None):
        cluster = yaml.safe_load(kubeconfig.read_text())["clusters"][0]["cluster"]
        tls = ssl.create_default_context(cadata=base64.b64decode(cluster["certificate-authority-data"]).decode())
        if credential:
            with tempfile.TemporaryDirectory() as directory:
                (pem := Path(directory, "client.pem")).write_bytes(credential.certificate + credential.key)
                tls.load_cert_chain(pem)
        self._headers = [("User-Agent", "test"), *([("Authorization", f"Bearer {token}")] if token else [])]
        self._connection = http.client.HTTPSConnection(urlsplit(cluster["server"]).netloc, context=tls, timeout=60)

    @classmethod
    def admin(cls, kubeconfig):
        user = yaml.safe_load(kubeconfig.read_text())["users"][0]["user"]
        if "token" in user:
            return cls(kubeconfig, user["token"])
        pems = (base64.b64decode(user[f"client-{part}-data"]) for part in ("certificate", "key"))
        return cls(kubeconfig, credential=Credential(*pems))

    def __call__(self, method, path, body=None, headers=()):
        data = b"" if body is None else json.dumps(body).encode()
        content_type = "application/merge-patch+json" if method == "PATCH" else "application/json"
        self._connection.putrequest(method, path)
        for header in (*self._headers, ("Content-Type", content_type), ("Content-Length", len(data)), *headers):
            self._connection.putheader(*header)
        self._connection.endheaders(data)
        reply = self._connection.getresponse()
        if reply.status == 200 and "watch=" in path:
            self.close()
            return Answer(200, {})
        content = reply.read()
        is_json = "json" in reply.headers.get("Content-Type", "") and content
        return Answer(reply.status, json.loads(content) if is_json else {})

    def close(self):
        self._connection.close()


def signing_request(name, signer, user, groups=(), usages=("client auth",), hosts=(), key=None, **spec):
    """A CertificateSigningRequest."""
    attributes = [*((NameOID.ORGANIZATION_NAME, group) for group in groups), (NameOID.COMMON_NAME, user)]
    builder = x509.CertificateSigningRequestBuilder(x509.Name([x509.NameAttribute(*each) for each in attributes]))
    if hosts:
        builder = builder.add_extension(x509.SubjectAlternativeName(map(x509.DNSName, hosts)), critical=False)
    pem = builder.sign(key or new_key(), hashes.SHA256()).public_bytes(serialization.Encoding.PEM)
    spec |= {"request": base64.b64encode(pem).decode(), "signerName": signer, "usages": list(usages)}
    return {"metadata": {"name": name}, "spec": spec}
