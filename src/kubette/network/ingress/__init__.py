"""The built-in Ingress, whose proxy runs on each real node."""
