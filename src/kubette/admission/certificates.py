"""Who may approve and sign for a signer, and what nobody may ask for."""

from kubette.admission.plugin import Plugin, refusal
from kubette.api.ids import CERTIFICATE_SIGNING_REQUESTS
from kubette.client.client import Client
from kubette.control.permissions import is_allowed
from kubette.registry.resource import Write
from kubette.rules.access import Access
from kubette.rules.certificates import API_CLIENT, GROUP, organizations, read_request
from kubette.rules.identities import MASTERS


async def _require_signer(client: Client, write: Write, verb: str) -> None:
    signer = write.obj["spec"]["signerName"]
    for name in (signer, f"{signer.partition('/')[0]}/*"):
        if await is_allowed(client, Access(write.request.user, verb, GROUP, "signers", name=name)):
            return
    raise refusal(write, f'user not permitted to {verb} requests with signerName "{signer}"')


class CertificateApproval(Plugin):
    name = "CertificateApproval"
    resources = (CERTIFICATE_SIGNING_REQUESTS,)

    async def validate(self, write: Write) -> None:
        if write.request.subresource == "approval":
            await _require_signer(self.client, write, "approve")


class CertificateSigning(Plugin):
    name = "CertificateSigning"
    resources = (CERTIFICATE_SIGNING_REQUESTS,)

    async def validate(self, write: Write) -> None:
        if write.request.subresource == "status" and write.old and write.obj["status"] != write.old["status"]:
            await _require_signer(self.client, write, "sign")


class CertificateSubjectRestriction(Plugin):
    name = "CertificateSubjectRestriction"
    resources = (CERTIFICATE_SIGNING_REQUESTS,)

    async def validate(self, write: Write) -> None:
        for_clients = write.operation == "CREATE" and write.obj["spec"]["signerName"] == API_CLIENT
        if for_clients and MASTERS in organizations(read_request(write.obj)):
            raise refusal(write, f"use of {API_CLIENT} signer with {MASTERS} group is not allowed")
