"""The errors that reach a user, and the words for their causes."""

import os
from pathlib import Path


class CachetopError(Exception):
    """A wrong call or an input that cannot be used. Shown as one line, with exit status 2."""


class HistoryUnreachable(CachetopError):
    """The database server cannot be reached, or cannot do the work, for now. The next use connects again."""


class HistoryBusy(CachetopError):
    """Another process is writing, and the history was opened not to wait for it."""


class HistoryReadOnly(CachetopError):
    """The file or its folder cannot be written."""


class ValueRefused(CachetopError):
    """The database cannot hold one of the values that it was given. Trying them again would fail again."""


class QueryInterrupted(CachetopError):
    """Another thread stopped the query, because its answer is no longer wanted."""


def is_fault_of_a_record(error: Exception) -> bool:
    """Whether it comes of what was being stored, and not of the disk, the memory or the server."""
    return isinstance(error, ValueRefused) or not isinstance(error, CachetopError | OSError | MemoryError)


def reason_for(error: object) -> str:
    """To stand inside a sentence: lower case, and without the number and path that an `OSError` adds."""
    return str(getattr(error, "strerror", None) or error).lower()


def internal_error(error: Exception) -> str:
    """Names a bug by its type and its line. Its message may quote a prompt, so that is shown only on request."""
    from traceback import extract_tb  # At the top, it would slow the start of every command.

    innermost = extract_tb(error.__traceback__)[-1]
    place = f"{Path(innermost.filename).name}:{innermost.lineno}"
    more = f": {error}" if os.environ.get("CACHETOP_DEBUG") else "; CACHETOP_DEBUG=1 shows more"
    return f"internal error ({type(error).__name__} at {place}){more}"
