"""Rolls a Deployment out through one ReplicaSet for each version of its pod template."""
