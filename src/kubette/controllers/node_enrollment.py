"""Decides on the certificates that `kubette join` asks for."""

from collections.abc import Iterable

from cryptography import x509

from kubette.api.conditions import condition_of, set_condition
from kubette.api.ids import CERTIFICATE_SIGNING_REQUESTS, NODES
from kubette.api.names import dns_subdomain
from kubette.api.objects import Key, Object, annotations_of
from kubette.api.status import Forbidden, Invalid
from kubette.base.pki import fingerprint
from kubette.control.node_numbers import reserve_numbers
from kubette.control.reconciler import Reconciler
from kubette.control.triggers import Trigger, own
from kubette.rules import certificates, machines
from kubette.rules.certificates import API_CLIENT, KUBELET_CLIENT, KUBELET_SERVING, common_name
from kubette.rules.identities import NODE_PREFIX, node_of, user_from


def is_its_own(node: str, signer: str, request: x509.CertificateSigningRequest) -> bool:
    """Whether this asks for one of the three certificates that a joined node has."""
    names = certificates.alternative_names(request)
    if signer == API_CLIENT:
        subject = common_name(request), certificates.organizations(request)
        return subject == (machines.NETWORK_PREFIX + node, [machines.NETWORK_GROUP]) and not names
    # With a name or an address of its own choice, a node could pass for an API server.
    allowed = [x509.DNSName(machines.tls_name(node))] if signer == KUBELET_SERVING else []
    return common_name(request) == NODE_PREFIX + node and names == allowed


class NodeEnrollment(Reconciler):
    """What it neither approves nor denies is left to others."""

    name = "node-enrollment-controller"

    def triggers(self) -> Iterable[Trigger]:
        return (own(CERTIFICATE_SIGNING_REQUESTS),)

    async def reconcile(self, key: Key) -> None:
        csr = self.informers[CERTIFICATE_SIGNING_REQUESTS].get(key)
        if csr is None or condition_of(csr, "Approved") or condition_of(csr, "Denied"):
            return
        signer, user = csr["spec"]["signerName"], user_from(csr["spec"])
        if signer not in (API_CLIENT, KUBELET_CLIENT, KUBELET_SERVING):
            return
        if certificates.objection(csr, request := certificates.read_request(csr)):
            return
        if signer == KUBELET_CLIENT and machines.JOINERS in user.groups:
            if refusal := await self._admit(common_name(request).removeprefix(NODE_PREFIX), request):
                await self._decide(csr, "Denied", "NodeRefused", refusal)
            else:
                await self._decide(csr, "Approved", "AutoApproved", "The node's name was free.")
        elif (name := node_of(user)) and is_its_own(name, signer, request):
            node = await self.client.find(NODES, Key("", name))
            if node and machines.JOINING_KEY in annotations_of(node):
                await self._decide(csr, "Approved", "AutoApproved", "A joined node asks for its own certificate.")

    async def _admit(self, name: str, request: x509.CertificateSigningRequest) -> str:
        """Creates the Node, so that only one of those who want a name gets it. Returns why not, if it does not."""
        if len(name) > machines.LONGEST_NAME or dns_subdomain(name):
            return f"a node's name must be a DNS name of at most {machines.LONGEST_NAME} characters"
        digest = fingerprint(request.public_key())
        if node := await self.client.find(NODES, Key("", name)):
            is_retry = annotations_of(node).get(machines.JOINING_KEY) == digest
            return "" if is_retry else f'there is a node "{name}" already. Choose another --name, or delete that Node'
        try:
            (number,) = await reserve_numbers(self.client, [name])
            annotations = {machines.JOINED: "true", machines.JOINING_KEY: digest, machines.NUMBER: str(number)}
            await self.client.create(NODES, {"metadata": {"name": name, "annotations": annotations}})
        except (Forbidden, Invalid) as error:
            return error.message
        return ""

    async def _decide(self, csr: Object, verdict: str, reason: str, message: str) -> None:
        status = dict(csr["status"])
        set_condition(status, verdict, True, self.clock.now(), reason, message)
        await self.client.update(CERTIFICATE_SIGNING_REQUESTS, csr | {"status": status}, "approval")
