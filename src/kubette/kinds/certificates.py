"""CertificateSigningRequest."""

import base64

from cryptography import x509

from kubette.api.checks import all_of, always, each, fields, must, one_of, required, unique
from kubette.api.conditions import condition_of
from kubette.api.fields import Field
from kubette.api.ids import CERTIFICATE_SIGNING_REQUESTS
from kubette.api.names import dns_label, dns_subdomain, path_segment
from kubette.api.objects import Object, carry_over, dig
from kubette.api.timestamps import format_age, format_time
from kubette.registry.columns import AGE, NAME, column, field_column
from kubette.registry.resource import Part, Resource, Strategy, Write, selectable
from kubette.rules.certificates import pem_labels, read_request
from kubette.rules.identities import user_info

_VERDICTS = ("Approved", "Denied")
_FINAL = (*_VERDICTS, "Failed")
_USAGES = (
    *("any", "cert sign", "client auth", "code signing", "content commitment", "crl sign", "data encipherment"),
    *("decipher only", "digital signature", "email protection", "encipher only", "ipsec end system", "ipsec tunnel"),
    *("ipsec user", "key agreement", "key encipherment", "microsoft sgc", "netscape sgc", "ocsp signing", "s/mime"),
    *("server auth", "signing", "timestamping"),
)
_LONGEST_DOMAIN, _LONGEST_SIGNER_NAME = 253, 571


def _prepare(write: Write) -> None:
    if write.old:
        carry_over(write.obj, write.old, "spec")
    else:
        carry_over(write.obj["spec"], user_info(write.request.user), "username", "uid", "groups", "extra")


def _conditions(csr: Object | None, kind: str | None = None) -> list[Object]:
    return [found for found in dig(csr, "status", "conditions", default=()) if kind in (None, found["type"])]


def _stamp(write: Write) -> None:
    now = format_time(write.now)
    since = {(found["type"], found["status"]): found.get("lastTransitionTime") for found in _conditions(write.old)}
    for condition in _conditions(write.obj):
        condition["lastUpdateTime"] = condition.get("lastUpdateTime") or now
        earlier = since.get((condition["type"], condition["status"]))
        condition["lastTransitionTime"] = condition.get("lastTransitionTime") or earlier or now


def _keep_verdicts(write: Write) -> None:
    for kind in _VERDICTS:
        new, old = _conditions(write.obj, kind), _conditions(write.old, kind)
        if len(new) == len(old) == 1:
            new[0].clear()
            new[0].update(old[0])
    _stamp(write)


def _request(request: Field) -> None:
    try:
        read_request({"spec": {"request": request.value}})
    except ValueError as error:
        request.invalid(str(error))


def _signer_name(name: Field) -> None:
    domain, *paths = name.value.split("/")
    if name.value == "kubernetes.io/legacy-unknown":
        name.invalid("the legacy signerName is not allowed via this API version")
    if len(paths) != 1:
        name.invalid("must be a fully qualified domain and path of the form 'example.com/signer-name'")
        return
    for text, name_format in ((domain, dns_label), (paths[0], dns_subdomain)):
        faults = ((label, problem) for label in text.split(".") for problem in name_format(label))
        if fault := next(faults, None):
            name.holding(text).invalid('validating label "{}": {}'.format(*fault))
    if "." not in domain:
        name.holding(domain).invalid("should be a domain with at least two segments separated by dots")
    for text, most in ((domain, _LONGEST_DOMAIN), (name.value, _LONGEST_SIGNER_NAME)):
        if len(text) > most:
            name.too_long(most)


def _condition_list(conditions: Field) -> None:
    seen = set()
    for condition in conditions:
        kind = condition["type"].value
        required()(condition["type"])
        required(one_of("True") if kind in _FINAL else one_of("False", "True", "Unknown"))(condition["status"])
        if kind in seen:
            condition["type"].duplicate()
        seen.add(kind)
        if kind in _VERDICTS and seen.issuperset(_VERDICTS):
            conditions.holding(kind).invalid("Approved and Denied conditions are mutually exclusive")
    for kind in {old["type"] for old in conditions.old or ()}.intersection(_FINAL) - seen:
        conditions.forbidden(f'updates may not remove a condition of type "{kind}"')


def _no_new_verdict(conditions: Field) -> None:
    for kind in _VERDICTS:
        new, old = (
            sum(found["type"] == kind for found in listed or ()) for listed in (conditions.value, conditions.old)
        )
        if new > old:
            conditions.forbidden(f'updates may not add a condition of type "{kind}"')


def _certificate(certificate: Field) -> None:
    if not certificate.changed:
        return
    if certificate.old:
        certificate.forbidden("updates may not modify existing certificate content")
    if pem := base64.b64decode(certificate.value or ""):
        try:
            if set(pem_labels(pem)) != {"CERTIFICATE"}:
                raise ValueError("must contain at least one CERTIFICATE PEM block, and no other")
            x509.load_pem_x509_certificates(pem)
        except (ValueError, x509.InvalidVersion) as error:
            certificate.holding("<certificate data>").invalid(str(error))


def _state(csr: Object) -> str:
    verdict = next((kind for kind in reversed(_VERDICTS) if condition_of(csr, kind)), "Pending")
    return verdict + ",Failed" * bool(condition_of(csr, "Failed")) + ",Issued" * bool(dig(csr, "status", "certificate"))


def _duration(csr: Object) -> str:
    seconds = csr["spec"].get("expirationSeconds")
    return "<none>" if seconds is None else format_age(seconds)


_SPEC = fields(
    request=always(_request),
    signerName=required(_signer_name),
    usages=required(each(one_of(*_USAGES)), unique()),
    expirationSeconds=must(
        lambda seconds: seconds >= 600, "may not specify a duration less than 600 seconds (10 minutes)"
    ),
)
_APPROVAL = fields(status=fields(conditions=always(_condition_list)))
_STATUS = all_of(_APPROVAL, fields(status=fields(conditions=_no_new_verdict, certificate=always(_certificate))))

RESOURCE = Resource(
    CERTIFICATE_SIGNING_REQUESTS,
    "CertificateSigningRequest",
    Strategy(prepare=_prepare, validate=fields(spec=_SPEC), name_format=path_segment, unowned=(("spec",),)),
    namespaced=False,
    short_names=("csr",),
    subresources=(
        Part("approval", (("spec",), ("status", "certificate")), _stamp, _APPROVAL),
        Part("status", prepare=_keep_verdicts, validate=_STATUS, unowned=(("status", "conditions"),)),
    ),
    columns=(
        NAME,
        AGE,
        field_column("SignerName", "spec.signerName"),
        field_column("Requestor", "spec.username"),
        column("RequestedDuration", _duration),
        column("Condition", _state),
    ),
    fields={"spec.signerName": selectable("spec.signerName")},
)
