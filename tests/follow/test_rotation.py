"""Calls here are anonymous, so only the follower stands between a second read and a second count."""

import gzip
import json
import os
import shutil
from itertools import islice

import pytest

from tests.follow.logs import NOON, Tail, append, lines, response


@pytest.fixture(params=["file", "folder"])
def tail(request, log, restarts):
    return Tail(log if request.param == "file" else log.parent, restarts=restarts)


def beside(log, suffix):
    return log.with_name(log.name + suffix)


def compress(path):
    target = beside(path, ".gz")
    target.write_bytes(gzip.compress(path.read_bytes()))
    shutil.copystat(path, target)
    path.unlink()


def rename(log):
    log.rename(beside(log, ".1"))
    log.touch()


def copytruncate(log):
    shutil.copy(log, beside(log, ".1"))
    os.truncate(log, 0)


def rename_and_compress(log):
    rename(log)
    compress(beside(log, ".1"))


def copytruncate_and_compress(log):
    copytruncate(log)
    compress(beside(log, ".1"))


def rename_with_date(log):
    log.rename(log.with_name(f"app-2026-06-19T{len(list(log.parent.iterdir())):02}.log"))
    log.touch()


def shift_older(log):
    for number in range(9, 0, -1):
        for suffix in ("", ".gz"):
            if (older := beside(log, f".{number}{suffix}")).exists():
                older.rename(beside(log, f".{number + 1}{suffix}"))


NUMBERED = [rename, copytruncate, rename_and_compress, copytruncate_and_compress]


@pytest.mark.parametrize("rotate", [*NUMBERED, rename_with_date])
def test_rotation_loses_nothing_and_repeats_nothing(tail, log, rotate):
    for first in (10, 20, 30):
        append(log, lines(first) + "{broken\n" + lines(7))
        assert tail.poll() == [first, 7]
        append(log, lines(first + 1, 7))
        shift_older(log)
        rotate(log)
        append(log, lines(first + 2, 7, first + 3, first + 4, first + 5))
        assert tail.poll() == [first + 1, 7, first + 2, 7, first + 3, first + 4, first + 5]
    assert (tail.poll(), tail.skipped) == ([], 3)


@pytest.mark.parametrize("rotate", NUMBERED)
def test_several_rotations_between_two_looks(tail, log, rotate):
    append(log, lines(1))
    tail.poll()
    for number in (2, 3, 4):
        append(log, lines(number))
        shift_older(log)
        rotate(log)
    append(log, lines(5))
    assert tail.poll() == [2, 3, 4, 5]


@pytest.mark.parametrize("rotate", NUMBERED)
def test_rotation_of_a_log_last_seen_empty(tail, log, rotate):
    tail.poll()
    append(log, lines(1))
    rotate(log)
    append(log, lines(2))
    assert tail.poll() == [1, 2]


def test_each_step_of_a_copytruncate_is_seen(tail, log):
    append(log, lines(1, 2) + "{broken\n")
    tail.poll()
    copy = beside(log, ".1")
    for step in (
        lambda: copy.write_bytes(log.read_bytes()[:200]),
        lambda: append(copy, log.read_bytes()[200:]),
        lambda: os.truncate(log, 0),
        lambda: beside(copy, ".gz").write_bytes(gzip.compress(copy.read_bytes())),
        copy.unlink,
    ):
        step()
        assert tail.poll() == []
    append(log, lines(2))
    assert (tail.poll(), tail.skipped) == ([2], 1)


def test_a_writer_goes_on_in_the_renamed_file(tail, log):
    append(log, lines(1))
    tail.poll()
    rename(log)
    append(log, lines(2))
    assert tail.poll() == [2]
    append(beside(log, ".1"), lines(3))
    assert tail.poll() == [3]


def test_a_renamed_log_is_finished_before_a_new_one_exists(log):
    tail = Tail(log)
    append(log, lines(1))
    tail.poll()
    append(log, lines(2))
    log.rename(log.with_name("elsewhere"))
    assert tail.poll() == [2]
    append(log, lines(2))
    assert tail.poll() == [2]


def test_a_log_behind_a_link_rotates_in_its_own_folder(log, tmp_path_factory, restarts):
    links = tmp_path_factory.mktemp("containers")
    (links / "bot.log").symlink_to(log)
    tail = Tail(links, restarts=restarts)
    append(log, lines(1))
    tail.poll()
    append(log, lines(2))
    rename(log)
    append(log, lines(3))
    assert tail.poll() == [2, 3]


def test_older_rotations_of_a_named_file_are_left_alone(log):
    beside(log, ".2").write_text(lines(9))
    os.utime(beside(log, ".2"), (NOON - 10**8, NOON - 10**8))
    log.with_name("app-2.log").write_text(lines(8))
    tail = Tail(log)
    append(log, lines(1))
    tail.poll()
    rename(log)
    assert (tail.poll(), tail.numbers) == ([], [1])


def test_a_renamed_file_keeps_its_key(log, restarts):
    tail = Tail(log.parent, restarts=restarts)
    append(log, lines(1))
    tail.poll()
    moved = log.rename(log.with_name("other.jsonl"))
    append(moved, lines(1))
    assert tail.poll() == [1]
    assert [source.path for source in tail.sources.values()] == [str(moved)]


def test_a_truncated_file_goes_on_numbering(tail, log):
    append(log, lines(1, 1))
    tail.poll()
    log.write_text(lines(1))
    assert tail.poll() == [1]


def test_a_file_refilled_to_the_same_size_is_noticed(tail, log):
    append(log, lines(1))
    tail.poll()
    log.write_text(lines(2))
    os.utime(log, (NOON, NOON))
    assert tail.poll() == [2]


def test_the_hole_under_a_writer_that_does_not_append(tail, log):
    append(log, lines(1))
    tail.poll()
    log.write_bytes(b"\0" * 3 * 2**20 + lines(2).encode())
    assert (tail.poll(), tail.skips) == ([2], [])


def test_a_copy_counts_nothing_twice(log, restarts):
    tail = Tail(log.parent, restarts=restarts)
    append(log, lines(1, 1))
    tail.poll()
    shutil.copy(log, log.with_name("backup.log"))
    assert tail.poll() == []


def test_a_file_replaced_by_a_longer_version_of_itself(tail, log):
    append(log, lines(1))
    tail.poll()
    beside(log, ".tmp").write_text(lines(1, 1))
    beside(log, ".tmp").replace(log)
    assert tail.poll() == [1]


def test_a_file_saved_again_without_its_broken_line(tail, log):
    append(log, lines(1, 2, 3) + "{broken\n" + lines(4))
    tail.poll()
    beside(log, ".tmp").write_text(lines(1, 2, 3, 4))
    beside(log, ".tmp").replace(log)
    assert (tail.poll(), tail.skipped) == ([], 0)


def test_an_array_rewritten_with_more_in_it(tail, log):
    for numbers in ([1], [1, 1], [1, 1, 2]):
        log.write_text(json.dumps([response(number, anonymous=True) for number in numbers], indent=2))
        assert tail.poll() == numbers[-1:]


def test_a_fresh_export_with_new_rows_on_top(tail, log):
    for newest in (2, 3):
        os.truncate(log, 0)
        tail.poll()
        rows = [{"ts": NOON + n, "response": response(n, anonymous=True)} for n in range(newest, 0, -1)]
        log.write_text("".join(json.dumps(row) + "\n" for row in rows))
        tail.poll()
    assert tail.numbers == [2, 1, 3]


@pytest.mark.parametrize("rotate", NUMBERED)
def test_a_stop_after_any_reading_of_a_rotation_is_harmless(tail, log, rotate):
    append(log, lines(1) + "{broken\n")
    tail.poll()
    append(log, lines(1))
    rotate(log)
    append(log, lines(2, 1))
    for _ in range(10):
        for reading in islice(tail.follower.poll(), 1):
            tail.commit(reading)
        tail.follower.resume(tail.sources.values())
    assert (tail.numbers, tail.skipped) == ([1, 1, 2, 1], 1)


def test_rotated_files_are_read_oldest_first(log):
    for number, suffix in enumerate([".10", ".2", ".1", ""], start=1):
        beside(log, suffix).write_text(lines(number))
    compress(beside(log, ".2"))
    assert Tail(log.parent).poll() == [1, 2, 3, 4]
