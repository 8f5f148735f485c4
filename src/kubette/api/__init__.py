"""The vocabulary of the Kubernetes API. Nothing here does I/O."""
