"""The SQLite engine: opening a file safely, and saying what is wrong when that fails."""

import math
import os
import re
import sqlite3
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from functools import lru_cache
from pathlib import Path

import msgspec

from cachetop.errors import CachetopError, HistoryBusy, HistoryReadOnly, QueryInterrupted
from cachetop.history.engine import FORMAT_VERSION, Engine, Row, Values, cases_of, known_format, like_pattern

APPLICATION_ID = b"ctop"
_BUSY_SECONDS = 120
_MOMENT_SECONDS = 0.05
_READER_SECONDS = 10
_ROWS_AT_ONCE = 64
_LARGEST_CHECKED = 64 * 2**20
_ERRORS = {
    sqlite3.SQLITE_INTERRUPT: QueryInterrupted, sqlite3.SQLITE_BUSY: HistoryBusy,
    sqlite3.SQLITE_READONLY: HistoryReadOnly, sqlite3.SQLITE_CANTOPEN: HistoryReadOnly,
}  # fmt: skip
_LIST = re.compile(r"(?:INTEGERS|TEXTS)\(\?\)")
_SPELLINGS = {"least(": "min(", "greatest(": "max(", "strpos(": "instr(", "IS NOT DISTINCT FROM": "IS"}


class Sqlite(Engine):
    """A file, in which one process writes at a time."""

    def __init__(
        self,
        path: Path | None,
        *,
        writable: bool = True,
        durable: bool = True,
        waits: bool = True,
        copied: bool = False,
    ) -> None:
        """With no path it is private to this connection, and goes with it. So does a `copied` file's copy."""
        self._path, self._waits, self.is_copy = path, waits, copied
        self.name = str(path or "the temporary database")
        self._is_checked = path is None or copied or not durable
        with self._explained():
            if path and not copied:
                _create_private(path)
            self._connection = sqlite3.connect(
                "" if copied else path or "", timeout=_BUSY_SECONDS, isolation_level=None, check_same_thread=False
            )
            self._execute = self._connection.execute
            try:
                if path and copied:
                    _copy(path, self._connection)
                self._prepare(durable and not copied)
                self._execute(f"PRAGMA query_only = {not writable}")
                self._wait_for_locks(_BUSY_SECONDS if waits else _MOMENT_SECONDS)
            except BaseException:
                self._connection.close()
                raise

    def rows(self, query: str, values: Values = ()) -> list[Row]:
        try:
            return self._execute(_in_dialect(query), values).fetchall()
        except sqlite3.DatabaseError as error:
            raise self._in_words(error) from error

    def rows_for_each(self, query: str, integers: Sequence[Sequence[int]]) -> list[list[Row]]:
        with self._explained():
            query = _in_dialect(query)
            return [self._execute(query, values).fetchall() for values in integers]

    def rows_of_integers(self, columns: Sequence[str], rest: str, values: Values = ()) -> list[Row]:
        """As one value. SQLite gives up the interpreter for each row, which is slow while another thread is busy."""
        names = ", ".join(columns)
        packed = self.value(f"SELECT json_group_array(json_array({names})) FROM (SELECT {names} {rest})", values)
        return msgspec.json.decode(packed, type=list[Row])

    def change(self, statement: str, values: Values = ()) -> int:
        with self._explained():
            return self._execute(_in_dialect(statement), values).rowcount

    def change_each(self, statement: str, rows: Sequence[Values]) -> None:
        with self._explained():
            self._connection.executemany(_in_dialect(statement), rows)

    def insert(self, table: str, columns: Sequence[str], rows: Sequence[Values], on_conflict: str = "") -> None:
        """Many rows go into one statement, which then opens each index once.

        SQLite copies each page that such a statement changes to a file, in case it has to undo that statement alone.
        OR FAIL says that it never has to, since the whole transaction is undone. An update cannot say so.
        """
        head, one = f"INSERT OR FAIL INTO {table} ({', '.join(columns)}) VALUES", f"({', '.join('?' * len(columns))})"
        whole = 0 if "DO UPDATE" in on_conflict else len(rows) - len(rows) % _ROWS_AT_ONCE
        statement, null = _in_dialect(f"{head} {', '.join([one] * _ROWS_AT_ONCE)} {on_conflict}"), math.nan
        with self._explained():
            for start in range(0, whole, _ROWS_AT_ONCE):
                # SQLite stores NaN as NULL. Binding None costs a search for an adapter: a third of an insert.
                some = rows[start : start + _ROWS_AT_ONCE]
                self._execute(statement, [null if value is None else value for row in some for value in row])
        if whole < len(rows):
            self.change_each(f"{head} {one} {on_conflict}", rows[whole:])

    def matching(self, word: str) -> tuple[str, str]:
        """LIKE ignores case in place, but only in ASCII. The slower GLOB is given each letter in every case."""
        if word.isascii():
            return "LIKE ? ESCAPE '!'", like_pattern(word)
        return "GLOB ?", f"*{''.join(map(_in_any_case, word))}*"

    @contextmanager
    def writing(self, *, alone: bool = False) -> Iterator[None]:
        """The lock is taken first, since a deferred one fails under contention."""
        with self._explained():
            self._check_once()
            # It waits a moment at a time, since no signal is handled while SQLite itself waits.
            with self._waiting_only(_MOMENT_SECONDS):
                self._retry("BEGIN IMMEDIATE", _BUSY_SECONDS * self._waits, pause=0)
            try:
                self._format_version()
                yield
                self._connection.commit()
            except BaseException:
                self._connection.rollback()
                raise

    def claim(self, keys: Iterable[int]) -> None:
        """The one writer has every key."""

    def take_last_turn(self) -> None:
        """The one writer has had its turn since the transaction began."""

    def version(self) -> int:
        return int(self.value("PRAGMA data_version"))

    def size(self) -> int:
        return int(self.value("SELECT page_count * page_size FROM pragma_page_count, pragma_page_size"))

    def rewrite(self) -> None:
        self.rows("VACUUM")

    def empty_log(self, *, waits: bool) -> bool:
        with self._explained(), self._waiting_only(_READER_SECONDS if waits else _MOMENT_SECONDS):
            return not self.value("PRAGMA wal_checkpoint(TRUNCATE)")

    def interrupt(self) -> None:
        self._connection.interrupt()

    def close(self) -> None:
        self._connection.close()

    @contextmanager
    def _explained(self) -> Iterator[None]:
        """Turns the failures of disk and file into one line."""
        try:
            yield
        except sqlite3.DatabaseError as error:
            raise self._in_words(error) from error
        except OSError as error:
            if error.filename is None or self._path is None or not self.name.startswith(error.filename):
                raise
            raise CachetopError(f"cannot use {self.name}: {error.strerror}") from error

    def _in_words(self, error: sqlite3.DatabaseError) -> Exception:
        code = getattr(error, "sqlite_errorcode", 0) & 0xFF
        if isinstance(error, sqlite3.OperationalError):
            return _ERRORS.get(code, CachetopError)(f"cannot use {self.name}: {error}")
        return self._damaged(str(error)) if type(error) is sqlite3.DatabaseError else error

    def _damaged(self, reason: str) -> CachetopError:
        return CachetopError(f"{self.name} is damaged ({reason}), and was left as it is: move it aside to start afresh")

    def _prepare(self, durable: bool) -> None:
        version = self._format_version()
        self._execute(f"PRAGMA synchronous = {'NORMAL' if durable else 'OFF'}")
        self._execute(f"PRAGMA secure_delete = {durable}")
        self._execute("PRAGMA cache_size = -32000")
        self._execute("PRAGMA wal_autocheckpoint = 4000")
        if version == FORMAT_VERSION:
            return
        if version and not self._waits:
            raise HistoryBusy(f"{self.name} has yet to be brought up to date: run `cachetop report` once")
        from cachetop.history.engines.sqlite_schema import migrate
        from cachetop.history.tables.erasing import erase_if_due

        self._execute("PRAGMA page_size = 8192")
        # SQLite does not wait for this one statement when two processes create a database at once.
        self._retry("PRAGMA journal_mode = WAL", _BUSY_SECONDS, pause=0.02)
        with self.writing():
            migrate(self._connection, self)
            self._execute(f"PRAGMA application_id = {int.from_bytes(APPLICATION_ID)}")
            self._execute(f"PRAGMA user_version = {FORMAT_VERSION}")
        if version and durable:  # A migration may have taken text out of the tables.
            erase_if_due(self, math.inf, may_take_long=True)

    def _retry(self, statement: str, seconds: float, *, pause: float) -> None:
        """Tries it for so long, while another connection has the lock."""
        deadline = time.monotonic() + seconds
        while True:
            try:
                self._execute(statement)
                return
            except sqlite3.OperationalError as error:
                if "locked" not in str(error) or time.monotonic() > deadline:
                    raise
                time.sleep(pause)

    def _wait_for_locks(self, seconds: float) -> None:
        self._execute(f"PRAGMA busy_timeout = {seconds * 1000:.0f}")

    @contextmanager
    def _waiting_only(self, seconds: float) -> Iterator[None]:
        self._wait_for_locks(seconds)
        try:
            yield
        finally:
            self._wait_for_locks(_BUSY_SECONDS if self._waits else _MOMENT_SECONDS)

    def _format_version(self) -> int:
        owner, version, tables = self._execute(
            "SELECT *, (SELECT count(*) FROM sqlite_master) FROM pragma_application_id, pragma_user_version"
        ).fetchone()
        if owner != int.from_bytes(APPLICATION_ID) and (tables or owner or version):
            raise CachetopError(f"{self.name} is not a cachetop database, and was left as it is")
        return known_format(self.name, version)

    def _check_once(self) -> None:
        """Never write into a damaged file. In a large one, damage is found as its pages are read."""
        if not self._is_checked and self._waits and self._path and self._path.stat().st_size <= _LARGEST_CHECKED:
            report = self.value("PRAGMA quick_check(1)")
            if report != "ok":
                raise self._damaged(report.splitlines()[-1])
        self._is_checked = True


@lru_cache(maxsize=256)
def _in_dialect(statement: str) -> str:
    for shared, own in _SPELLINGS.items():
        statement = statement.replace(shared, own)
    return _LIST.sub("(SELECT value FROM json_each(?))", statement)


def _in_any_case(sign: str) -> str:
    cases = cases_of(sign)
    return f"[{''.join(cases)}]" if len(cases) > 1 or sign in "*?[" else sign


def _copy(path: Path, copy: sqlite3.Connection) -> None:
    """Opened for reading alone, a file would gain side files that stay. Where they cannot be made, it is at rest."""
    is_writable = os.access(path, os.W_OK) and os.access(path.parent, os.W_OK)
    mode = "mode=ro" if Path(f"{path.resolve()}-wal").exists() else "mode=rw" if is_writable else "immutable=1"
    with closing(sqlite3.connect(f"{path.absolute().as_uri()}?{mode}", uri=True, timeout=_BUSY_SECONDS)) as original:
        original.backup(copy)


def _create_private(path: Path) -> None:
    """SQLite gives its side files the mode of the main one."""
    if not path.exists():
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        os.close(os.open(path, os.O_CREAT | os.O_WRONLY, 0o600))
