"""Fuzz targets for the parsers that kubette has of its own. `make fuzz` runs them."""
