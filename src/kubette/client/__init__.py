"""The one client, in-process or over HTTPS."""
