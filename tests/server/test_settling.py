"""When a call that a transcript logs several times is final, on a clock that the test sets."""

import pytest

from cachetop.app.options import Selection
from cachetop.app.tailing.arrivals import GROWING_SECONDS, QUIET_SECONDS, Arrivals, Settling
from cachetop.app.traffic import open_traffic
from cachetop.history.reading.filters import Filter
from tests.server.support import START, append, transcript_line, usage_line


@pytest.fixture
def due(log):
    """Logs some text, and returns the ids and output counts that are due that many seconds after START."""
    with open_traffic(Selection((str(log),)), live=True) as traffic:
        arrivals, settling = Arrivals(traffic.queries, Filter(), 0), Settling(traffic.queries)

        def step(seconds, text=""):
            append(log, text)
            traffic.catch_up()
            return [(record.id, record.output) for record in settling.settled(arrivals.take(), START + seconds)]

        yield step


def test_a_call_that_is_logged_once_never_waits(due):
    assert due(0, usage_line("a", ts=START)) == [("a", 5)]


def test_an_opening_count_waits_for_the_final_one(due):
    assert due(0, transcript_line("a", 2, START)) == []
    assert due(20, transcript_line("a", 900, START + 20)) == []
    assert due(20 + QUIET_SECONDS) == [("a", 900)]
    assert due(100) == []


def test_a_short_answer_waits_only_so_long(due):
    assert due(0, transcript_line("a", 2, START)) == due(GROWING_SECONDS - 1) == []
    assert due(GROWING_SECONDS) == [("a", 2)]


def test_only_the_next_call_of_its_own_thread_ends_a_call(due):
    due(0, transcript_line("a", 2, START) + transcript_line("b", 500, START + 1, session="other"))
    assert due(5, transcript_line("c", 2, START + 5)) == [("b", 500)]
    assert due(5.1) == [("a", 2)]


def test_an_old_backlog_keeps_its_order(due):
    due(0, transcript_line("a", 2, START - 9000) + usage_line("b", ts=START - 8000))
    assert due(QUIET_SECONDS) == [("a", 2), ("b", 5)]
