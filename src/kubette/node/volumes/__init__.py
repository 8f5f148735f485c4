"""A pod's volumes: what they should hold, and how a real node keeps them."""
