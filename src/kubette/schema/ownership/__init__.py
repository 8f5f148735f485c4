"""Field ownership: who set which field (metadata.managedFields), and the server-side apply that builds on it."""

from kubette.schema.ownership.applying import apply
from kubette.schema.ownership.entries import Manager, readable_entries, validate_managed_fields
from kubette.schema.ownership.scale import parent_owners, scale_owners
from kubette.schema.ownership.updates import track_update, without_entries

__all__ = [
    "Manager",
    "apply",
    "parent_owners",
    "readable_entries",
    "scale_owners",
    "track_update",
    "validate_managed_fields",
    "without_entries",
]
