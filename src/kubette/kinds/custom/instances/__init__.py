"""What a definition makes of its custom resources."""
