"""Opening a database safely, and saying what is wrong when that fails."""

import os
import sqlite3
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import reduce
from operator import iadd
from pathlib import Path

import msgspec

from cachetop.errors import CachetopError

FORMAT_VERSION = 1
"""The number of migrations in `schema`."""
_APPLICATION_ID = int.from_bytes(b"ctop")
_BUSY_SECONDS = 120
_ROWS_AT_ONCE = 64
_LARGEST_CHECKED = 64 * 2**20


# With no adapter of its own, each NULL that is bound costs a search for one: a third of an insert.
# An empty dict's `get` gives None back without a Python call.
sqlite3.register_adapter(type(None), dict[None, None]().get)


class Database:
    """One connection, for one thread at a time."""

    def __init__(self, path: Path | None, *, durable: bool = True) -> None:
        """With no path it is private to this connection, and goes with it."""
        self.path = path
        self._checked = path is None or not durable
        with self.explained():
            if path:
                _create_private(path)
            self.connection = sqlite3.connect(
                path or "", timeout=_BUSY_SECONDS, isolation_level=None, check_same_thread=False
            )
            self.execute = self.connection.execute
            self.executemany = self.connection.executemany
            try:
                self._prepare(durable)
            except BaseException:
                self.connection.close()
                raise

    def close(self) -> None:
        self.connection.close()

    @contextmanager
    def explained(self) -> Iterator[None]:
        """Turns the failures of disk and file into one line."""
        name = self.path or "the temporary database"
        try:
            yield
        except sqlite3.OperationalError as error:
            raise CachetopError(f"cannot use {name}: {error}") from error
        except sqlite3.DatabaseError as error:
            if type(error) is not sqlite3.DatabaseError:
                raise
            raise _damaged(name, str(error)) from error
        except OSError as error:
            if error.filename is None or self.path is None or not str(self.path).startswith(error.filename):
                raise
            raise CachetopError(f"cannot use {name}: {error.strerror}") from error

    @contextmanager
    def writing(self) -> Iterator[None]:
        """All or nothing. The lock is taken first, since a deferred one fails under contention."""
        with self.explained():
            self._check_once()
            self.execute("BEGIN IMMEDIATE")
            try:
                yield
                self.connection.commit()
            except BaseException:
                self.connection.rollback()
                raise

    def insert_rows(self, insert: str, rows: Sequence[Sequence[object]]) -> None:
        """Many to a statement, which then opens each index once. `insert` ends where VALUES begins."""
        row = f"({', '.join('?' * len(rows[0]))})" if rows else ""
        for start in range(0, len(rows), _ROWS_AT_ONCE):
            some = rows[start : start + _ROWS_AT_ONCE]
            if len(some) == _ROWS_AT_ONCE:
                self.execute(f"{insert} VALUES {', '.join([row] * len(some))}", reduce(iadd, some, []))
            else:
                self.executemany(f"{insert} VALUES {row}", some)

    def outside_version(self) -> int:
        """Changes whenever another connection commits."""
        version: int = self.execute("PRAGMA data_version").fetchone()[0]
        return version

    def note(self, name: str) -> object:
        row = self.execute("SELECT value FROM notes WHERE name = ?", (name,)).fetchone()
        return row[0] if row else None

    def set_note(self, name: str, value: str | int | float) -> None:
        self.execute("INSERT OR REPLACE INTO notes VALUES (?, ?)", (name, value))

    def _prepare(self, durable: bool) -> None:
        version = self._format_version()
        self.execute(f"PRAGMA synchronous = {'NORMAL' if durable else 'OFF'}")
        self.execute("PRAGMA cache_size = -32000")
        self.execute("PRAGMA wal_autocheckpoint = 4000")
        if version == FORMAT_VERSION:
            return
        from sqlite_utils import Database as Tables

        from cachetop.store.schema import migrations

        self.execute("PRAGMA page_size = 8192")
        self._use_write_ahead_log()
        with self.writing():
            migrations.apply(Tables(self.connection, execute_plugins=False, recursive_triggers=False))
            self.execute(f"PRAGMA application_id = {_APPLICATION_ID}")
            self.execute(f"PRAGMA user_version = {FORMAT_VERSION}")

    def _format_version(self) -> int:
        owner, version, tables = self.execute(
            "SELECT *, (SELECT count(*) FROM sqlite_master) FROM pragma_application_id, pragma_user_version"
        ).fetchone()
        if owner != _APPLICATION_ID and (tables or owner or version):
            raise CachetopError(f"{self.path} is not a cachetop database, and was left as it is")
        if version > FORMAT_VERSION:
            raise CachetopError(
                f"{self.path} was written by a newer cachetop (format {version}; this one reads up to "
                f"{FORMAT_VERSION}), and was left as it is: upgrade cachetop"
            )
        return int(version)

    def _use_write_ahead_log(self) -> None:
        """SQLite does not wait for this one statement when two processes create a database at once."""
        deadline = time.monotonic() + _BUSY_SECONDS
        while True:
            try:
                self.execute("PRAGMA journal_mode = WAL")
                return
            except sqlite3.OperationalError as error:
                if "locked" not in str(error) or time.monotonic() > deadline:
                    raise
                time.sleep(0.02)

    def _check_once(self) -> None:
        """Never write into a damaged file. In a large one, damage is found as its pages are read."""
        if not self._checked and self.path and self.path.stat().st_size <= _LARGEST_CHECKED:
            report = self.execute("PRAGMA quick_check(1)").fetchone()[0]
            if report != "ok":
                raise _damaged(self.path, report.splitlines()[-1])
        self._checked = True


def as_json(values: Iterable[object]) -> str:
    """Many values as one parameter, for `json_each`."""
    return msgspec.json.encode(list(values)).decode()


def _damaged(name: object, reason: str) -> CachetopError:
    return CachetopError(f"{name} is damaged ({reason}), and was left as it is: move it aside to start afresh")


def _create_private(path: Path) -> None:
    """SQLite gives its side files the mode of the main one."""
    if not path.exists():
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        os.close(os.open(path, os.O_CREAT | os.O_WRONLY, 0o600))
