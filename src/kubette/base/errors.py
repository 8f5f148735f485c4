"""The error that reaches a person."""


class UserError(Exception):
    """A failure that its message explains in full, so the command shows no traceback for it."""
