"""The cluster DNS, which each real node answers for its own pods."""
