"""Text that has expired or been pruned is in none of SQLite's files."""

import random
import sqlite3
import time
from contextlib import closing
from pathlib import Path
from unittest.mock import patch

import pytest

from cachetop.history.opening import History
from cachetop.history.tables import erasing
from cachetop.settings import database_path
from tests.core.traffic import START, cachetop
from tests.history.servers import until
from tests.history.traffic import collect
from tests.server.support import append, usage_line

pytestmark = pytest.mark.slow


def asked(count):
    """Texts of many sizes, so that pages are split and leave stale copies."""
    chooser = random.Random(count)
    texts = (chooser.randbytes(chooser.choice((20, 100, 700))).hex(" ") for _ in range(count))
    bodies = ({"model": "m", "messages": [{"role": "user", "content": text}]} for text in texts)
    return "".join(usage_line(f"a{at}", request=body, ts=START + at) for at, body in enumerate(bodies))


def expire_half(db):
    """Returns a sample of each expired text, as it is stored."""
    with closing(sqlite3.connect(db, timeout=60)) as connection, connection:
        expiring = "UPDATE blocks SET kept_until = 1 WHERE digest % 2 = 0 RETURNING substr(data, -24)"
        return [sample for (sample,) in connection.execute(expiring).fetchall()]


def copies(db, samples):
    stored = b"".join(path.read_bytes() for path in (Path(db), Path(f"{db}-wal")) if path.exists())
    return sum(sample in stored for sample in samples)


def test_expired_text_leaves_the_file_and_its_log_under_a_running_tail(tail, log, tmp_path):
    running = tail(log, "--db", db := tmp_path / "live.db")
    append(log, asked(1500))
    running.printed(1500)
    samples = expire_half(db)
    until(lambda: copies(db, samples) == 0)
    assert (len(samples) > 500, running.process.poll()) == (True, None)


def test_status_alone_lets_text_expire(log):
    append(log, asked(50))
    cachetop("ingest", log)
    samples = expire_half(database_path())
    assert copies(database_path(), samples) == len(samples) > 0
    cachetop("status")
    assert copies(database_path(), samples) == 0


def test_a_reader_puts_the_erasing_off_and_does_not_cancel_it(log, tmp_path):
    append(log, asked(50))
    collect(db := tmp_path / "read.db", log)
    samples = expire_half(db)
    with closing(sqlite3.connect(db)) as reader:
        reader.executescript("BEGIN; SELECT count(*) FROM calls")
        cachetop("ingest", "--db", db)
        assert copies(db, samples)
        reader.rollback()
        cachetop("ingest", "--db", db)
        assert copies(db, samples) == 0


@pytest.mark.parametrize(
    ("is_small", "waited", "may_take_long", "rewrites"),
    [(True, 0, False, 1), (False, -1, True, 0), (False, 1, True, 1), (False, 1, False, 0)],
)
def test_a_large_file_is_written_again_once_a_day_and_never_by_status(log, is_small, waited, may_take_long, rewrites):
    append(log, asked(50))
    collect(database_path(), log)
    expire_half(database_path())
    now = int(time.time())
    with closing(History(str(database_path()), writable=True)) as history:
        engine, retention = history.queries._engine, history.store.retention
        with (
            patch.object(erasing, "QUICK_BYTES", history.size() - (not is_small)),
            patch.object(engine, "rewrite", wraps=engine.rewrite) as rewrite,
        ):
            retention.expire_text(now, may_take_long=may_take_long)
            retention.expire_text(now + erasing.PATIENCE_SECONDS + waited, may_take_long=may_take_long)
    assert rewrite.call_count == rewrites
