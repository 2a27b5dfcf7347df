"""Deleting old data: prompt text as a matter of course, usage only when asked."""

from cachetop.domain.index import position_of
from cachetop.store import rollups
from cachetop.store.calls import FACTS
from cachetop.store.database import Database, as_json

DAY = 86_400
_REACHED = """
WITH RECURSIVE reached(key) AS (
    SELECT value FROM json_each(?) UNION SELECT parent FROM links JOIN reached USING (key)
)
"""


def has_expired_text(db: Database, before: float) -> bool:
    return db.execute("SELECT 1 FROM calls WHERE text_since <= ? LIMIT 1", (before,)).fetchone() is not None


def prune_text(db: Database, before: float) -> int:
    """Drops the text that only calls ingested up to `before` use, and counts those calls. Hashes and verdicts stay."""
    db.execute("PRAGMA secure_delete = ON")
    with db.writing():
        requests = db.execute("UPDATE calls SET text_since = NULL WHERE text_since <= ?", (before,)).rowcount
        _drop_unused_blocks(db)
    return requests


def prune_history(db: Database, before: float) -> int:
    """Drops and counts the requests that started before `before`. Their sources stay read, so they stay gone."""
    db.execute("PRAGMA secure_delete = ON")
    with db.writing():
        old = "position < ? AND ts NOT NULL", (position_of(before),)
        db.execute(f"DELETE FROM filings WHERE seq IN (SELECT seq FROM calls WHERE {old[0]})", old[1])
        requests = db.execute(f"DELETE FROM calls WHERE {old[0]}", old[1]).rowcount
        db.execute(f"DELETE FROM links WHERE key NOT IN ({_REACHED} SELECT key FROM reached)", (_tails(db, "1"),))
        rollups.rebuild(db)
        _drop_unused_blocks(db)
    return requests


def shrink(db: Database) -> None:
    """Gives the freed space back, and leaves no copy of it in the write-ahead log."""
    with db.explained():
        db.execute("VACUUM")
        db.execute("PRAGMA wal_checkpoint(TRUNCATE)")


def _drop_unused_blocks(db: Database) -> None:
    used = (
        f"{_REACHED}, whole AS (SELECT digest FROM reached JOIN links USING (key)) SELECT digest FROM whole"
        " UNION SELECT value FROM whole JOIN blocks USING (digest), json_each(pieces)"
    )
    db.execute(f"DELETE FROM blocks WHERE digest NOT IN ({used})", (_tails(db, "text_since NOT NULL"),))


def _tails(db: Database, condition: str) -> str:
    heads = (FACTS.decode(facts).prompt for (facts,) in db.execute(f"SELECT facts FROM calls WHERE {condition}"))
    return as_json({tail for head in heads if head for tail in head.tails})
