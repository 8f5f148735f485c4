"""Reads signing requests, and says what the built-in signers accept."""

import base64
import re

from cryptography import x509
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.x509.oid import NameOID

from kubette.api.objects import Object
from kubette.rules.identities import NODE_GROUP, NODE_PREFIX

GROUP = "certificates.k8s.io"
API_CLIENT = "kubernetes.io/kube-apiserver-client"
KUBELET_CLIENT = "kubernetes.io/kube-apiserver-client-kubelet"
KUBELET_SERVING = "kubernetes.io/kubelet-serving"

_BASIC_USAGES = {"digital signature", "key encipherment"}
_UNREADABLE = (UnsupportedAlgorithm, x509.DuplicateExtension, x509.InvalidVersion, x509.UnsupportedGeneralNameType)


def read_request(csr: Object) -> x509.CertificateSigningRequest:
    """The PKCS#10 request in the spec. Raises ValueError unless it is whole and signed by its own key."""
    pem = base64.b64decode(csr["spec"].get("request") or "")
    if pem_labels(pem)[:1] != ["CERTIFICATE REQUEST"]:
        raise ValueError("PEM block type must be CERTIFICATE REQUEST")
    try:
        request = x509.load_pem_x509_csr(pem)
        # These are parsed on first use, which should be here.
        _ = request.subject, request.extensions, request.public_key()
        if not request.is_signature_valid:
            raise ValueError("the request's signature does not match its key")
    except (*_UNREADABLE, TypeError, KeyError) as error:
        raise ValueError(str(error)) from None
    return request


def pem_labels(pem: bytes) -> list[str]:
    return [label.decode() for label in re.findall(rb"^-----BEGIN ([A-Z0-9 ]*)-----", pem, re.MULTILINE)]


def common_name(request: x509.CertificateSigningRequest) -> str:
    return ["", *_attributes(request, NameOID.COMMON_NAME)][-1]


def organizations(request: x509.CertificateSigningRequest) -> list[str]:
    return _attributes(request, NameOID.ORGANIZATION_NAME)


def alternative_names(request: x509.CertificateSigningRequest) -> list[x509.GeneralName]:
    found = (each.value for each in request.extensions if isinstance(each.value, x509.SubjectAlternativeName))
    kinds = x509.DNSName | x509.IPAddress | x509.RFC822Name | x509.UniformResourceIdentifier
    return [name for name in next(found, ()) if isinstance(name, kinds)]


def objection(csr: Object, request: x509.CertificateSigningRequest) -> str:
    """Why its signer, one of the built-in three, would not sign this. Empty if it would."""
    signer, usages, names = csr["spec"]["signerName"], set(csr["spec"]["usages"]), alternative_names(request)
    purpose = "server auth" if signer == KUBELET_SERVING else "client auth"
    if signer == API_CLIENT:
        if others := sorted(usages - _BASIC_USAGES - {purpose}):
            return f"invalid usage for client certificate: {others[0]}"
        return "" if purpose in usages else f"missing required usage for client certificate: {purpose}"
    if organizations(request) != [NODE_GROUP]:
        return f"subject organization is not {NODE_GROUP}"
    if not common_name(request).startswith(NODE_PREFIX):
        return f"subject common name does not begin with {NODE_PREFIX}"
    if signer == KUBELET_CLIENT and names:
        return "subjectAltNames are not allowed"
    if signer == KUBELET_SERVING and not (
        names and all(isinstance(each, x509.DNSName | x509.IPAddress) for each in names)
    ):
        return "DNS or IP subjectAltName is required, and no other is allowed"
    if usages | {"key encipherment"} != _BASIC_USAGES | {purpose}:
        return f"usages did not match [{purpose} digital signature key encipherment]"
    return ""


def _attributes(request: x509.CertificateSigningRequest, kind: x509.ObjectIdentifier) -> list[str]:
    return [str(attribute.value) for attribute in request.subject.get_attributes_for_oid(kind)]
