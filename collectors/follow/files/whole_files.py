"""Reads the sources that are no logs: another program's SQLite database, and a document that is rewritten whole."""

import os
import re
import sqlite3
from codecs import BOM_UTF8
from collections.abc import Iterator, Sequence
from contextlib import closing
from fnmatch import fnmatchcase
from pathlib import Path

from msgspec import structs

from cachetop.collectors.follow.files.compression import ZSTD, DamagedData
from cachetop.collectors.follow.framing.brackets import MAX_BYTES
from cachetop.collectors.follow.framing.cursor import Stamp, cursor_of, with_cursor, with_skips
from cachetop.collectors.follow.framing.json_records import TOO_DEEP, TOO_LONG
from cachetop.collectors.follow.framing.reader import context_of, reading_of
from cachetop.collectors.follow.framing.unreadable import HEAD_BYTES, SQLITE
from cachetop.collectors.formats.common.base import FAULTS_OF_READERS, BrokenRecord
from cachetop.collectors.formats.common.whole_files import DatabaseFormat, DocumentFormat
from cachetop.collectors.formats.registry import DATABASES, DOCUMENTS
from cachetop.domain.calls.records import Call
from cachetop.domain.calls.sources import Reading, Skip, Source
from cachetop.errors import internal_error

WAL = "-wal"
HALF_WRITTEN = "the document is half written, or is not valid JSON"

_BUSY_SECONDS = 0.2
_WAL_MODE_AT, _WAL_MODE = 18, b"\x02"
_VERSIONED = re.compile(r"(.+?)s?(?:_?v?(\d{1,3}))?")


def is_named_as_database(name: str) -> bool:
    """Whether a file of this name in a folder may be the database of a program that we read."""
    return any(fnmatchcase(name, each.file_name) for each in DATABASES)


def document_format(path: str, *, is_named: bool) -> DocumentFormat | None:
    """The format of the document at this path, or None for a log. Only a file that the user named is looked into."""
    name = path.rpartition(os.sep)[2]
    found = next((each for each in DOCUMENTS if each.file_name == name), None)
    if found or not is_named:
        return found
    with Path(path).open("rb") as file:
        head = file.read(HEAD_BYTES)
    return next((each for each in DOCUMENTS if each.opening and each.opening.match(head)), None)


def is_known_database(path: str) -> bool:
    """Whether this SQLite file is of a format that we read. One that is busy gets the benefit of the doubt."""
    try:
        with closing(_connect(path, is_idle=_is_idle(path))) as connection:
            return bool(_formats_of(_tables_in(connection)))
    except (sqlite3.Error, OSError):
        return True


def with_wal(path: str, stamp: Stamp) -> Stamp:
    """A database's stamp, made to change with its write-ahead log too."""
    try:
        wal = Stamp.at(os.path.realpath(path) + WAL)
    except OSError:
        return stamp
    return structs.replace(stamp, size=stamp.size + wal.size, modified_ns=max(stamp.modified_ns, wal.modified_ns))


class WholeFile:
    """One look at a database or a document. Its calls have ids, so reading one again does no harm."""

    def __init__(self, source: Source, stamp: Stamp, *, unread: int, keep_text: bool, live: bool) -> None:
        before = cursor_of(source).stamp
        if before and before.identity != stamp.identity:
            source = Source(key=source.key, path=source.path)
        self._source, self._stamp, self._unread, self._live = source, stamp, unread, live
        self._context = context_of(source, keep_text=keep_text)
        self._is_unsettled = stamp.is_recent

    def read_document(self, document: DocumentFormat) -> Iterator[Reading]:
        """One reading, with every call in the document."""
        try:
            if self._stamp.size > MAX_BYTES:
                raise BrokenRecord(TOO_LONG)
            self._context.warnings.clear()  # They were about its last content.
            calls = document.read(Path(self._source.path).read_bytes().removeprefix(BOM_UTF8), self._context)
        except BrokenRecord as error:
            yield self._failure(str(error))
        except RecursionError:
            yield self._failure(TOO_DEEP)
        except ValueError:
            yield self._failure(None if self._live and self._is_unsettled else HALF_WRITTEN)
        except FAULTS_OF_READERS as error:
            yield self._failure(internal_error(error))
        else:
            self._context.met(document.name)
            self._context.note_revision()
            self._source = structs.replace(self._source, records=0, with_bodies=0, skipped=0, skips=())
            self._source = with_cursor(self._source, provisional_skips=0)
            yield self._reading(calls, is_last=True)

    def read_database(self) -> Iterator[Reading]:
        """A reading for each page of new calls. No lock is held between queries, so its program never waits."""
        path = self._source.path
        self._source, is_idle = with_cursor(self._source, is_database=True), _is_idle(path)
        try:
            with closing(_connect(path, is_idle=is_idle)) as connection:
                if not _formats_of(tables := _tables_in(connection)):
                    yield self._failure(SQLITE)
                    return
                for calls in self._pages(connection, tables):
                    if is_idle and Stamp.at(path) != self._stamp:
                        raise sqlite3.OperationalError("it changed while it was read")
                    yield self._reading(calls, is_last=False)
        except (sqlite3.Error, ValueError) as error:
            self._is_unsettled |= getattr(error, "sqlite_errorname", "").startswith("SQLITE_BUSY")
            yield self._failure(f"the database cannot be read: {error}")
        except FAULTS_OF_READERS as error:
            yield self._failure(internal_error(error))
        else:
            self._context.note_revision()
            yield self._reading([], is_last=True)

    def _pages(self, connection: sqlite3.Connection, tables: set[str]) -> Iterator[list[Call]]:
        formats = _formats_of(tables)
        for table in _newer_tables(tables, formats):
            self._context.warn(
                f"the table `{table}` is newer than those of {formats[0].name} that cachetop reads, "
                "so later calls may be missing"
            )
        for database in formats:
            self._context.met(database.name)
            yield from database.read(lambda sql, values: connection.execute(sql, values).fetchall(), self._context)

    def _reading(self, calls: list[Call], *, is_last: bool) -> Reading:
        context = self._context
        skips, context.faults = [Skip(1, fault) for fault in context.faults], []
        source = with_cursor(with_skips(self._source, skips, provisional=[]), memory=context.memory)
        return self._with_position(reading_of(source, context, calls, skips), is_last=is_last)

    def _failure(self, reason: str | None) -> Reading:
        """Leaves the formats' memory as it was, and counts as a skip only until a later look succeeds."""
        skips = [Skip(1, reason)] if reason else []
        source = with_skips(self._source, [], provisional=skips)
        return self._with_position(Reading(source=source, calls=[], skips=skips), is_last=True)

    def _with_position(self, reading: Reading, *, is_last: bool) -> Reading:
        """Rows do not say how far through the file they are, so all its bytes count with the last reading."""
        source = structs.replace(reading.source, offset=self._stamp.size)
        unread = 0 if is_last else self._unread or 1
        self._source = with_cursor(source, stamp=self._stamp, unread=unread, is_unsettled=self._is_unsettled)
        return structs.replace(reading, source=self._source, size=self._unread if is_last else 0)


def _is_idle(path: str) -> bool:
    """Whether it is in WAL mode and no program has it open. Opening it as usual would leave files beside it."""
    if Path(os.path.realpath(path) + WAL).exists():
        return False
    with Path(path).open("rb") as file:
        return os.pread(file.fileno(), 1, _WAL_MODE_AT) == _WAL_MODE


def _connect(path: str, *, is_idle: bool) -> sqlite3.Connection:
    address = f"{Path(path).as_uri()}?mode=ro&immutable={int(is_idle)}"
    # A reading that is under way may be dropped from another thread, as the program ends.
    connection = sqlite3.connect(address, uri=True, timeout=_BUSY_SECONDS, check_same_thread=False)
    connection.text_factory = lambda text: text.decode(errors="replace")
    connection.create_function("unzstd", 1, _unzstd)
    return connection


def _unzstd(packed: object) -> bytes | None:
    try:
        return ZSTD.unpacked_within(packed, MAX_BYTES) if isinstance(packed, bytes) else None
    except DamagedData:
        return None


def _tables_in(connection: sqlite3.Connection) -> set[str]:
    return {name for (name,) in connection.execute("SELECT name FROM sqlite_master WHERE type = 'table'")}


def _formats_of(tables: set[str]) -> list[DatabaseFormat]:
    return [each for each in DATABASES if each.tables <= tables]


def _newer_tables(tables: set[str], formats: Sequence[DatabaseFormat]) -> list[str]:
    """Those named as one that we read, with a higher number. A program that moves on leaves the old table behind."""
    newest = dict(sorted(_version_of(table) for each in formats for table in each.tables))
    versions = ((table, *_version_of(table)) for table in sorted(tables))
    return [table for table, stem, version in versions if version > newest.get(stem, version)]


def _version_of(table: str) -> tuple[str, int]:
    parts = _VERSIONED.fullmatch(table)
    return (parts[1], int(parts[2] or 1)) if parts else (table, 1)
