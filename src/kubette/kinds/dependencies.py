"""What the kinds that are more than pure functions get from their cluster."""

from ipaddress import IPv4Network, IPv6Network
from typing import NamedTuple

from kubette.control.reconciler import Context
from kubette.registry.catalog import Catalog
from kubette.registry.storage import Storage


class Dependencies(NamedTuple):
    storage: Storage
    catalog: Catalog
    context: Context
    """Its client and informers act as the API server itself."""
    service_cidrs: tuple[IPv4Network | IPv6Network, ...]
