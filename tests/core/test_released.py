"""A database of each released format opens whole, and carries on.

`python -m tests.core.test_released` dumps today's format, and with the argument `outbox` today's outbox.
A dump is never changed once it is released.
"""

import json
import os
import shutil
import sqlite3
import subprocess
import sys
import tempfile
from contextlib import closing
from pathlib import Path
from unittest.mock import ANY, patch

import pytest
from msgspec.structs import replace

from cachetop.app.public import RECORD_FIELDS
from cachetop.collectors.follow.framing.reader import Reader
from cachetop.collectors.keeping.outbox import OUTBOX_VERSION, Outbox
from cachetop.domain.calls.sources import Source
from cachetop.history.engine import FORMAT_VERSION
from tests.core.traffic import BOUND_BY_MODES, Log, cachetop, command, export, prose, request, turns, write_lines

pytestmark = pytest.mark.slow

RELEASED = Path(__file__).with_name("released")


def exported_then(name):
    """The records that a release printed, with any value in the fields that have been added since."""
    return [dict.fromkeys(RECORD_FIELDS, ANY) | json.loads(line) for line in (RELEASED / name).read_text().splitlines()]


def traffic():
    """The last line is held back from the dump."""
    log = Log()
    log.usage(0, 30_000, session="usage")
    log.usage(0, 31_000, write_1h=31_000, session="usage", after=400)
    for count, clock in ((1, "14:32:07"), (2, "14:32:41"), (3, "14:32:41")):
        line = log.send(request(turns(count, tokens=20), f"{clock} {prose('system', 2200)}"), service="bot", ttft=0.5)
        line["response"]["id"] = f"msg_turn{count}"
    return log.lines


@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
def test_a_released_database_opens_whole(version, tmp_path, monkeypatch):
    monkeypatch.setenv("CACHETOP_TEXT_DAYS", "99999")
    db = tmp_path / "old.db"
    with closing(sqlite3.connect(db)) as connection:
        connection.executescript((RELEASED / f"{version}.sql").read_text())
    then = exported_then(f"{version}.jsonl")
    assert export("--db", db) == then
    assert "14:32:41" in cachetop("why", "--db", db, "--id", "msg_turn2").stdout

    *old, new = export(write_lines(tmp_path / "again.jsonl", traffic()), "--db", db)
    assert (len(old), new["outcome"], new["against"]) == (len(then), "hit", "msg_turn2")


@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
@pytest.mark.parametrize("folder_mode", [0o555, 0o755])
def test_a_read_only_database_shows_the_diff_whatever_its_keys(version, folder_mode, tmp_path):
    db = tmp_path / "old.db"
    with closing(sqlite3.connect(db)) as connection:
        connection.executescript((RELEASED / f"{version}.sql").read_text())
        connection.executescript(f"DELETE FROM {'filings' if version == 1 else 'call_keys'}; PRAGMA journal_mode = WAL")
    stored = db.read_bytes()
    db.chmod(0o444)
    tmp_path.chmod(folder_mode)
    why = [*BOUND_BY_MODES, *command("why", "--db", db, "--id", "msg_turn2")]
    shown = subprocess.run(why, capture_output=True, text=True, check=True).stdout
    assert "was  14:32:07" in shown
    assert "now  14:32:41" in shown
    assert db.read_bytes() == stored


def dump():
    with tempfile.TemporaryDirectory() as folder:
        db = Path(folder, "new.db")
        cachetop("ingest", "-", "--db", db, input="".join(json.dumps(line) + "\n" for line in traffic()[:-1]))
        with closing(sqlite3.connect(db)) as connection:
            names = ("application_id", "user_version")
            pragmas = [f"PRAGMA {name} = {connection.execute(f'PRAGMA {name}').fetchone()[0]};" for name in names]
            (RELEASED / f"{FORMAT_VERSION}.sql").write_text("\n".join([*pragmas, *connection.iterdump(), ""]))
        (RELEASED / f"{FORMAT_VERSION}.jsonl").write_text(cachetop("export", "--db", db).stdout)


def dump_outbox():
    with tempfile.TemporaryDirectory() as folder, patch.dict(os.environ, CACHETOP_HOME=folder):
        reader, outbox = Reader(Source(key="0123", path="stdin"), keep_text=True), Outbox("postgresql://a/b", 2**20)
        reader.feed("".join(json.dumps(line) + "\n" for line in traffic()[:-1]).encode())
        outbox.put(reading := replace(reader.reading(0, []), origin="pipe"))
        shutil.copy(reading.spooled.path, RELEASED / f"outbox-{OUTBOX_VERSION}.jsonl")


if __name__ == "__main__":
    dump_outbox() if sys.argv[1:] == ["outbox"] else dump()
