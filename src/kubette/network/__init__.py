"""Pod networks and Services, on real packets."""
