"""HorizontalPodAutoscaler, in two versions."""
