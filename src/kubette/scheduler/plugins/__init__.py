"""Scheduler plugins, under upstream's names."""
