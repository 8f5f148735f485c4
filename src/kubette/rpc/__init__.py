"""gRPC with messages as dicts. Importing `channel` or `server` is slow, so do it on first use."""
