"""Whose a spool is, and when its files go."""

import json
import os
import threading
from unittest.mock import patch

import pytest

from cachetop.collectors.capture.spool import folder as spool_module
from cachetop.collectors.capture.spool.folder import Spool, batches_folder
from cachetop.settings import home, spool_path
from tests.core.traffic import cachetop, export, timestamped_log
from tests.history.servers import until
from tests.keeping.markers import everything_in
from tests.keeping.support import lines, spool, spooled_files

pytestmark = pytest.mark.slow


def finished(text):
    spool(text)
    os.utime(spooled_files()[-1], (1, 1))


def test_tail_into_a_file_empties_the_spool_and_keeps_it_until_it_is_taken_back(tail, log, tmp_path):
    running = tail(spool_path(), "--db", db := tmp_path / "service.db")
    until(spool_path().is_dir)
    finished(lines("a", 2))
    running.printed(2)
    until(lambda: not spooled_files())
    running.stop()
    finished(lines("b", 2))
    assert f"it belongs to {db}" in cachetop("doctor").stdout
    assert (len(export(spool_path())), len(export(log, "--db", tmp_path / "x.db")), len(spooled_files())) == (2, 0, 1)
    cachetop("ingest", spool_path())
    assert (spooled_files(), f"it belongs to {home() / 'cachetop.db'}" in cachetop("doctor").stdout) == ([], True)


def test_a_collector_with_a_home_of_its_own_takes_a_services_spool(tail, tmp_path, monkeypatch):
    finished(lines("a", 2))
    theirs, services_home = spool_path(), home()
    monkeypatch.setenv("CACHETOP_HOME", str(tmp_path / "collector"))
    cachetop("ingest", theirs, "--db", tmp_path / "copy.db")
    assert any(theirs.iterdir())
    tail(theirs, "--db", db := tmp_path / "service.db").printed(2)
    until(lambda: not any(theirs.iterdir()))
    assert f"it belongs to {db}" in cachetop("doctor", env=os.environ | {"CACHETOP_HOME": str(services_home)}).stdout


def test_a_folder_of_logs_that_is_called_spool_is_left_alone(tail, tmp_path):
    (folder := tmp_path / "spool").mkdir()
    (path := folder / "app.jsonl").write_text(lines("a", 1))
    os.utime(path, (1, 1))
    running = tail(folder, "--db", tmp_path / "service.db")
    running.printed(1)
    assert (running.stop(), path.exists(), (tmp_path / "spool-owner").exists()) == (0, True, False)


def test_status_alone_empties_the_spool():
    finished(lines("a", 2))
    for _ in range(2):
        cachetop("status")
    assert (spooled_files(), len(export())) == ([], 2)


def test_a_slow_writer_finishes_a_file_each_hour():
    writer = Spool(spool_path())
    with patch.object(spool_module.time, "monotonic") as clock:
        for clock.return_value in (0, spool_module.ROLL_SECONDS, spool_module.ROLL_SECONDS + 1):
            writer.write([b"{}\n"])
    assert [path.read_text().count("\n") for path in spooled_files()] == [2, 1]


def test_pruning_takes_a_running_services_prompts_and_loses_none_of_its_calls(db):
    writer, stop, written = Spool(spool_path()), threading.Event(), []
    writer.write([json.dumps(line).encode() + b"\n" for line in timestamped_log().lines])
    cachetop("ingest", spool_path(), "--db", db)
    writer.write([json.dumps(timestamped_log(5).lines[-1]).encode(), b"\n"])

    def keep_writing():
        while not stop.wait(0.002):
            writer.write([lines("busy", 1, len(written)).encode()])
            written.append(1)

    (thread := threading.Thread(target=keep_writing)).start()
    done = cachetop("prune", "--older-than", "0s", "--db", db)
    stop.set()
    thread.join()
    assert (b"lantern" in everything_in(home()), done.stderr) == (False, "")
    assert "lantern" not in cachetop("why", "--db", db).stdout
    assert len(export(spool_path(), "--db", db)) == 5 + len(written)


@pytest.mark.parametrize(("command", "days_old"), [("prune --older-than 0s", 0), ("report", 3)])
def test_batched_requests_lose_their_text_as_other_text_does(command, days_old, monkeypatch):
    monkeypatch.setenv("CACHETOP_TEXT_DAYS", "2")
    (folder := batches_folder(spool_path())).mkdir(parents=True)
    for name, held in (("batch", {"requests": {"a": "Confidential"}}), ("background", {"request": "Confidential"})):
        (path := folder / f"{name}.json").write_text(json.dumps({"carried": {"ts": 1}} | held))
        os.utime(path, (1, path.stat().st_mtime - days_old * 86_400))
    cachetop(*command.split())
    assert [json.loads(path.read_text())["carried"] for path in folder.iterdir()] == [{"ts": 1}] * 2
    assert b"Confidential" not in everything_in(home())
