"""Carries `NodeEndpoint` between machines: a node's HTTPS server, and the API server's client for it."""
