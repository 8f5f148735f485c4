"""Containers that exist only as records, and behave as scripts say. Nothing here touches the machine."""
