"""Folders that hold prompts for as long as one command runs, and go with it however it ends."""

import fcntl
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from pathlib import Path

from cachetop.collectors.capture.spool.folder import make_private_folder
from cachetop.settings import home

_PREFIX = "cachetop-run-"
"""The home may be a project's folder, with `runs` of its own."""


@contextmanager
def scratch_folder(parent: Path | None = None) -> Iterator[Path]:
    """In `parent`, or else among the system's temporary files. Raises `OSError` where it cannot be made."""
    parent = (parent or Path(tempfile.gettempdir())).absolute()
    _remove_abandoned(parent)
    name = os.urandom(8).hex()
    fresh, folder = parent / f"cachetop-new-{name}", parent / f"{_PREFIX}{name}"
    fresh.mkdir(mode=0o700)
    with _locked(fresh), ExitStack() as stack:
        fresh.rename(folder)  # Only now, or another command could take it for abandoned.
        with suppress(OSError):
            stack.enter_context(_remover_of(folder))
        stack.callback(shutil.rmtree, folder, ignore_errors=True)
        yield folder


@contextmanager
def run_folder() -> Iterator[Path | None]:
    """Where a run keeps second names for its spool files, so that they last until its summary with no second write.

    None where the home cannot be written.
    """
    with ExitStack() as stack:
        folder = None
        with suppress(OSError):
            make_private_folder(_runs())
            folder = stack.enter_context(scratch_folder(_runs()))
        yield folder


def files_of_runs() -> Iterator[Path]:
    """Those in every `run_folder`."""
    return _runs().glob(f"{_PREFIX}*/*.jsonl")


def remove_abandoned_folders() -> None:
    """Those whose remover ended with its command, as in a power cut. They have no lock on them."""
    _remove_abandoned(_runs())
    with suppress(OSError):
        _remove_abandoned(Path(tempfile.gettempdir()))


def _runs() -> Path:
    return home() / "runs"


def _remove_abandoned(parent: Path) -> None:
    for folder in parent.glob(f"{_PREFIX}*"):
        with suppress(OSError), _locked(folder):
            if folder.stat().st_uid == os.getuid():
                shutil.rmtree(folder)


def _remover_of(folder: Path) -> AbstractContextManager[object]:
    """A shell that waits for its input to close, which it does even when this process is killed."""
    import subprocess  # Every command looks for abandoned folders, and few make one.

    return subprocess.Popen(
        ["/bin/sh", "-c", 'read -r _; exec rm -rf -- "$0"', folder],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    )


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    """Raises `OSError` for a folder that another process holds."""
    descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        yield
    finally:
        os.close(descriptor)
