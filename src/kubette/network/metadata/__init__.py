"""Keeps what a cloud tells its machines in confidence from pods."""
