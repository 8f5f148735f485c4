"""The OpenAPI documents that describe what a server serves."""

from kubette.schema.openapi.documents import v2_document, v3_document
from kubette.schema.openapi.gnostic import v2_protobuf
from kubette.schema.openapi.served import Served, ServedSubresource

__all__ = ["Served", "ServedSubresource", "v2_document", "v2_protobuf", "v3_document"]
