"""Other processes go on from the last reading that the first handed over."""

import json
import os
import threading

import pytest

from cachetop.collectors.follow import other_processes
from cachetop.collectors.follow.other_processes import BYTES_A_BLOCK, BYTES_A_READER, MOST_READERS, readers_for
from tests.follow.logs import NOON, Tail, lines, response
from tests.sessions.transcripts import Transcript, usage

pytestmark = pytest.mark.filterwarnings("ignore:.*multi-threaded:DeprecationWarning")


def read_on(tail, readers=1):
    readings = other_processes.read_in_other_processes(tail.follower, readers, meanwhile=lambda: None)
    return [number for reading in readings if reading for number in tail.commit(reading)]


def test_one_goes_on_from_the_last_reading_and_stops_at_short_blocks(tmp_path):
    request = {"model": "claude-sonnet-4-5", "messages": [{"role": "user", "content": "hi"}]}
    texts = [lines(1, 1), lines(2, 2), json.dumps({"request": request, "response": response(3)}), lines(4)]
    for number, text in enumerate(texts):
        (tmp_path / f"{number}.log").write_text(text)
    tail = Tail(tmp_path, live=False)
    assert tail.commit(next(tail.follower.poll())) == [1, 1]
    assert read_on(tail) == [2, 2]
    tail.follower.resume(tail.sources.values())
    assert (tail.poll(), tail.handed_over) == ([3, 4], 6)


@pytest.mark.parametrize("readers", [1, 2, 3, 20])
def test_each_file_has_one_reader_and_logs_keep_their_order(tmp_path, readers):
    sessions = [Transcript(f"s{number}", NOON, folder=tmp_path).answer(usage(0, 9, number)) for number in range(10, 18)]
    for number in range(1, 6):
        (tmp_path / f"{number}.log").write_text(lines(number))
    tail = Tail(tmp_path, live=False)
    tail.follower.leave({str(sessions[-1].path)})
    numbers = read_on(tail, readers)
    assert [number for number in numbers if number < 10] == [1, 2, 3, 4, 5]
    assert (sorted(numbers)[5:], tail.handed_over) == ([*range(10, 17)], 12)


@pytest.mark.parametrize(("short_by", "sent"), [(0, [1, 2]), (1, [])])
def test_long_blocks_are_sent_whole_and_still_shared(log, short_by, sent):
    def line(number):
        request = {"model": "claude-sonnet-4-5", "messages": [{"role": "user", "content": "hi " * 1000}]}
        return json.dumps({"request": request, "response": response(number)}).ljust(BYTES_A_BLOCK - 1 - short_by)

    log.write_text(f"{line(1)}\n{line(2)}\n")
    tail, alone = Tail(log, live=False), Tail(log, live=False)
    assert (read_on(tail), alone.poll()) == (sent, [1, 2])
    if sent:
        assert tail.calls == alone.calls
        assert len({id(call.prompt.blocks[0]) for call in tail.calls.values()}) == 1


def test_nothing_is_lost_where_no_process_can_start(log, monkeypatch):
    def refuse():
        raise BlockingIOError

    log.write_text(lines(1))
    monkeypatch.setattr(os, "fork", refuse)
    tail = Tail(log, live=False)
    assert (read_on(tail), tail.poll()) == ([], [1])


@pytest.mark.parametrize(
    ("cores", "threads", "pending", "readers"),
    [
        (2, 1, BYTES_A_READER - 1, 0),
        (2, 1, BYTES_A_READER, 1),
        (2, 1, 9 * BYTES_A_READER, 2),
        (64, 1, 99 * BYTES_A_READER, MOST_READERS),
        (1, 1, 9 * BYTES_A_READER, 0),
        (2, 2, 9 * BYTES_A_READER, 0),
    ],
)
def test_readers_grow_with_the_cores_and_the_load(monkeypatch, cores, threads, pending, readers):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(cores), raising=False)
    monkeypatch.setattr(threading, "active_count", lambda: threads)
    assert readers_for(pending) == readers
