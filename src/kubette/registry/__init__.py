"""Every verb, written once for all kinds."""
