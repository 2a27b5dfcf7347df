"""A failure to record is said once and goes no further."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from cachetop.errors import CachetopError

_said: set[str] = set()


def say_once(message: str) -> None:
    if message not in _said:
        _said.add(message)
        with suppress(Exception):  # The host's standard error may be closed or missing.
            sys.stderr.write(f"cachetop: {message}\n")


@contextmanager
def contained(doing: str) -> Iterator[None]:
    """Keeps any failure inside the block from reaching the host."""
    try:
        yield
    except OSError as error:
        say_once(f"cannot {doing}: {error.strerror or error}")
    except CachetopError as error:
        say_once(f"cannot {doing}: {error}")
    except Exception as error:
        # The class alone: the text of an unforeseen error might quote a prompt or a key.
        say_once(f"cannot {doing}: {type(error).__name__}")
