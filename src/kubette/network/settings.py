"""What can be chosen about the network of real nodes, and the addresses that are fixed."""

from ipaddress import IPv4Network, IPv6Network
from typing import NamedTuple

from kubette.api.ips import Address
from kubette.rules.cluster_network import CLUSTER_DOMAIN

EGRESS_RANGE = IPv4Network("198.19.255.0/24")
HOST_ADDRESS = "198.19.255.2"
"""Where pods find the loopback of the machine that they run on."""
HOST_ADDRESSES = {4: HOST_ADDRESS, 6: "fd00::2"}
HOST_NAME = "host.kubette.internal"


class NetworkSettings(NamedTuple):
    service_cidrs: tuple[IPv4Network | IPv6Network, ...]
    pod_cidrs: tuple[IPv4Network | IPv6Network, ...]
    publish_address: str = "127.0.0.1"
    """The host's address on which NodePorts, load balancers and the Ingress answer."""
    cluster_domain: str = CLUSTER_DOMAIN
    resolv_conf: str = "/etc/resolv.conf"
    """Names the resolvers that get the questions which are not about the cluster."""
    concealed: tuple[Address, ...] = ()
    """The addresses of a cloud's metadata service."""
    reports_balancers: bool = False
    """Whether this machine's address goes into the status of load balancers."""
    shares_host: bool = False
    """Whether the node's network is the machine's own, whose loopback kubette does not route."""
    api_loopback: str = "127.0.0.1"
    """Where the host finds an API server that pods know by the host's address."""
