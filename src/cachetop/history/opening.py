"""Opens a history by the name that a user gives it: a file, or a PostgreSQL URL."""

import re
from pathlib import Path

from cachetop.domain.prompts.prompt import key_of
from cachetop.errors import CachetopError, HistoryReadOnly
from cachetop.history.engine import Engine
from cachetop.history.engines.sqlite import APPLICATION_ID, Sqlite
from cachetop.history.reading.queries import Queries
from cachetop.history.reading.word_search import WordSearch
from cachetop.history.store import Store
from cachetop.settings import database_path, home

_URL = re.compile(r"([a-z][a-z0-9+.-]*)://", re.IGNORECASE)
_SQLITE_HEAD = b"SQLite format 3\0"


class History:
    """An open history. `queries` and `store` share one connection, for one thread at a time."""

    def __init__(
        self, location: str | None, *, writable: bool, durable: bool = True, waits: bool = True, copied: bool = False
    ) -> None:
        """With no location it is a throwaway, private to this connection. Unless `writable`, nothing can change it.

        A server is connected to at its first use. Of a `copied` file, only a private copy is read and migrated.
        """
        self._location, self._search = location, WordSearch()
        self._engines = [engine := _connect(location, writable=writable, durable=durable, waits=waits, copied=copied)]
        self.name, self.is_shared, self.is_copy = engine.name, engine.is_shared, engine.is_copy
        self.queries = Queries(engine, self._search)
        self.writable = writable
        self.address: str | None = None
        """The same by whatever path it is named, and never with a password. None for a throwaway."""
        if location is not None and durable:
            self.address = engine.name if engine.is_shared else str(Path(location).resolve())
        machine = _machine() if engine.is_shared else ""
        self.store = Store(engine, machine)
        is_own = self.address in (None, str(database_path().resolve()))
        self.collector = 0 if is_own else key_of(f"{machine} {home().resolve()}".encode(errors="replace"))
        """Stands for this home on this machine, and so for its prices. In the home's own database it is 0."""

    def reader(self) -> Queries:
        """Queries on a connection of their own, for another thread."""
        self._engines.append(_connect(self._location, writable=False, durable=True, waits=True))
        return Queries(self._engines[-1], self._search)

    def bookmark(self, name: str) -> int:
        """The seq that was last noted under this name by this collector, or 0."""
        return self.store.notes(self._bookmark_name(name))[0] or 0

    def set_bookmark(self, name: str, seq: int) -> None:
        with self.store.writing():
            self.store.write_note(self._bookmark_name(name), seq)

    def size(self) -> int:
        """Bytes on disk."""
        return self._engines[0].size()

    def close(self) -> None:
        for engine in reversed(self._engines):
            engine.close()

    def _bookmark_name(self, name: str) -> str:
        return f"{name} {self.collector}" if self.is_shared else name


def is_url(location: str) -> bool:
    """Whether it names a server, and so may hold a password."""
    return _URL.match(location) is not None


def is_history_file(path: str) -> bool:
    """Whether the path is a SQLite file that cachetop made."""
    try:
        if not Path(path).is_file():
            return False
        with Path(path).open("rb") as file:
            head = file.read(72)
    except (OSError, ValueError):
        return False
    # Until the first checkpoint, the id is only in the write-ahead log.
    is_ours = head[68:] == APPLICATION_ID or (head[68:] == bytes(4) and _log_names_us(Path(f"{path}-wal")))
    return head.startswith(_SQLITE_HEAD) and is_ours


def _log_names_us(log: Path) -> bool:
    try:
        with log.open("rb") as file:
            return re.search(_SQLITE_HEAD + b".{52}" + APPLICATION_ID, file.read(2**20), re.DOTALL) is not None
    except OSError:
        return False


def _connect(location: str | None, *, writable: bool, durable: bool, waits: bool, copied: bool = False) -> Engine:
    scheme = _URL.match(location or "")
    if location is None or scheme is None:
        path = None if location is None else Path(location)
        try:
            return Sqlite(path, writable=writable, durable=durable, waits=waits, copied=copied)
        except HistoryReadOnly:
            if writable or copied:
                raise
            # Even reading needs side files, and an earlier format needs a migration.
            return Sqlite(path, writable=False, waits=waits, copied=True)
    if scheme[1] not in ("postgresql", "postgres"):
        raise CachetopError(f"--db takes a file or a postgresql:// URL, not {scheme[0]}")
    try:
        from cachetop.history.engines.postgres import Postgres
    except ImportError as error:
        raise CachetopError(
            "PostgreSQL needs the extra `fleet`: pip install '/path/to/cachetop[fleet]', or the same from its git URL"
        ) from error
    return Postgres(location, writable=writable, waits=waits)


def _machine() -> str:
    from socket import gethostname

    return gethostname()
