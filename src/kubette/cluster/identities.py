"""Who kubette's own components are. Each has upstream's identity, and so upstream's default role."""

import logging

from kubette.api.objects import Key
from kubette.api.replies import Reply
from kubette.api.request import Request, User
from kubette.api.status import Denied
from kubette.client.client import Client
from kubette.rules.identities import account_user

log = logging.getLogger(__name__)

CONTROLLER_MANAGER = User("system:kube-controller-manager")
SCHEDULER = User("system:kube-scheduler")
SERVICE_PROXY = User("system:kube-proxy")

# The service account of each controller whose account is not named like it.
_ACCOUNTS = {
    "bootstrap-signer": "bootstrap-signer",
    "certificatesigningrequest-approving": "certificate-controller",
    "certificatesigningrequest-cleaner": "certificate-controller",
    "certificatesigningrequest-signing": "certificate-controller",
    "cluster-dns": "kubette-cluster-dns",
    "daemonset": "daemon-set-controller",
    "endpoints": "endpoint-controller",
    "endpointslice-mirroring": "endpointslicemirroring-controller",
    "garbage-collector": "generic-garbage-collector",
    "horizontal-pod-autoscaler": "horizontal-pod-autoscaler",
    "ingress": "kubette-ingress",
    "local-path-provisioner": "kubette-local-path-provisioner",
    "node-enrollment": "kubette-node-enrollment",
    "node-ipam": "node-controller",
    "node-lifecycle": "node-controller",
    "persistentvolume-attach-detach": "attachdetach-controller",
    "persistentvolume-binder": "persistent-volume-binder",
    "persistentvolume-expander": "expand-controller",
    "persistentvolume-protection": "pv-protection-controller",
    "persistentvolumeclaim-protection": "pvc-protection-controller",
    "pod-garbage-collector": "pod-garbage-collector",
    "replicationcontroller": "replication-controller",
    "resourceclaim": "resource-claim-controller",
    "root-ca-certificate-publisher": "root-ca-cert-publisher",
    "service-cidr": "service-cidrs-controller",
    "service-lb": "service-controller",
    "serviceaccount": "service-account-controller",
    "taint-eviction": "node-controller",
    "token-cleaner": "token-cleaner",
}


def controller_user(controller: str) -> User:
    if controller == "serviceaccount-token-controller":
        return CONTROLLER_MANAGER
    return account_user(Key("kube-system", _ACCOUNTS.get(controller.removesuffix("-controller"), controller)))


def reporting_denials(client: Client) -> Client:
    """A component retries most failures quietly, but a missing permission does not pass by itself."""

    async def transport(request: Request) -> Reply:
        try:
            return await client.send(request)
        except Denied as denial:
            log.error("%s was refused: %s", request.user.name, denial)
            raise

    return Client(transport)
