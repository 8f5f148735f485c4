"""The names by which the machines of one cluster know each other."""

import hashlib

from kubette.api.objects import Key

JOINED = "kubette.dev/joined"
"""On a Node that `kubette join` runs."""
SERVER = "kubette.dev/server"
"""On a Node that a server runs, where several share a store."""
LOWEST_OVERLAY_PORT = 1024
"""No pod may send to an overlay's port anywhere, so a node must not be able to name that of DNS."""
JOINING_KEY = "kubette.dev/joining-key"
"""The digest of the key that first asked for a Node's name."""
NUMBER = "kubette.dev/number"
"""Sets a node's addresses apart from those of other machines' nodes."""
ENDPOINT = "kubette.dev/endpoint"
"""HOST:PORT, where API servers reach the node."""
OVERLAY = "kubette.dev/overlay"
"""HOST:PORT/VNI, where other machines send the packets for the node and its pods."""

JOINERS = "system:bootstrappers:kubette"
"""The group of the tokens that `kubette token create` makes."""
NETWORK_GROUP, NETWORK_PREFIX = "kubette:node-networks", "kubette:network:"
"""Who the network of a joined node is. It reads more than the Node authorizer lets the agent read."""

CLUSTER_INFO = Key("kube-public", "cluster-info")
SETTINGS_PATH = "/kubette/v1/settings"
NODE_PORT = 10250
TLS_DOMAIN = "node.kubette.invalid"
LONGEST_NAME = 64 - len(NETWORK_PREFIX)
"""Of a joined node: a certificate's common name has 64 characters."""


def tls_name(node: str) -> str:
    """The one name in a node's serving certificate. Whatever the node is called, it is the name of nothing else."""
    return f"{hashlib.sha256(node.encode()).hexdigest()[:40]}.{TLS_DOMAIN}"
