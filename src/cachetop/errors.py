"""The one error that reaches a user, and the words for its cause."""


class CachetopError(Exception):
    """A wrong call or an input that cannot be used. Shown as one line, with exit status 2."""


def reason_for(error: object) -> str:
    """To stand inside a sentence: lower case, and without the number and path that an `OSError` adds."""
    return str(getattr(error, "strerror", None) or error).lower()
