"""A spool belongs to the database that was last given it as a path, and otherwise to its home's."""

import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from cachetop.collectors.capture.spool.folder import FILE_NAME, make_private_folder, replace_privately
from cachetop.collectors.capture.spool.gauge import files_in
from cachetop.settings import database_path, spool_path

OWNER_FILE = "spool-owner"


def owner_of(spool: Path) -> str:
    """The database's `History.address`."""
    with suppress(FileNotFoundError, NotADirectoryError):
        return os.fsdecode(spool.with_name(OWNER_FILE).read_bytes()).strip()
    return _database_beside(spool)


def give(spool: Path, address: str) -> None:
    """It holds from now, whether or not that database can be reached."""
    with suppress(OSError):  # Then nothing in it can be removed either.
        make_private_folder(spool)
        if owner_of(spool) == address:
            return
        note = spool.with_name(OWNER_FILE)
        if address == _database_beside(spool):  # With no note, it stays so when the home is moved.
            note.unlink()
            return
        replace_privately(note, os.fsencode(address) + b"\n", f".{os.getpid()}")


def spools_among(paths: Iterable[str], *, of_other_homes: bool) -> list[Path]:
    """The paths that are this home's spool or, if wanted, are named as a spool and hold nothing but a hook's files."""
    own = spool_path()
    folders = {Path(os.path.realpath(path)) for path in paths if "\0" not in path}
    others = [folder for folder in folders - {own.resolve()} if of_other_homes and folder.name == own.name]
    spools = [folder for folder in others if folder.is_dir() and all(map(FILE_NAME.fullmatch, files_in(folder)))]
    return [own, *spools] if own.resolve() in folders else spools


def _database_beside(spool: Path) -> str:
    return str(spool.with_name(database_path().name).resolve())
