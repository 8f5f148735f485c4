"""NetworkPolicy, which each real node enforces for its own pods."""
