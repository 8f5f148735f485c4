"""Whether the certificate and key of a TLS Secret can be used together."""

from cryptography import x509
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives.serialization import load_pem_private_key


def key_pair_problem(certificate: bytes, key: bytes) -> str | None:
    for name, pem in (("certificate", certificate), ("key", key)):
        if b"-----BEGIN " not in pem:
            return f"failed to find any PEM data in {name} input"
    if b"CERTIFICATE-----" not in certificate and b"PRIVATE KEY-----" in certificate:
        return "failed to find certificate PEM data in certificate input, but did find a private key"
    if b"PRIVATE KEY-----" not in key and b"CERTIFICATE-----" in key:
        return "found a certificate rather than a key in the PEM for the private key"
    try:
        public = x509.load_pem_x509_certificate(certificate).public_key()
    except (ValueError, UnsupportedAlgorithm, x509.InvalidVersion):
        return "failed to parse certificate"
    try:
        # The key signs nothing here, and checking an RSA key's primes would hold up other requests.
        private = load_pem_private_key(key, None, unsafe_skip_rsa_key_validation=True)
    except (ValueError, TypeError, UnsupportedAlgorithm):
        return "failed to parse private key"
    return None if private.public_key() == public else "private key does not match public key"
