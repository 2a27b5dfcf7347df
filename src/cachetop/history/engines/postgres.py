"""The PostgreSQL engine, for a history that many machines share.

Nothing outlasts a transaction, such as a setting or a prepared statement: a pooler may then give the connection away.
"""

import logging
import re
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from functools import lru_cache
from itertools import count
from typing import Any

import msgspec
import psycopg
from psycopg.conninfo import conninfo_to_dict
from psycopg.types.numeric import IntLoader

from cachetop.errors import CachetopError, HistoryBusy, HistoryUnreachable, QueryInterrupted, ValueRefused
from cachetop.history.engine import (
    FORMAT_VERSION,
    Engine,
    Row,
    Values,
    WritersCollided,
    cases_of,
    known_format,
    like_pattern,
    many,
    without_nul,
)

# Advisory locks, in a range of our own.
_LOCKS, _WRITERS, _LAST_TURN = int.from_bytes(b"ctop"), 1, 2
_ROWS_WORTH_JSON = 16
_NOTE = "SELECT value, pg_postmaster_start_time()::text FROM notes WHERE name = ?"
_COMMIT = b"UPDATE notes SET value = value + 1 WHERE name = 'commits'; COMMIT"
STEP_PATIENCE_SECONDS = 0.5
"""Longer than most transactions of a collector that keeps up with its logs."""
_CANCEL_SECONDS = 5
"""A statement that is cancelled later than this after `interrupt` was cancelled by the server."""
_DEFAULTS = {
    "connect_timeout": "10", "fallback_application_name": "cachetop",
    "keepalives_idle": "20", "keepalives_interval": "5", "keepalives_count": "3", "tcp_user_timeout": "40000",
}  # fmt: skip
_SETTINGS = {"search_path": "cachetop", "jit": "off", "extra_float_digits": "3"}
# A collector only looks rows up, and statistics lag far behind a table that it fills. If it hangs, its locks end.
_COLLECTING = {"enable_seqscan": "off", "enable_bitmapscan": "off", "idle_in_transaction_session_timeout": "2min"}
_UNHURRIED = {"statement_timeout": "0"}
_LIST = re.compile(r"IN (INTEGERS|TEXTS)\(\?\)")
_HINT = re.compile(r"INDEXED BY \w+|NOT INDEXED")
_REFUSED = re.compile(
    r"authentication failed|no password supplied|no pg_hba|does not exist|permission denied|certificate"
)
# psycopg would add lines of its own to our one line about a failure.
logging.getLogger("psycopg").addHandler(logging.NullHandler())


class Postgres(Engine):
    """A connection that is made at its first use, and again whenever it has been lost."""

    is_shared = True

    def __init__(self, url: str, *, writable: bool = True, waits: bool = True) -> None:
        self._writable, self._waits = writable, waits
        self._settings = _settings_in(url)
        self.name = _name_of(self._settings)
        self._connection: psycopg.Connection[Row] | None = None
        self._is_in_transaction = self._can_read_text = self._has_timed_out = False
        self._types: dict[str, dict[str, str]] = {}
        self._interrupted_at = float("-inf")
        self._local = _SETTINGS | ({} if waits else {"lock_timeout": "50"})
        self._access = {} if writable else {"transaction_read_only": "on"}

    @property
    def can_read_text(self) -> bool:
        with self._connected():
            return self._can_read_text

    def rows(self, query: str, values: Values = ()) -> list[Row]:
        with self._connected() as connection:
            return self._execute(connection, query, values).fetchall()

    def rows_for_each(self, query: str, integers: Sequence[Sequence[int]]) -> list[list[Row]]:
        answers: list[list[Row]] = [[] for _ in integers]
        if integers:
            arrays = list(map(_array_of, zip(*integers, strict=True)))
            for row in self.rows(_for_each(query), arrays):
                answers[row[0] - 1].append(row[1:])
        return answers

    def change(self, statement: str, values: Values = ()) -> int:
        with self._connected() as connection:
            return self._execute(connection, statement, values).rowcount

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

    def matching(self, word: str) -> tuple[str, str]:
        """The columns sort by their bytes, and so know no letter case. A pattern gives each letter in every case."""
        if word.isascii():
            return "ILIKE ? ESCAPE '!'", like_pattern(word)
        return "~ ?", "".join(map(_in_any_case, word))

    def writing(self, *, alone: bool = False) -> AbstractContextManager[None]:
        return self._writing({} if alone else _COLLECTING, alone=alone)

    @contextmanager
    def step(self) -> Iterator[None]:
        """New writers queue behind one that waits to be alone, so it gives up after a while, and asks again later."""
        patience = STEP_PATIENCE_SECONDS
        with ExitStack() as stack:
            while True:
                try:
                    stack.enter_context(self._writing(_COLLECTING | {"lock_timeout": f"{patience}s"}, alone=True))
                    break
                except HistoryBusy:
                    time.sleep(patience)
                    patience *= 1.5  # Or collectors whose transactions are all slow would keep it out for ever.
            yield

    def claim(self, keys: Iterable[int]) -> None:
        if ordered := sorted(set(keys)):
            self.rows("SELECT claim(?::bigint[])", (_array_of(ordered),))

    def take_last_turn(self) -> None:
        self.rows(f"SELECT pg_advisory_xact_lock({_LOCKS}, {_LAST_TURN})")

    def version(self) -> int:
        commits, self.server = self.rows(_NOTE, ("commits",))[0]
        return hash((commits, self.server))

    def size(self) -> int:
        tables = "FROM pg_class WHERE relnamespace = 'cachetop'::regnamespace AND relkind = 'r'"
        return int(self.value(f"SELECT sum(pg_total_relation_size(oid)) {tables}"))

    def interrupt(self) -> None:
        self._interrupted_at = time.monotonic()
        if connection := self._connection:
            with suppress(psycopg.Error):
                connection.cancel_safe(timeout=1)

    def close(self) -> None:
        if self._connection:
            self._connection.close()

    @contextmanager
    def _writing(self, own_settings: dict[str, str], *, alone: bool) -> Iterator[None]:
        """Once the server's `statement_timeout` has ended one, the next has none, or it might never get through."""
        settings = self._local | self._access | own_settings | (_UNHURRIED if self._has_timed_out else {})
        with self._connected() as connection, self._transaction(connection, settings, alone=alone):
            version, self.server = self.rows(_NOTE, ("format",))[0]
            known_format(self.name, version)
            yield
        self._has_timed_out = False

    def _types_of(self, table: str) -> dict[str, str]:
        """Each column's type, by its name, quoted or not."""
        if table not in self._types:
            rows = self.rows(
                "SELECT attname, atttypid::regtype::text FROM pg_attribute WHERE attrelid = ?::regclass", (table,)
            )
            self._types[table] = {spelling: kind for name, kind in rows for spelling in (name, f'"{name}"')}
        return self._types[table]

    def _execute(self, connection: psycopg.Connection[Row], statement: str, values: Values) -> psycopg.Cursor[Row]:
        if self._is_in_transaction:
            return connection.execute(_in_dialect(statement), _storable(values))
        with connection.pipeline():  # One transaction, and one round trip.
            connection.execute(_setting(self._local | self._access).encode())
            return connection.execute(_in_dialect(statement), _storable(values))

    @contextmanager
    def _transaction(
        self, connection: psycopg.Connection[Row], settings: dict[str, str], *, alone: bool
    ) -> Iterator[None]:
        lock = f"pg_advisory_xact_lock{'' if alone else '_shared'}"
        self._is_in_transaction = True
        try:
            begin = f"BEGIN ISOLATION LEVEL READ COMMITTED; {_setting(settings)}; SELECT {lock}({_LOCKS}, {_WRITERS})"
            connection.execute(begin.encode())
            yield
            connection.execute(_COMMIT)
        except Exception:
            with suppress(psycopg.Error):
                connection.rollback()
            raise
        except BaseException:  # A signal may have come in the middle of a statement.
            connection.close()
            raise
        finally:
            self._is_in_transaction = False

    @contextmanager
    def _connected(self) -> Iterator[psycopg.Connection[Row]]:
        """Within a transaction it never connects again, since the first part of the work would be missing."""
        try:
            if self._connection is None or (self._connection.closed and not self._is_in_transaction):
                self._connect()
            assert self._connection is not None
            yield self._connection
        except psycopg.Error as error:
            raise self._in_words(error) from None

    def _connect(self) -> None:
        settings: dict[str, Any] = _DEFAULTS | ({} if self._waits else {"connect_timeout": "2"})
        if self._writable:
            settings["target_session_attrs"] = "read-write"
        settings.update(self._settings, client_encoding="UTF8")
        self._connection = connection = psycopg.connect(
            autocommit=True, cursor_factory=psycopg.RawCursor, prepare_threshold=None, **settings
        )
        try:
            connection.adapters.register_loader("numeric", IntLoader)  # The sum of whole numbers.
            self._migrate(connection)
            self._can_read_text = self.value("SELECT has_table_privilege('cachetop.blocks', 'SELECT')")
        except BaseException:
            connection.close()
            raise

    def _migrate(self, connection: psycopg.Connection[Row]) -> None:
        """Of several first starts at once, one makes the tables and the others wait for it."""
        version = self._format_version(connection)
        if not version and not self._writable:
            raise CachetopError(f"{self.name} holds no history yet: `cachetop tail PATH --db URL` starts one")
        if version == FORMAT_VERSION:
            return
        from cachetop.history.engines.postgres_schema import migrate

        try:
            with self._transaction(connection, self._local | _UNHURRIED, alone=True):
                migrate(lambda script: connection.execute(script.encode()), self, self._format_version(connection))
        except (psycopg.errors.InsufficientPrivilege, psycopg.errors.ReadOnlySqlTransaction):
            if not version:
                raise
            advice = "run `cachetop ingest --db URL` on the primary, as the role that owns its tables"
            raise CachetopError(f"{self.name} has yet to be brought up to date: {advice}") from None

    def _format_version(self, connection: psycopg.Connection[Row]) -> int:
        exists = b"SELECT 1 FROM pg_catalog.pg_tables WHERE schemaname = 'cachetop' AND tablename = 'notes'"
        if not connection.execute(exists).fetchall():
            return 0
        version: int = connection.execute(b"SELECT value FROM cachetop.notes WHERE name = 'format'").fetchall()[0][0]
        return known_format(self.name, version)

    def _in_words(self, error: psycopg.Error) -> CachetopError:
        """Only the first line is given, since the details of an error may quote a row."""
        reason = " ".join(str(error).partition("\n")[0].split())
        if password := self._settings.get("password"):
            reason = reason.replace(password, "…")
        state = error.sqlstate or ""
        if state == "57014" and time.monotonic() - self._interrupted_at > _CANCEL_SECONDS:
            self._has_timed_out = True
            return HistoryUnreachable(f"cannot use {self.name}: {reason}")
        if state.startswith(("22", "23", "54")):  # Bad data, a constraint or a limit. The reason may quote a value.
            return ValueRefused(f"{self.name} refused a value ({type(error).__name__})")
        kinds = {"57014": QueryInterrupted, "40P01": WritersCollided, "55P03": HistoryBusy}
        if state in kinds:
            return kinds[state](f"cannot use {self.name}: {reason}")
        if state == "42501" and self._writable:
            advice = "A role that only reads cannot prune or store logs; to read a log by itself, unset CACHETOP_DB"
            return CachetopError(f"cannot write to {self.name}: {reason}. {advice}")
        # A lost connection, a shutdown, a lack of disk or connections, a primary turned standby, or a replay conflict.
        is_away = state.startswith(("08", "57P", "53", "25P03", "40001")) or (state == "25006" and self._writable)
        if is_away or (not state and isinstance(error, psycopg.OperationalError) and not _REFUSED.search(str(error))):
            self.close()
            return HistoryUnreachable(f"cannot reach {self.name}: {reason}")
        return CachetopError(f"cannot use {self.name}: {reason}")


def _setting(settings: dict[str, str]) -> str:
    """The statement that makes these settings for the rest of its transaction."""
    return "SELECT " + ", ".join(f"set_config('{name}', '{value}', true)" for name, value in settings.items())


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
    return f"(?:{'|'.join(map(re.escape, cases_of(sign)))})"
