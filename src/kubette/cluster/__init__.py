"""The only place that builds parts and wires them together."""
