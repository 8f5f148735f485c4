"""Event: one object with two APIs."""
