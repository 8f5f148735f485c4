"""The rules of a pod, by its parts."""
