"""Informers, the work queue and the reconcile loop."""
