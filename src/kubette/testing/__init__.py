"""A whole cluster for a test, with time and faults under its control. See docs/testing.md."""

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from kubette.api.status import ApiError
    from kubette.cluster.snapshots import Snapshot
    from kubette.testing.cluster import Cluster
    from kubette.testing.options import Node

__all__ = ["ApiError", "Cluster", "Node", "Snapshot"]

_HOMES = {
    "ApiError": "kubette.api.status",
    "Cluster": "kubette.testing.cluster",
    "Node": "kubette.testing.options",
    "Snapshot": "kubette.cluster.snapshots",
}


def __getattr__(name: str) -> object:
    # Every run of pytest imports this package for its plugin, and most of them need nothing of it.
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(_HOMES[name]), name)
