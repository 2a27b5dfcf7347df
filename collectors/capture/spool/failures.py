"""Keeps a failure to record from reaching the program, and reports it once on standard error."""

import sys
from contextlib import suppress

from cachetop.errors import CachetopError

_said: set[str] = set()


def say_once(message: str) -> None:
    if message not in _said:
        _said.add(message)
        with suppress(Exception):  # The host's standard error may be closed or missing.
            sys.stderr.write(f"cachetop: {message}\n")


class contained:
    """Keeps any failure inside the block from reaching the host."""

    def __init__(self, doing: str) -> None:
        self._doing = doing

    def __enter__(self) -> None:
        return None

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> bool:
        if not isinstance(error, Exception):
            return False
        say_once(f"cannot {self._doing}: {_reason(error)}")
        return True


def _reason(error: Exception) -> object:
    if isinstance(error, OSError):
        return error.strerror or error
    # The class alone: the text of an unforeseen error might quote a prompt or a key.
    return error if isinstance(error, CachetopError) else type(error).__name__
