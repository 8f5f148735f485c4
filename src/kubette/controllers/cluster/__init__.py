"""Controllers that keep the cluster itself in order."""
