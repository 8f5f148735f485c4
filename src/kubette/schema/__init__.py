"""What follows from a type's schema: decoding, patching, field ownership and OpenAPI."""
