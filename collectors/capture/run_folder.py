"""Where a run keeps second names for its spool files, so that they last until its summary with no second write."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from cachetop.collectors.capture.spool import make_private_folder
from cachetop.settings import home

_PREFIX = "cachetop-run-"
"""The home may be a project's folder, with `runs` of its own."""


@contextmanager
def run_folder() -> Iterator[Path | None]:
    """None where the home cannot be written."""
    with ExitStack() as stack:
        folder = None
        with suppress(OSError):
            make_private_folder(_runs())
            fresh = _runs().absolute() / f"{_PREFIX}{os.urandom(8).hex()}"
            fresh.mkdir(mode=0o700)
            folder = stack.enter_context(_removed_afterwards(fresh))
        yield folder


def remove_abandoned_runs() -> None:
    """A run that was killed leaves its folder behind, and no lock on it."""
    for folder in _runs().glob(f"{_PREFIX}*"):
        with suppress(OSError), _removed_afterwards(folder):
            pass


def _runs() -> Path:
    return home() / "runs"


@contextmanager
def _removed_afterwards(folder: Path) -> Iterator[Path]:
    """Raises `OSError` for a folder that another process holds."""
    descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        try:
            yield folder
        finally:
            with suppress(OSError):  # A process that outlives the run has just started a file: next time.
                for file in folder.glob("*.jsonl"):
                    file.unlink()
                folder.rmdir()
    finally:
        os.close(descriptor)
