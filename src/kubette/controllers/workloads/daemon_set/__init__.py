"""Keeps one pod of a DaemonSet on each node that should have one."""
