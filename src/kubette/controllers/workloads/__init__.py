"""The controllers that keep pods running."""
