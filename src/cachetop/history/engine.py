"""The one interface between cachetop's SQL and a database. `tests/history/test_contract.py` is its contract.

Statements are written in the SQL that SQLite and PostgreSQL share, with `?` for each value. An engine also accepts
these forms, and rewrites those that its database lacks:

- `x IN INTEGERS(?)` and `x IN TEXTS(?)`, whose value is made by `many`;
- `least(a, b)`, `greatest(a, b)`, `strpos(text, part)` and `a IS NOT DISTINCT FROM b`;
- `INDEXED BY name` and `NOT INDEXED` after a table, which are hints.

A row of many columns is a `Struct` whose fields are named after them, so that no list of columns is kept by hand.

Every method raises `CachetopError`, or a subclass of it, for a failure of the disk, the file or the server.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from functools import cache
from itertools import starmap
from typing import Any, NamedTuple, TypeVar

import msgspec
from msgspec import Struct
from msgspec.structs import astuple

from cachetop.errors import CachetopError, is_fault_of_a_record

FORMAT_VERSION = 7
"""The version of the tables. Each engine has a migration to it from each released one."""

Row = tuple[Any, ...]
Values = Sequence[object]
NamedRow = TypeVar("NamedRow", bound=Struct)


class Sql(NamedTuple):
    """A part of a statement, with the values of its `?` signs."""

    text: str
    values: tuple[object, ...] = ()


class WritersCollided(CachetopError):
    """Two transactions each waited for the other, and this one was undone. Trying it again is safe."""


class Engine(ABC):
    """One connection, for one thread at a time. Only `interrupt` may be called from another."""

    name: str
    """The file or the server, fit to print: it never holds a password."""
    is_shared = False
    """Several machines write to it, and their transactions run side by side."""
    is_copy = False
    """It is a private copy of a file, which nothing will add to."""
    server: object = None
    """Stands for the running server, as of the last `writing` or `version`. Another may lack the latest commits."""

    @property
    def can_read_text(self) -> bool:
        """False for a database user who has not been granted `blocks`, which holds all text."""
        return True

    @abstractmethod
    def rows(self, query: str, values: Values = ()) -> list[Row]:
        """Every row of the answer."""

    @abstractmethod
    def rows_for_each(self, query: str, integers: Sequence[Sequence[int]]) -> list[list[Row]]:
        """The answer for each set of values, in one round trip. The rows of one answer come in any order."""

    @abstractmethod
    def change(self, statement: str, values: Values = ()) -> int:
        """Runs a statement, and returns how many rows it changed."""

    @abstractmethod
    def change_each(self, statement: str, rows: Sequence[Values]) -> None:
        """Runs a statement once for each set of values."""

    @abstractmethod
    def insert(self, table: str, columns: Sequence[str], rows: Sequence[Values], on_conflict: str = "") -> None:
        """Adds rows in the engine's quickest way. `on_conflict` is a whole `ON CONFLICT` clause."""

    @abstractmethod
    def matching(self, word: str) -> tuple[str, str]:
        """For `holding`: an operator with its `?`, and the pattern for that."""

    @abstractmethod
    def writing(self, *, alone: bool = False) -> AbstractContextManager[None]:
        """A transaction, which is all or nothing. With `alone`, no other writer runs beside it."""

    def step(self) -> AbstractContextManager[None]:
        """A short transaction that is alone. While it waits for a slow writer, it does not hold up the others."""
        return self.writing(alone=True)

    @abstractmethod
    def claim(self, keys: Iterable[int]) -> None:
        """Waits until no other transaction has claimed any of the keys, and holds them until this one ends."""

    @abstractmethod
    def take_last_turn(self) -> None:
        """Waits until no other transaction is between this call and its end, so that commits have one order."""

    @abstractmethod
    def version(self) -> int:
        """A number that changes when another connection commits. It is cheap enough to ask twice a second."""

    @abstractmethod
    def size(self) -> int:
        """Bytes on disk."""

    def rewrite(self) -> None:  # noqa: B027 - a server's files are its own
        """Writes the file again, without the space of deleted rows."""

    def empty_log(self, *, waits: bool) -> bool:
        """Moves the write-ahead log into the file, and cuts it to nothing. False if it is in use."""
        return True

    @abstractmethod
    def interrupt(self) -> None:
        """From any thread: the query that is running raises `QueryInterrupted`."""

    @abstractmethod
    def close(self) -> None: ...

    @contextmanager
    def undone_on_failure(self) -> Iterator[None]:
        """A part of a transaction, whose failure leaves the rest standing."""
        self.change("SAVEPOINT part")
        try:
            yield
        except Exception as error:
            if is_fault_of_a_record(error):
                self.change("ROLLBACK TO SAVEPOINT part")
                self.change("RELEASE SAVEPOINT part")
            raise
        self.change("RELEASE SAVEPOINT part")

    def holding(self, word: str, columns: Sequence[str]) -> Sql:
        """A condition: one of the columns holds the word, taken literally, in any letter case."""
        match, pattern = self.matching(word)
        return Sql(f"({' OR '.join(f'{name} {match}' for name in columns)})", (pattern,) * len(columns))

    def select(self, kind: type[NamedRow], rest: str, values: Values = ()) -> list[NamedRow]:
        """The answer to `SELECT the fields of kind FROM rest`."""
        return list(starmap(kind, self.rows(f"SELECT {', '.join(columns_of(kind))} FROM {rest}", values)))

    def insert_named(self, table: str, rows: Sequence[Struct], on_conflict: str = "") -> None:
        """As `insert`, for rows of one kind."""
        if rows:
            self.insert(table, columns_of(type(rows[0])), list(map(astuple, rows)), on_conflict)

    def rows_of_integers(self, columns: Sequence[str], rest: str, values: Values = ()) -> list[Row]:
        """The rows of `SELECT columns rest`, in any order, for an engine that has a quicker way with many."""
        return self.rows(f"SELECT {', '.join(columns)} {rest}", values)

    def value(self, query: str, values: Values = ()) -> Any:
        """The first value of the first row, or None where there is no row."""
        rows = self.rows(query, values)
        return rows[0][0] if rows else None


@cache
def columns_of(kind: type[Struct]) -> tuple[str, ...]:
    """Its fields as columns. Only keywords are quoted, since SQLite takes an unknown name in quotes for a text."""
    return tuple(f'"{name}"' if name in ("offset", "trigger") else name for name in kind.__struct_fields__)


def overwriting(key: str, *columns: str) -> str:
    """The `on_conflict` that gives these columns their new values in the row that has the same key."""
    return f"ON CONFLICT ({key}) DO UPDATE SET {', '.join(f'{name} = excluded.{name}' for name in columns)}"


def many(values: Iterable[int | str]) -> str:
    """The value for `INTEGERS(?)` or `TEXTS(?)`."""
    text = msgspec.json.encode(listed := list(values)).decode()
    return msgspec.json.encode([without_nul(str(each)) for each in listed]).decode() if "\\u0000" in text else text


def without_nul(text: str) -> str:
    """A log can hold the NUL character, and PostgreSQL's text and SQLite's JSON cannot."""
    return text.replace("\0", "\ufffd")


def all_of(*parts: Sql) -> Sql:
    """A condition that holds where every part does."""
    return Sql(
        " AND ".join(part.text for part in parts) or "TRUE",
        tuple(value for part in parts for value in part.values),
    )


def like_pattern(word: str) -> str:
    """Matches any text that holds the word, with `LIKE ? ESCAPE '!'`."""
    return f"%{word.translate(str.maketrans({sign: f'!{sign}' for sign in '%_!'}))}%"


def cases_of(sign: str) -> list[str]:
    """The character in each letter case that is one character too."""
    return sorted({case for case in (sign, sign.lower(), sign.upper(), sign.upper().lower()) if len(case) == 1})


def known_format(name: str, version: int) -> int:
    """Returns the version, unless it is newer than ours."""
    if version > FORMAT_VERSION:
        raise CachetopError(
            f"{name} was written by a newer cachetop (format {version}; this one reads up to {FORMAT_VERSION}), "
            "and was left as it is: upgrade cachetop"
        )
    return version
