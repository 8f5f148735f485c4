"""Approves nodes' requests for client certificates, signs approved requests, and removes old ones."""

import base64
from collections.abc import Iterable
from datetime import timedelta

from cryptography import x509
from cryptography.x509.oid import ExtendedKeyUsageOID

from kubette.api.conditions import condition_of, set_condition
from kubette.api.ids import CERTIFICATE_SIGNING_REQUESTS, CLUSTER_ROLE_BINDINGS, CLUSTER_ROLES
from kubette.api.objects import Key, Object, dig, uid_of
from kubette.api.timestamps import parse_time
from kubette.base.clock import Instant
from kubette.base.pki import Authority, key_usage
from kubette.control.permissions import is_allowed
from kubette.control.reconciler import Context, Reconciler
from kubette.control.triggers import Trigger, own
from kubette.rules import certificates
from kubette.rules.access import Access
from kubette.rules.certificates import API_CLIENT, KUBELET_CLIENT, KUBELET_SERVING, objection, read_request
from kubette.rules.identities import user_from

_HOUR, _DAY, _YEAR = 3600, 86400, 365 * 86400
_PURPOSES = {"client auth": ExtendedKeyUsageOID.CLIENT_AUTH, "server auth": ExtendedKeyUsageOID.SERVER_AUTH}


def _awaits_verdict(csr: Object) -> tuple[bool]:
    decided = condition_of(csr, "Approved") or condition_of(csr, "Denied") or dig(csr, "status", "certificate")
    return (csr["spec"]["signerName"] == KUBELET_CLIENT and not decided,)


class _CertificateController(Reconciler):
    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self.requests = self.informers[CERTIFICATE_SIGNING_REQUESTS]

    def triggers(self) -> Iterable[Trigger]:
        return (own(CERTIFICATE_SIGNING_REQUESTS),)


class CertificateApprover(_CertificateController):
    name = "certificatesigningrequest-approving-controller"

    def triggers(self) -> Iterable[Trigger]:
        # The permission may come after the request.
        waiting = self.requests.index(_awaits_verdict)
        by_roles = [Trigger(each, lambda _: waiting.keys(True)) for each in (CLUSTER_ROLES, CLUSTER_ROLE_BINDINGS)]
        return (*super().triggers(), *by_roles)

    async def reconcile(self, key: Key) -> None:
        csr = self.requests.get(key)
        if csr is None or not all(_awaits_verdict(csr)) or objection(csr, request := read_request(csr)):
            return
        user = user_from(csr["spec"])
        renews = user.name == certificates.common_name(request)
        for permission in ("selfnodeclient", "nodeclient") if renews else ("nodeclient",):
            access = Access(user, "create", certificates.GROUP, CERTIFICATE_SIGNING_REQUESTS.plural, permission)
            if await is_allowed(self.client, access):
                status, message = dict(csr["status"]), f"The requester has the {permission} permission."
                set_condition(status, "Approved", True, self.clock.now(), "AutoApproved", message)
                await self.client.update(CERTIFICATE_SIGNING_REQUESTS, csr | {"status": status}, "approval")
                return


class CertificateSigner(_CertificateController):
    name = "certificatesigningrequest-signing-controller"

    def __init__(self, context: Context, authority: Authority) -> None:
        super().__init__(context)
        self._authority = authority

    async def reconcile(self, key: Key) -> None:
        csr = self.requests.get(key)
        if csr is None or csr["spec"]["signerName"] not in (API_CLIENT, KUBELET_CLIENT, KUBELET_SERVING):
            return
        if not condition_of(csr, "Approved") or condition_of(csr, "Failed") or csr["status"].get("certificate"):
            return
        status, request = dict(csr["status"]), read_request(csr)
        if why := objection(csr, request):
            set_condition(status, "Failed", True, self.clock.now(), "SignerValidationFailure", why)
        else:
            status["certificate"] = base64.b64encode(self._sign(csr["spec"], request)).decode()
        await self.client.update_status(CERTIFICATE_SIGNING_REQUESTS, csr, status)

    def _sign(self, spec: Object, request: x509.CertificateSigningRequest) -> bytes:
        """Of the extensions that the request asks for, only its alternative names are granted."""
        usages = spec["usages"]
        extensions: list[x509.ExtensionType] = [x509.ExtendedKeyUsage(_PURPOSES[u] for u in usages if u in _PURPOSES)]
        if basic := [usage.replace(" ", "_") for usage in usages if usage not in _PURPOSES]:
            extensions.append(key_usage(*basic))
        if names := certificates.alternative_names(request):
            extensions.append(x509.SubjectAlternativeName(names))
        lifetime = timedelta(seconds=min(spec.get("expirationSeconds", _YEAR), _YEAR))
        return self._authority.sign(request.subject, request.public_key(), lifetime, extensions)


def removal_time(csr: Object) -> Instant:
    """An hour after it was refused or its certificate approved, and otherwise after a day of waiting."""
    ends = ("Denied", "Failed", "Approved") if csr["status"].get("certificate") else ("Denied", "Failed")
    ended = [parse_time(found["lastUpdateTime"]) for kind in ends if (found := condition_of(csr, kind))]
    return min(ended) + _HOUR if ended else parse_time(csr["metadata"]["creationTimestamp"]) + _DAY


class CertificateCleaner(_CertificateController):
    name = "certificatesigningrequest-cleaner-controller"

    async def reconcile(self, key: Key) -> Instant | None:
        if (csr := self.requests.get(key)) is None:
            return None
        if self.clock.now() < (due := removal_time(csr)):
            return due
        await self.client.delete(CERTIFICATE_SIGNING_REQUESTS, key, uid=uid_of(csr))
        return None
