"""The patch types that edit an object without regard to who owns its fields."""

from kubette.schema.patch.merge import merge_patch
from kubette.schema.patch.operations import json_patch, unknown_operation_fields
from kubette.schema.patch.strategic import strategic_patch

__all__ = ["json_patch", "merge_patch", "strategic_patch", "unknown_operation_fields"]
