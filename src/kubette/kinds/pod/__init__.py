"""Pod and PodTemplate."""
