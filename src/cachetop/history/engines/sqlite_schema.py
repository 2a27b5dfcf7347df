"""The tables in SQLite, as migrations. A released migration is never edited: a change is a new one."""

import sqlite3

from sqlite_utils import Database, Migrations

from cachetop.history.engine import Engine
from cachetop.history.engines.scattered_text import gather_text
from cachetop.history.engines.stored_credentials import clear_stored_credentials
from cachetop.history.tables import rollups

migrations = Migrations("cachetop")

# `calls` has no NOT NULL: with one, SQLite keeps an undo journal for each row, a third of the cost of an insert.
_FIRST_TABLES = """
CREATE TABLE calls (
    seq INTEGER PRIMARY KEY, id TEXT UNIQUE, position INTEGER, tie INTEGER,
    ts REAL, ttft_ms REAL, provider TEXT, model TEXT, service TEXT, session TEXT,
    uncached INTEGER, read INTEGER, write INTEGER, output INTEGER,
    facts TEXT, awaits TEXT, text_since INTEGER,
    outcome TEXT, cause TEXT, kind TEXT, path TEXT, place TEXT, offset INTEGER, against TEXT, idle REAL,
    lost INTEGER, estimated INTEGER, inferred INTEGER,
    entry INTEGER, replaces INTEGER, ttl INTEGER, warm_until REAL, bleed_from TEXT,
    usd_uncached REAL, usd_read REAL, usd_write REAL, usd_output REAL,
    saved REAL, wasted REAL, at_risk REAL, long_ttl_gain REAL
);
CREATE INDEX calls_by_position ON calls (position, tie);
CREATE INDEX calls_by_session ON calls (session, position) WHERE session IS NOT NULL;
CREATE INDEX calls_missed ON calls (position, tie) WHERE outcome = 'miss';
CREATE INDEX calls_warm ON calls (warm_until) WHERE warm_until IS NOT NULL;
CREATE INDEX calls_awaiting ON calls (awaits) WHERE awaits IS NOT NULL;
CREATE INDEX calls_with_text ON calls (text_since) WHERE text_since IS NOT NULL;
CREATE INDEX calls_bled ON calls (position) WHERE bleed_from IS NOT NULL;
CREATE TABLE filings (
    key INTEGER, position INTEGER, tie INTEGER, seq INTEGER, PRIMARY KEY (key, position, tie, seq)
) WITHOUT ROWID;
CREATE TABLE links (
    key INTEGER PRIMARY KEY, parent INTEGER NOT NULL, digest INTEGER NOT NULL,
    section INTEGER NOT NULL, path TEXT NOT NULL, role TEXT NOT NULL, kind TEXT NOT NULL, weight INTEGER NOT NULL
);
CREATE TABLE blocks (digest INTEGER PRIMARY KEY, data BLOB, pieces TEXT);
CREATE TABLE rollups (
    span INTEGER, bucket INTEGER, service TEXT, model TEXT, cause TEXT, kind TEXT, place TEXT,
    requests, uncached, read, write, output, reported_prompt, misses, lost, estimated, inferred, unpriced,
    usd_uncached, usd_read, usd_write, usd_output, saved, wasted, long_ttl_gain,
    hit_ttft, timed_hits, miss_ttft, timed_misses, first_seen, last_seen, first_path, last_path,
    PRIMARY KEY (span, bucket, service, model, cause, kind, place)
) WITHOUT ROWID;
CREATE TABLE sources (key TEXT PRIMARY KEY, state BLOB NOT NULL, position INTEGER);
CREATE TABLE occurrences (source TEXT, content TEXT, count INTEGER, PRIMARY KEY (source, content)) WITHOUT ROWID;
CREATE TABLE notes (name TEXT PRIMARY KEY, value)
"""

_SECOND_TABLES = """
ALTER TABLE calls ADD labels TEXT;
ALTER TABLE calls ADD agent TEXT;
ALTER TABLE calls ADD subagent TEXT;
ALTER TABLE calls ADD summed_calls INTEGER;
ALTER TABLE calls ADD collector INTEGER DEFAULT 0;
ALTER TABLE calls ADD text_until INTEGER;
ALTER TABLE calls ADD "trigger" TEXT;
ALTER TABLE calls ADD unjudged INTEGER DEFAULT 0;
UPDATE calls SET labels = json_object('tenant', json_extract(facts, '$.tenant'))
    WHERE json_extract(facts, '$.tenant') IS NOT NULL;
DROP INDEX calls_with_text;
CREATE INDEX calls_with_text ON calls (text_until) WHERE text_until IS NOT NULL;
ALTER TABLE filings RENAME TO call_keys;
ALTER TABLE blocks ADD kept_until INTEGER;
CREATE INDEX blocks_by_end ON blocks (kept_until);
ALTER TABLE sources ADD machine TEXT DEFAULT '';
DROP TABLE rollups;
CREATE TABLE rollups (
    label TEXT, span INTEGER, bucket INTEGER, label_value TEXT,
    service TEXT, model TEXT, outcome TEXT, cause TEXT, kind TEXT, place TEXT, "trigger" TEXT, is_inferred INTEGER,
    requests, uncached, read, write, output, reported_prompt, misses, lost, estimated, inferred, unpriced,
    usd_uncached, usd_read, usd_write, usd_output, saved, wasted, long_ttl_gain,
    hit_ttft, timed_hits, miss_ttft, timed_misses, unjudged, first_seen, last_seen, first_path, last_path,
    PRIMARY KEY (label, span, bucket, label_value, service, model, outcome, cause, kind, place, "trigger", is_inferred)
) WITHOUT ROWID;
CREATE TABLE label_values (label TEXT, label_value TEXT, PRIMARY KEY (label, label_value)) WITHOUT ROWID;
CREATE TABLE session_names (
    session TEXT PRIMARY KEY, title TEXT, agent TEXT, branch TEXT, parent TEXT, text_since INTEGER, text_until INTEGER
) WITHOUT ROWID;
CREATE INDEX titles_by_end ON session_names (text_until) WHERE text_until IS NOT NULL;
CREATE TABLE collectors (collector INTEGER PRIMARY KEY, prices TEXT, fingerprint TEXT)
"""

_THIRD_TABLES = """
ALTER TABLE calls ADD places INTEGER;
ALTER TABLE calls ADD ends INTEGER;
ALTER TABLE calls ADD sums TEXT;
ALTER TABLE calls ADD trace TEXT;
ALTER TABLE calls ADD uncounted TEXT;
ALTER TABLE calls ADD usd_uncounted REAL;
ALTER TABLE rollups ADD unknown_waste DEFAULT 0;
CREATE INDEX calls_by_size ON calls (
    (coalesce(ends, position + 300000000) / 3600000000 * 17179869184 + uncached + read + write),
    (coalesce(ends, position + 300000000))
);
CREATE INDEX calls_by_uncached ON calls (
    (coalesce(ends, position + 300000000) / 3600000000 * 17179869184 + uncached), (coalesce(ends, position + 300000000))
) WHERE read + write > 0 AND agent IS NULL;
CREATE INDEX calls_summing ON calls (sums) WHERE sums IS NOT NULL;
CREATE INDEX calls_by_trace ON calls (trace, position) WHERE trace IS NOT NULL;
CREATE INDEX calls_uncounted ON calls (position) WHERE uncounted IS NOT NULL
"""

_FOURTH_TABLES = """
DROP INDEX titles_by_end;
ALTER TABLE session_names ADD title_key INTEGER;
ALTER TABLE session_names ADD title_since INTEGER;
ALTER TABLE session_names ADD branch_key INTEGER;
ALTER TABLE session_names ADD branch_since INTEGER;
ALTER TABLE sources ADD saved INTEGER
"""

_FIFTH_TABLES = "CREATE INDEX calls_paused ON calls (model, position) WHERE idle >= 60 AND ttl IS NULL"

_SIXTH_TABLES = """
ALTER TABLE calls ADD turn_kind TEXT;
UPDATE calls SET turn_kind = 'after_compaction' WHERE instr(facts, '"compacted":true');
UPDATE calls SET turn_kind = 'side_call' WHERE instr(facts, '"side_call":true');
CREATE INDEX calls_of_agents ON calls (position) WHERE agent IS NOT NULL;
CREATE INDEX calls_compacted ON calls (position) WHERE turn_kind = 'after_compaction';
ALTER TABLE session_names ADD ending TEXT;
ALTER TABLE session_names ADD ended_after TEXT;
ALTER TABLE session_names ADD reread_at REAL;
CREATE TABLE limits (
    resets_at INTEGER, agent TEXT, pool TEXT, seconds INTEGER, used_percent REAL, ts REAL,
    PRIMARY KEY (resets_at, agent, pool, seconds, used_percent)
) WITHOUT ROWID
"""

_SEVENTH_TABLES = """
ALTER TABLE calls ADD wasted_seconds REAL;
ALTER TABLE rollups ADD seconds_wasted DEFAULT 0.0;
ALTER TABLE rollups ADD misses_with_seconds DEFAULT 0
"""


def _run(db: Database, script: str) -> None:
    for statement in script.split(";"):
        db.execute(statement)


@migrations()
def first_tables(db: Database) -> None:
    _run(db, _FIRST_TABLES)


@migrations()
def labels_triggers_and_retention(db: Database) -> None:
    _run(db, _SECOND_TABLES)


@migrations()
def witnesses_and_uncounted_tokens(db: Database) -> None:
    _run(db, _THIRD_TABLES)


@migrations()
def text_in_one_place(db: Database) -> None:
    _run(db, _FOURTH_TABLES)


@migrations()
def pauses_by_model(db: Database) -> None:
    _run(db, _FIFTH_TABLES)


@migrations()
def agents_turns_and_limits(db: Database) -> None:
    _run(db, _SIXTH_TABLES)


@migrations()
def seconds_of_misses(db: Database) -> None:
    _run(db, _SEVENTH_TABLES)


def migrate(connection: sqlite3.Connection, engine: Engine) -> None:
    """Brings the tables to today's format, inside the caller's transaction."""
    tables = Database(connection, execute_plugins=False, recursive_triggers=False)
    pending = [each.name for each in migrations.pending(tables)]
    if not pending:
        return  # Another process was first.
    migrations.apply(tables)
    # These use today's code, so they come after the last migration.
    if labels_triggers_and_retention.__name__ in pending and engine.value("SELECT 1 FROM calls LIMIT 1"):
        clear_stored_credentials(engine)
        rollups.rebuild(engine)
    if text_in_one_place.__name__ in pending:
        gather_text(engine)
