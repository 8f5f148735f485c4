"""The kinds that keep pods running."""
