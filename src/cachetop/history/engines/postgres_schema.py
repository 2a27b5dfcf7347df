"""The tables in PostgreSQL, as migrations. A released migration is never edited: a change is a new one."""

from collections.abc import Callable

from cachetop.history.engine import Engine
from cachetop.history.engines.scattered_text import gather_text

# Text sorts by its bytes, as in SQLite. There was no format 1 in PostgreSQL.
_FIRST_TABLES = """
DO $$ BEGIN IF to_regnamespace('cachetop') IS NULL THEN CREATE SCHEMA cachetop; END IF; END $$;
CREATE TABLE calls (
    seq bigint PRIMARY KEY, collector bigint, position bigint, tie bigint, ts float8, ttft_ms float8,
    uncached bigint, read bigint, write bigint, output bigint, summed_calls bigint,
    text_since bigint, text_until bigint, "offset" bigint, idle float8, lost bigint,
    entry bigint, replaces bigint, ttl bigint, warm_until float8,
    usd_uncached float8, usd_read float8, usd_write float8, usd_output float8,
    saved float8, wasted float8, at_risk float8, long_ttl_gain float8,
    estimated smallint, inferred smallint, unjudged smallint,
    id TEXT UNIQUE, provider TEXT, model TEXT, service TEXT, session TEXT, agent TEXT, subagent TEXT,
    labels TEXT, facts TEXT, awaits TEXT,
    outcome TEXT, cause TEXT, kind TEXT, path TEXT, place TEXT, "trigger" TEXT, against TEXT, bleed_from TEXT
);
CREATE INDEX calls_by_position ON calls (position, tie, seq);
CREATE INDEX calls_by_session ON calls (session, position) WHERE session IS NOT NULL;
CREATE INDEX calls_missed ON calls (position, tie, seq) WHERE outcome = 'miss';
CREATE INDEX calls_warm ON calls (warm_until) WHERE warm_until IS NOT NULL;
CREATE INDEX calls_awaiting ON calls (awaits) WHERE awaits IS NOT NULL;
CREATE INDEX calls_with_text ON calls (text_until) WHERE text_until IS NOT NULL;
CREATE INDEX calls_bled ON calls (position) WHERE bleed_from IS NOT NULL;
CREATE INDEX calls_by_time ON calls (to_timestamp(ts));
CREATE TABLE call_keys (key bigint, position bigint, tie bigint, seq bigint, PRIMARY KEY (key, position, tie, seq));
CREATE TABLE links (
    key bigint PRIMARY KEY, parent bigint NOT NULL, digest bigint NOT NULL, weight bigint NOT NULL,
    section smallint NOT NULL, path TEXT NOT NULL, role TEXT NOT NULL, kind TEXT NOT NULL
);
CREATE TABLE blocks (digest bigint PRIMARY KEY, kept_until bigint, data bytea, pieces TEXT);
ALTER TABLE blocks ALTER data SET STORAGE external;
CREATE INDEX blocks_by_end ON blocks (kept_until);
CREATE TABLE rollups (
    span bigint, bucket bigint, requests bigint, uncached bigint, read bigint, write bigint, output bigint,
    reported_prompt bigint, misses bigint, lost bigint, estimated bigint, inferred bigint, unpriced bigint,
    usd_uncached float8, usd_read float8, usd_write float8, usd_output float8,
    saved float8, wasted float8, long_ttl_gain float8,
    hit_ttft float8, timed_hits bigint, miss_ttft float8, timed_misses bigint, unjudged bigint,
    first_seen bigint, last_seen bigint, is_inferred smallint, label TEXT, label_value TEXT,
    service TEXT, model TEXT, outcome TEXT, cause TEXT, kind TEXT, place TEXT, "trigger" TEXT,
    first_path TEXT, last_path TEXT,
    PRIMARY KEY (label, span, bucket, label_value, service, model, outcome, cause, kind, place, "trigger", is_inferred)
) WITH (fillfactor = 70);
CREATE TABLE label_values (label TEXT, label_value TEXT, PRIMARY KEY (label, label_value));
CREATE TABLE session_names (
    session TEXT PRIMARY KEY, title TEXT, agent TEXT, branch TEXT, parent TEXT, text_since bigint, text_until bigint
);
CREATE INDEX titles_by_end ON session_names (text_until) WHERE text_until IS NOT NULL;
CREATE TABLE sources (key TEXT PRIMARY KEY, state bytea NOT NULL, position bigint, machine TEXT);
CREATE TABLE occurrences (source TEXT, content TEXT, count bigint, PRIMARY KEY (source, content));
CREATE TABLE collectors (collector bigint PRIMARY KEY, prices TEXT, fingerprint TEXT);
CREATE TABLE notes (name TEXT PRIMARY KEY, value bigint);
CREATE UNLOGGED TABLE claims (key bigint PRIMARY KEY);
-- A row in a unique index is a lock until its transaction ends, even once deleted, and any number may be held.
CREATE FUNCTION claim(keys bigint[]) RETURNS void LANGUAGE sql AS $$
    INSERT INTO claims SELECT unnest(keys);
    DELETE FROM claims WHERE key = ANY(keys);
$$;
CREATE VIEW requests AS SELECT
    id, to_timestamp(ts) AS ts, ttft_ms, provider, model, service, session,
    uncached AS uncached_tokens,
    CASE WHEN is_reported THEN read END AS read_tokens,
    CASE WHEN is_reported THEN write END AS write_tokens,
    output AS output_tokens,
    usd_uncached + usd_read + usd_write + usd_output AS spend_usd,
    saved AS saved_usd,
    to_timestamp(ts + ttl) AS expires_at,
    outcome, cause, kind,
    CASE WHEN is_reported THEN lost END AS lost_tokens,
    CASE WHEN is_reported THEN wasted END AS wasted_usd,
    against, path, "offset", estimated = 1 AS estimated, inferred = 1 AS inferred,
    coalesce(replace(replace(labels, '\\\\', '\\u005c'), '\\u0000', '\\ufffd'), '{}')::jsonb AS labels,
    CASE WHEN outcome = 'miss' THEN "trigger" END AS "trigger"
FROM calls, LATERAL (SELECT outcome NOT IN ('unreported', 'failed') AS is_reported) AS report;
INSERT INTO notes VALUES ('format', 2)
""".replace("TEXT", 'text COLLATE "C"')

_WITNESSES_AND_UNCOUNTED_TOKENS = """
ALTER TABLE calls
    ADD places bigint, ADD ends bigint, ADD sums TEXT, ADD trace TEXT, ADD uncounted TEXT, ADD usd_uncounted float8;
ALTER TABLE rollups ADD unknown_waste bigint DEFAULT 0;
CREATE INDEX calls_by_size ON calls (
    (coalesce(ends, position + 300000000) / 3600000000 * 17179869184 + uncached + read + write),
    (coalesce(ends, position + 300000000))
);
CREATE INDEX calls_by_uncached ON calls (
    (coalesce(ends, position + 300000000) / 3600000000 * 17179869184 + uncached), (coalesce(ends, position + 300000000))
) WHERE read + write > 0 AND agent IS NULL;
CREATE INDEX calls_summing ON calls (sums) WHERE sums IS NOT NULL;
CREATE INDEX calls_by_trace ON calls (trace, position) WHERE trace IS NOT NULL;
CREATE INDEX calls_uncounted ON calls (position) WHERE uncounted IS NOT NULL;
UPDATE notes SET value = 3 WHERE name = 'format'
""".replace("TEXT", 'text COLLATE "C"')

_TEXT_IN_ONE_PLACE = """
ALTER TABLE session_names ADD title_key bigint, ADD title_since bigint, ADD branch_key bigint, ADD branch_since bigint;
ALTER TABLE sources ADD saved bigint;
INSERT INTO notes VALUES ('commits', 0);
UPDATE notes SET value = 4 WHERE name = 'format'
"""

_PAUSES_BY_MODEL = """
CREATE INDEX calls_paused ON calls (model, position) WHERE idle >= 60 AND ttl IS NULL;
UPDATE notes SET value = 5 WHERE name = 'format'
"""

# A subscription's limits are one person's, so a shared history has no table for them.
_AGENTS_TURNS = """
ALTER TABLE calls ADD turn_kind TEXT;
UPDATE calls SET turn_kind = 'after_compaction' WHERE strpos(facts, '"compacted":true') > 0;
UPDATE calls SET turn_kind = 'side_call' WHERE strpos(facts, '"side_call":true') > 0;
CREATE INDEX calls_of_agents ON calls (position) WHERE agent IS NOT NULL;
CREATE INDEX calls_compacted ON calls (position) WHERE turn_kind = 'after_compaction';
ALTER TABLE session_names ADD ending TEXT, ADD ended_after TEXT, ADD reread_at float8;
UPDATE notes SET value = 6 WHERE name = 'format'
""".replace("TEXT", 'text COLLATE "C"')

# Replacing the view, with the new column last, keeps its grants and whatever users have built on it.
_SECONDS_OF_MISSES = """
ALTER TABLE calls ADD wasted_seconds float8;
ALTER TABLE rollups ADD seconds_wasted float8 DEFAULT 0, ADD misses_with_seconds bigint DEFAULT 0;
CREATE OR REPLACE VIEW requests AS SELECT
    id, to_timestamp(ts) AS ts, ttft_ms, provider, model, service, session,
    uncached AS uncached_tokens,
    CASE WHEN is_reported THEN read END AS read_tokens,
    CASE WHEN is_reported THEN write END AS write_tokens,
    output AS output_tokens,
    usd_uncached + usd_read + usd_write + usd_output AS spend_usd,
    saved AS saved_usd,
    to_timestamp(ts + ttl) AS expires_at,
    outcome, cause, kind,
    CASE WHEN is_reported THEN lost END AS lost_tokens,
    CASE WHEN is_reported THEN wasted END AS wasted_usd,
    against, path, "offset", estimated = 1 AS estimated, inferred = 1 AS inferred,
    coalesce(replace(replace(labels, '\\\\', '\\u005c'), '\\u0000', '\\ufffd'), '{}')::jsonb AS labels,
    CASE WHEN outcome = 'miss' THEN "trigger" END AS "trigger",
    CASE WHEN outcome = 'miss' THEN wasted_seconds WHEN is_reported THEN 0 END AS wasted_seconds
FROM calls, LATERAL (SELECT outcome NOT IN ('unreported', 'failed') AS is_reported) AS report;
UPDATE notes SET value = 7 WHERE name = 'format'
"""

MIGRATIONS = {
    2: _FIRST_TABLES, 3: _WITNESSES_AND_UNCOUNTED_TOKENS, 4: _TEXT_IN_ONE_PLACE, 5: _PAUSES_BY_MODEL, 6: _AGENTS_TURNS,
    7: _SECONDS_OF_MISSES,
}  # fmt: skip
"""Each script, by the format that it leads to."""


def migrate(run: Callable[[str], object], engine: Engine, version: int) -> None:
    """Brings the tables from a format to today's, inside the caller's transaction."""
    for script in (script for to, script in MIGRATIONS.items() if to > version):
        run(script)
    if version < 4:
        gather_text(engine)
