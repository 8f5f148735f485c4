"""Dynamic resource allocation. It is imported with the first pod that has a ResourceClaim."""
