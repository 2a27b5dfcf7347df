"""A live view reads the newest files first, and ends with the same result."""

import json
import os

import pytest

from cachetop.collectors.follow import follower
from cachetop.collectors.follow.files import file_pass
from tests.follow.logs import NOON, Tail, append, lines, response


def timed(*numbers, padding=0):
    return "".join(
        json.dumps({"ts": NOON + number, "response": response(number, anonymous=True, text="x" * padding)}) + "\n"
        for number in numbers
    )


def write(path, text, hours_old):
    path.write_text(text)
    os.utime(path, (NOON - 3600 * hours_old,) * 2)


@pytest.fixture
def short_turns(monkeypatch):
    monkeypatch.setattr(file_pass, "READING_BYTES", 1)
    monkeypatch.setattr(follower, "_LOOK_AGAIN_SECONDS", 0)


def test_the_newest_file_comes_first_only_in_a_live_view(tmp_path):
    for name, number, hours_old in (("a", 1, 5), ("b", 2, 1), ("c", 3, 9)):
        write(tmp_path / name, timed(number), hours_old)
    assert (Tail(tmp_path).poll(), Tail(tmp_path, live=False).poll()) == ([2, 1, 3], [1, 2, 3])


def test_files_with_no_times_keep_the_order_of_their_paths(tmp_path):
    for name, text, hours_old in (("a", lines(1), 3), ("b", lines(2), 1), ("c", timed(3), 9), ("d", lines(4), 2)):
        write(tmp_path / name, text, hours_old)
    tail = Tail(tmp_path)
    assert (tail.poll(), tail.handed_over) == ([3, 1, 2, 4], 4)


def test_a_file_that_grows_goes_ahead_even_of_a_file_that_is_half_read(tmp_path, short_turns):
    write(tmp_path / "live", timed(1), 0)
    write(tmp_path / "long", timed(10, 11, 12, padding=2**20), 1)
    write(tmp_path / "old", timed(20), 2)
    tail = Tail(tmp_path)
    for reading in tail.follower.poll():
        if tail.commit(reading) == [10]:
            append(tmp_path / "live", timed(2))
    assert (tail.numbers, tail.handed_over) == ([1, 10, 2, 11, 12, 20], 6)
    assert tail.follower.pending_bytes() == 0


def test_a_poll_ends_although_a_file_never_stops_growing(log, short_turns):
    write(log.with_name("old"), timed(1), 1)
    append(log, timed(2))
    tail = Tail(log.parent)
    for turn, reading in enumerate(tail.follower.poll()):
        tail.commit(reading)
        append(log, timed(100 + turn))
        assert turn < 9
    assert 1 in tail.numbers


@pytest.mark.slow
@pytest.mark.parametrize("after", range(1, 8))
def test_a_rotation_in_the_middle_of_the_backlog_loses_and_repeats_nothing(log, short_turns, after):
    older = log.with_name("app.log.1")
    write(older, timed(1, 2, 2, padding=2**20), 2)
    write(log, timed(3, 4, 4, padding=2**20), 1)
    tail = Tail(log.parent)
    for turn, reading in enumerate(tail.follower.poll(), 1):
        tail.commit(reading)
        if turn == after:
            older.rename(log.with_name("app.log.2"))
            log.rename(older)
            log.write_text(timed(5))
    tail.poll()
    assert (sorted(tail.numbers), tail.skips) == ([1, 2, 2, 3, 4, 4, 5], [])
