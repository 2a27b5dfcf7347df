"""The PostgreSQL engine, for a history that many machines share."""

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import lru_cache
from itertools import count
from typing import Any

import msgspec
import psycopg
from psycopg.conninfo import conninfo_to_dict
from psycopg.types.numeric import IntLoader

from cachetop.errors import CachetopError, HistoryBusy, HistoryUnreachable, QueryInterrupted
from cachetop.history.engine import (
    FORMAT_VERSION,
    Engine,
    Row,
    Sql,
    Values,
    WritersCollided,
    like_pattern,
    many,
    newer_format,
    without_nul,
)
from cachetop.history.postgres_schema import MIGRATIONS

# Advisory locks, in a range of our own.
_LOCKS, _WRITERS, _LAST_TURN = int.from_bytes(b"ctop"), 1, 2
_ROWS_WORTH_JSON = 16
_CHANNEL = "cachetop"
_FORMAT = "SELECT value FROM notes WHERE name = 'format'"
_DEFAULTS = {
    "connect_timeout": "10", "fallback_application_name": "cachetop",
    "keepalives_idle": "20", "keepalives_interval": "5", "keepalives_count": "3", "tcp_user_timeout": "40000",
}  # fmt: skip
_SESSION = "SET search_path = cachetop; SET jit = off; SET client_encoding = 'UTF8'; SET extra_float_digits = 3"
# A collector only looks rows up, and statistics lag far behind a table that it fills. If it hangs, its locks end.
_COLLECTING = (
    "SET LOCAL enable_seqscan = off; SET LOCAL enable_bitmapscan = off;"
    " SET LOCAL idle_in_transaction_session_timeout = '2min'"
)
_LIST = re.compile(r"IN (INTEGERS|TEXTS)\(\?\)")
_HINT = re.compile(r"INDEXED BY \w+|NOT INDEXED")
_REFUSED = re.compile(
    r"authentication failed|no password supplied|no pg_hba|does not exist|permission denied|certificate"
)


class Postgres(Engine):
    """A connection that is made again, at its next use, whenever it has been lost."""

    is_shared = True

    def __init__(self, url: str, *, writable: bool = True, waits: bool = True) -> None:
        self._writable, self._waits = writable, waits
        self._settings = _settings_in(url)
        self.name = _name_of(self._settings)
        self.connections = 0
        self._connection: psycopg.Connection[Row] | None = None
        self._is_writing = self._is_listening = self._is_standby = False
        self._types: dict[str, dict[str, str]] = {}
        self._changes, self._replayed = 0, None
        with self._connected():
            pass

    def rows(self, query: str, values: Values = ()) -> list[Row]:
        with self._connected() as connection:
            return connection.execute(_in_dialect(query), _storable(values), prepare=False).fetchall()

    def rows_for_each(self, query: str, integers: Sequence[Sequence[int]]) -> list[list[Row]]:
        answers: list[list[Row]] = [[] for _ in integers]
        if integers:
            arrays = list(map(_array_of, zip(*integers, strict=True)))
            for row in self.rows(_for_each(query), arrays):
                answers[row[0] - 1].append(row[1:])
        return answers

    def change(self, statement: str, values: Values = ()) -> int:
        with self._connected() as connection:
            return connection.execute(_in_dialect(statement), _storable(values), prepare=False).rowcount

    def change_each(self, statement: str, rows: Sequence[Values]) -> None:
        with self._connected() as connection:
            connection.cursor().executemany(_in_dialect(statement), map(_storable, rows))

    def insert(self, table: str, columns: Sequence[str], rows: Sequence[Values], on_conflict: str = "") -> None:
        if not rows:
            return
        into = f"{table} ({', '.join(columns)})"
        if not on_conflict:
            with self._connected() as connection, connection.cursor().copy(f"COPY {into} FROM STDIN".encode()) as copy:
                for row in rows:
                    copy.write_row(_storable(row))
        elif len(rows) >= _ROWS_WORTH_JSON and "bytea" not in (types := self._types_of(table)).values():
            # COPY has no ON CONFLICT, and a statement for each row costs several times as much as this.
            fields = (f"(value ->> {at})::{types[name]}" for at, name in enumerate(columns))
            select = f"SELECT {', '.join(fields)} FROM jsonb_array_elements(?::jsonb)"
            self.change(f"INSERT INTO {into} {select} {on_conflict}", (_as_json(rows),))
        else:
            self.change_each(f"INSERT INTO {into} VALUES ({', '.join('?' * len(columns))}) {on_conflict}", rows)

    def holding(self, word: str, columns: Sequence[str]) -> Sql:
        """The columns sort by their bytes, and so know no letter case. A pattern gives each letter in every case."""
        if word.isascii():
            match, pattern = "ILIKE ? ESCAPE '!'", like_pattern(word)
        else:
            match, pattern = "~ ?", "".join(map(_in_any_case, word))
        return Sql(f"({' OR '.join(f'{name} {match}' for name in columns)})", (pattern,) * len(columns))

    @contextmanager
    def writing(self, *, alone: bool = False) -> Iterator[None]:
        lock = f"SELECT pg_advisory_xact_lock{'' if alone else '_shared'}({_LOCKS}, {_WRITERS})"
        with self._connected() as connection:
            self._is_writing = True
            try:
                connection.execute(
                    f"BEGIN ISOLATION LEVEL READ COMMITTED; {'' if alone else _COLLECTING}; {lock}".encode()
                )
                if (version := self.value(_FORMAT)) > FORMAT_VERSION:
                    raise newer_format(self.name, version)
                yield
                connection.execute(f"NOTIFY {_CHANNEL}; COMMIT".encode())
            except BaseException:
                with suppress(psycopg.Error):
                    connection.rollback()
                raise
            finally:
                self._is_writing = False

    def claim(self, keys: Iterable[int]) -> None:
        if ordered := sorted(set(keys)):
            self.rows("SELECT claim(?::bigint[])", (_array_of(ordered),))

    def take_last_turn(self) -> None:
        self.rows(f"SELECT pg_advisory_xact_lock({_LOCKS}, {_LAST_TURN})")

    def version(self) -> int:
        """A standby gets no notifications, so it is asked how far it has replayed."""
        with self._connected() as connection:
            if self._is_standby:
                replayed = self.rows("SELECT pg_last_wal_replay_lsn()::text, pg_is_in_recovery()")[0]
                self._changes += replayed[0] != self._replayed
                self._replayed, self._is_standby = replayed
            elif not self._is_listening:
                connection.execute(f"LISTEN {_CHANNEL}".encode())
                self._is_listening, self._changes = True, self._changes + 1
            else:
                self._changes += sum(1 for _ in connection.notifies(timeout=0))
        return self._changes

    def size(self) -> int:
        tables = "FROM pg_class WHERE relnamespace = 'cachetop'::regnamespace AND relkind = 'r'"
        return int(self.value(f"SELECT sum(pg_total_relation_size(oid)) {tables}"))

    def erase_what_is_deleted(self) -> None:
        """PostgreSQL overwrites a deleted row only when it needs the space."""

    def shrink(self) -> None:
        """That is left to the server's autovacuum, which takes no long lock."""

    def interrupt(self) -> None:
        if connection := self._connection:
            with suppress(psycopg.Error):
                connection.cancel_safe(timeout=1)

    def close(self) -> None:
        if self._connection:
            self._connection.close()

    def _types_of(self, table: str) -> dict[str, str]:
        """Each column's type, by its name, quoted or not."""
        if table not in self._types:
            rows = self.rows(
                "SELECT attname, atttypid::regtype::text FROM pg_attribute WHERE attrelid = ?::regclass", (table,)
            )
            self._types[table] = {spelling: kind for name, kind in rows for spelling in (name, f'"{name}"')}
        return self._types[table]

    @contextmanager
    def _connected(self) -> Iterator[psycopg.Connection[Row]]:
        """Within a transaction it never connects again, since the first part of the work would be missing."""
        try:
            if self._connection is None or (self._connection.closed and not self._is_writing):
                self._connection = self._connect()
            yield self._connection
        except psycopg.Error as error:
            raise self._in_words(error) from None

    def _connect(self) -> psycopg.Connection[Row]:
        settings: dict[str, Any] = _DEFAULTS | ({} if self._waits else {"connect_timeout": "2"})
        if self._writable:
            settings["target_session_attrs"] = "read-write"
        settings.update(self._settings)
        connection = psycopg.connect(autocommit=True, cursor_factory=psycopg.RawCursor, **settings)
        try:
            connection.adapters.register_loader("numeric", IntLoader)  # The sum of whole numbers.
            connection.execute((_SESSION + ("" if self._waits else "; SET lock_timeout = 50")).encode())
            self._migrate(connection)
            about = "SELECT pg_is_in_recovery(), has_table_privilege('cachetop.blocks', 'SELECT')"
            self._is_standby, self.can_read_text = connection.execute(about.encode()).fetchall()[0]
            if not self._writable:
                connection.execute(b"SET default_transaction_read_only = on")
        except BaseException:
            connection.close()
            raise
        self.connections += 1
        self._is_listening = False
        return connection

    def _migrate(self, connection: psycopg.Connection[Row]) -> None:
        """Of several first starts at once, one makes the tables and the others wait for it."""
        version = self._format_version(connection)
        if not version and not self._writable:
            raise CachetopError(f"{self.name} holds no history yet: `cachetop tail PATH --db URL` starts one")
        if version == FORMAT_VERSION:
            return
        try:
            with connection.transaction():
                connection.execute(f"SELECT pg_advisory_xact_lock({_LOCKS}, {_WRITERS})".encode())
                version = self._format_version(connection)
                for migration in (script for to, script in MIGRATIONS.items() if to > version):
                    connection.execute(migration.encode())
        except (psycopg.errors.InsufficientPrivilege, psycopg.errors.ReadOnlySqlTransaction):
            if not version:
                raise
            advice = "run `cachetop ingest --db URL` on the primary, as the role that owns its tables"
            raise CachetopError(f"{self.name} has yet to be brought up to date: {advice}") from None

    def _format_version(self, connection: psycopg.Connection[Row]) -> int:
        exists = b"SELECT 1 FROM pg_catalog.pg_tables WHERE schemaname = 'cachetop' AND tablename = 'notes'"
        if not connection.execute(exists).fetchall():
            return 0
        version: int = connection.execute(_FORMAT.replace("notes", "cachetop.notes").encode()).fetchall()[0][0]
        if version > FORMAT_VERSION:
            raise newer_format(self.name, version)
        return version

    def _in_words(self, error: psycopg.Error) -> CachetopError:
        """Only the first line is given, since the details of an error may quote a row."""
        reason = " ".join(str(error).partition("\n")[0].split())
        if password := self._settings.get("password"):
            reason = reason.replace(password, "…")
        state = error.sqlstate or ""
        kinds = {"57014": QueryInterrupted, "40P01": WritersCollided, "55P03": HistoryBusy}
        if state in kinds:
            return kinds[state](f"cannot use {self.name}: {reason}")
        # A lost connection, a shutdown, too many connections, a primary that is now a standby, or a replay conflict.
        is_away = state.startswith(("08", "57P", "53300", "25P03", "40001")) or (state == "25006" and self._writable)
        if is_away or (not state and isinstance(error, psycopg.OperationalError) and not _REFUSED.search(str(error))):
            self.close()
            return HistoryUnreachable(f"cannot reach {self.name}: {reason}")
        return CachetopError(f"cannot use {self.name}: {reason}")


def _settings_in(url: str) -> dict[str, str]:
    """libpq's own message would quote the URL, and it would take the end of such a password for a host or a name."""
    try:
        settings = {name: str(value) for name, value in conninfo_to_dict(url).items()}
    except (psycopg.Error, ValueError):
        settings = None
    if settings is None or any("@" in settings.get(name, "") for name in ("host", "port", "dbname")):
        raise CachetopError("the PostgreSQL URL cannot be read: percent-encode any @ / : ? or % in its password")
    return settings


def _name_of(settings: dict[str, str]) -> str:
    hosts, ports = (settings.get(name, "").split(",") for name in ("host", "port"))
    ports = ports * len(hosts) if len(ports) == 1 else ports
    servers = ",".join(f"{host}:{port}" if port else host for host, port in zip(hosts, ports, strict=False))
    return f"postgresql://{servers}/{settings.get('dbname', '')}"


@lru_cache(maxsize=256)
def _in_dialect(statement: str) -> bytes:
    def as_array(found: re.Match[str]) -> str:
        kind = "bigint" if found[1] == "INTEGERS" else "text"
        return f"= ANY(ARRAY(SELECT json_array_elements_text(?::json)::{kind}))"

    numbers = count(1)
    return re.sub(r"\?", lambda _: f"${next(numbers)}", _LIST.sub(as_array, _HINT.sub("", statement))).encode()


@lru_cache(maxsize=32)
def _for_each(query: str) -> str:
    names = [f"given_{number}" for number in range(query.count("?"))]
    inner = query.replace("?", "{}").format(*names)
    return (
        f"SELECT given_number, answer.* FROM unnest({', '.join(['?::bigint[]'] * len(names))})"
        f" WITH ORDINALITY AS given({', '.join(names)}, given_number), LATERAL ({inner}) AS answer"
    )


def _storable(values: Values) -> Values:
    return [without_nul(each) if type(each) is str else each for each in values]


def _array_of(integers: Iterable[int]) -> str:
    return f"{{{many(integers)[1:-1]}}}"


def _as_json(rows: Sequence[Values]) -> str:
    text = msgspec.json.encode(rows).decode()
    return msgspec.json.encode(list(map(_storable, rows))).decode() if "\\u0000" in text else text


def _in_any_case(sign: str) -> str:
    cases = {each for each in (sign, sign.lower(), sign.upper(), sign.upper().lower()) if len(each) == 1}
    return f"(?:{'|'.join(map(re.escape, sorted(cases)))})"
