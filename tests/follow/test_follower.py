import gc
import gzip
import os
import sqlite3
import subprocess
import sys
import threading
import time
from contextlib import closing

import pytest

from cachetop.collectors.follow import follower
from cachetop.collectors.follow.files import file_pass
from cachetop.collectors.follow.files import logs as files
from cachetop.collectors.follow.framing import json_records as framing
from cachetop.collectors.formats.registry import agent_log_roots
from cachetop.domain.calls.sources import Skip
from cachetop.errors import CachetopError
from tests.follow.logs import Tail, append, docker, indented, lines, record

NEVER = 600


@pytest.fixture
def pipe():
    reading, writing = os.pipe()
    with os.fdopen(reading, "rb"), os.fdopen(writing, "wb", buffering=0) as writer:
        yield f"/dev/fd/{reading}", writer


def eventually(tail):
    deadline = time.monotonic() + 30
    while not (numbers := tail.poll()) and time.monotonic() < deadline:
        tail.follower.wait(1)
    return numbers


def test_a_missing_path_is_one_line(tmp_path):
    with pytest.raises(CachetopError, match=r"^cannot read .*nowhere: no such file or directory$"):
        Tail(tmp_path / "nowhere")


def test_unchanged_files_are_not_opened(log, restarts, monkeypatch):
    append(log, lines(1) + '{"half')
    tail = Tail(log.parent, restarts=restarts, live=False)
    assert tail.follower.pending_bytes() == log.stat().st_size
    assert tail.poll() == [1]
    monkeypatch.delattr(files, "LogFile")
    assert (tail.poll(), tail.follower.pending_bytes()) == ([], 0)


def test_a_file_with_nothing_of_ours_is_a_source_with_no_format(read):
    tail = read("hello", '{"level": "info"}')
    assert [(source.formats, source.lines, source.skipped) for source in tail.sources.values()] == [((), 2, 0)]


@pytest.mark.parametrize("live", [False, True])
@pytest.mark.parametrize("text", [record(2), indented(2)], ids=["line", "indented"])
def test_a_half_written_record_is_read_once_it_is_whole(log, restarts, live, text):
    tail = Tail(log, restarts=restarts, live=live)
    append(log, lines(1) + text[:50])
    assert tail.poll() == [1]
    assert tail.skips == ([] if live else [Skip(2, framing.HALF_WRITTEN)])
    append(log, text[50:])
    assert (tail.poll(), tail.skips, tail.skipped) == ([2], [], 0)
    append(log, "\n{broken\n")
    assert (tail.poll(), tail.handed_over) == ([], 2)
    assert [skip.line for skip in tail.skips] == [3 + text.count("\n")]


@pytest.mark.slow
@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_stopping_early_loses_nothing(log, restarts, monkeypatch, pack):
    monkeypatch.setattr(file_pass, "READING_BYTES", 2**20)
    numbers = list(range(1, 41))
    texts = (record(number, anonymous=True, text=os.urandom(50_000).hex()) for number in numbers)
    log.write_bytes(pack("\n".join(texts).encode()))
    tail = Tail(log, restarts=restarts)
    first = next(tail.follower.poll())
    assert 0 < len(tail.commit(first)) < 40
    assert first.size + tail.follower.pending_bytes() == log.stat().st_size
    tail.poll()
    assert (tail.numbers, tail.skips) == (numbers, [])


def test_truncation_in_the_middle_of_a_poll(log, monkeypatch):
    monkeypatch.setattr(file_pass, "READING_BYTES", 1)
    log.write_text(record(1) + "\n" * 2**4 + "x" * 2**21 + "\n")
    tail = Tail(log)
    readings = tail.follower.poll()
    tail.commit(next(readings))
    log.write_text(record(2) + "\n" + "y" * 2**21 + "\n" + lines(3))
    assert [number for reading in readings for number in tail.commit(reading)] == [2, 3]


def test_an_append_in_the_middle_of_a_poll(log):
    append(log, lines(1))
    tail = Tail(log)
    for reading in tail.follower.poll():
        if tail.commit(reading) == [1]:
            append(log, lines(2))
            assert tail.follower.pending_bytes() == len(lines(2))
    assert tail.numbers == [1, 2]


def test_resume_goes_back_or_ahead(log):
    append(log, lines(1))
    ours, theirs = Tail(log), Tail(log)
    list(ours.follower.poll())
    ours.follower.resume([])
    assert ours.poll() == [1]
    append(log, lines(2))
    theirs.poll()
    ours.follower.resume(theirs.sources.values())
    assert ours.poll() == []


def test_damaged_gzip_is_a_skip_and_the_rest_is_read(tmp_path, restarts):
    packed = gzip.compress(lines(1).encode()) + gzip.compress(lines(2).encode())
    (tmp_path / "a.gz").write_bytes(packed[:-30])
    (tmp_path / "b.gz").write_bytes(b"\x1f\x8bnonsense, really")
    (tmp_path / "c.log").write_text(lines(3))
    tail = Tail(tmp_path, restarts=restarts)
    assert (tail.poll(), tail.skipped) == ([1, 3], 2)
    append(tmp_path / "a.gz", packed[-30:])
    assert (tail.poll(), tail.skips) == ([2], [Skip(1, "the gzip data is damaged")])


def test_an_unreadable_file_is_a_skip_until_it_can_be_read(log, monkeypatch):
    def refuse(path):
        raise PermissionError(13, "Permission denied")

    append(log, lines(1))
    tail = Tail(log.parent, restarts=True)
    with monkeypatch.context() as patch:
        patch.setattr(files, "LogFile", refuse)  # Tests may run as root, who can read anything.
        assert (tail.poll(), tail.poll(), tail.skips) == (
            [],
            [],
            [Skip(1, "cannot be read: permission denied")],
        )
    assert (tail.poll(), tail.skips) == ([1], [])


def test_a_folder_scan_passes_over_what_is_no_log(log):
    folder = log.parent
    append(log, lines(1))
    (folder / ".git").mkdir()
    (folder / ".git" / "notes").write_text(lines(2))
    (folder / "agent.meta.json").write_text("{}")
    (folder / "loop").symlink_to(folder)
    (folder / "self").symlink_to("self")
    (folder / "link.log").symlink_to(log)
    os.mkfifo(folder / "fifo")
    with closing(sqlite3.connect(folder / "history")) as database:
        database.execute("create table t (a)")
    tail = Tail(folder, log)
    assert tail.poll() == [1]
    assert [source.path for source in tail.sources.values()] == [str(log)]


@pytest.mark.slow
def test_files_and_folders_that_appear_later(tmp_path):
    tail = Tail(optional=[tmp_path / "later", tmp_path / "projects" / "*" / "chats"])
    with closing(tail.follower):
        for number, name in enumerate(["later", "later/a/b", "projects/one/chats"], start=1):
            tail.follower.wait(0)
            (tmp_path / name).mkdir(parents=True)
            (tmp_path / name / "x.jsonl").write_text(lines(number))
            assert eventually(tail) == [number]


@pytest.mark.parametrize("given", ["file", "folder"])
def test_an_append_ends_a_wait(log, monkeypatch, given):
    monkeypatch.setattr(follower, "SWEEP_SECONDS", NEVER)
    tail = Tail(log if given == "file" else log.parent)
    tail.poll()
    tail.follower.wait(0)
    waiter = threading.Thread(target=tail.follower.wait, args=[NEVER], daemon=True)
    with closing(tail.follower):
        waiter.start()
        for _ in range(300):
            append(log, lines(1))
            waiter.join(0.1)
        assert not waiter.is_alive()
        assert tail.poll()


def test_close_ends_a_wait(pipe, monkeypatch):
    monkeypatch.setattr(follower, "SWEEP_SECONDS", NEVER)
    tail = Tail(pipe[0])
    threading.Timer(0.05, tail.follower.close).start()
    tail.follower.wait(NEVER)
    assert tail.poll() == []


def test_a_live_pipe_never_blocks(pipe):
    path, writer = pipe
    tail = Tail(path)
    assert tail.poll() == []
    writer.write(record(1, anonymous=True).encode())
    assert (tail.poll(), tail.follower.ended) == ([1], False)
    writer.write(b'\n{"half')
    assert (tail.poll(), tail.skips) == ([], [])
    writer.close()
    assert (tail.poll(), tail.skips, tail.follower.ended) == ([], [Skip(2, framing.HALF_WRITTEN)], True)


def test_a_named_pipe_waits_for_its_writer(tmp_path):
    os.mkfifo(tmp_path / "fifo")
    tail = Tail(tmp_path / "fifo", live=False)
    threading.Timer(0.05, (tmp_path / "fifo").write_text, [lines(1, 2)]).start()
    assert tail.poll() == [1, 2]


@pytest.mark.slow
@pytest.mark.parametrize("pack", [bytes, lambda data: gzip.compress(data[:99]) + gzip.compress(data[99:])])
def test_standard_input_is_read_to_its_end_and_the_exit_is_quiet(tmp_path, pack):
    program = f"""
import os
from cachetop.collectors.follow.follower import Follower
follower = Follower(["-", {str(tmp_path)!r}], [], keep_text=True, live=False)
os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
print(sum(len(reading.calls) for reading in follower.poll()))
follower.wait(0.2)
"""
    data = pack((lines(1) * 999 + record(2)).encode())
    done = subprocess.run([sys.executable, "-c", program], input=data, capture_output=True, timeout=60)
    assert (done.returncode, done.stdout, done.stderr) == (0, b"1000\n", b"")


def test_only_the_agents_transcript_folders_are_found(home, monkeypatch):
    monkeypatch.delenv("CODEX_HOME")
    names = ["claude/projects/a", ".codex/sessions/2026", ".gemini/tmp/a/chats"]
    for number, name in enumerate([*names, "claude", ".claude/projects", ".codex", ".gemini/tmp/a"], start=1):
        (home / name).mkdir(parents=True, exist_ok=True)
        (home / name / "x.jsonl").write_text(lines(number))
    assert sorted(Tail(optional=agent_log_roots()).poll()) == [1, 2, 3]


def test_reading_leaves_no_cycles(tmp_path):
    """A long load runs with the cycle collector off."""
    (tmp_path / "plain.log").write_text(lines(1, 2) + '{"broken\n')
    (tmp_path / "wrapped.log").write_text("\n".join(docker(record(3))) + "\n")
    tail = Tail(tmp_path, live=False)
    gc.collect()
    gc.disable()
    try:
        assert sum(len(reading.calls) for reading in tail.follower.poll()) == 3
        assert gc.collect() == 0
    finally:
        gc.enable()
