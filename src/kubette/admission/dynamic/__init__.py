"""Admission that users configure through the API: webhooks and policies."""
