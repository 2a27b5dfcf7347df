"""The one error that reaches a user."""


class CachetopError(Exception):
    """A wrong call or an input that cannot be used. Shown as one line, with exit status 2."""
