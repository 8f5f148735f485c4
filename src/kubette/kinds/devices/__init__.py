"""The kinds of dynamic resource allocation."""
