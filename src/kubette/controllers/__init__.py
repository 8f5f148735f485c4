"""The controllers: one small reconciler each."""
