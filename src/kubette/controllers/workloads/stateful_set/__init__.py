"""Keeps a StatefulSet's numbered pods and their volume claims."""
