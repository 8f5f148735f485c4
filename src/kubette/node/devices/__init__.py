"""Devices: those that plugins offer, those that CDI files describe, and who has which."""
