"""Labels in the filter, the view that groups by them, and what they show of a deploy."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cachetop.app.dashboard.charts.plot import Plot
from cachetop.app.dashboard.data.questions import MOST_GROUPS
from cachetop.app.dashboard.data.search import searched, with_condition
from cachetop.history.reading.filters import Filter
from tests.dashboard.support import append, call, using, watching

pytestmark = pytest.mark.slow


@pytest.fixture
def labelled(log):
    append(
        log,
        call(9, uncached=1000, labels={"host": "a", "feature": "two words"}),
        call(8, uncached=9000, labels={"host": "b", "feature": "search"}),
        call(7, uncached=9000, labels={"host": "b", "feature": "two words"}),
        call(6, model="llama3:8b"),
    )
    return log


@pytest.mark.parametrize(
    ("typed", "requests"),
    [("host=b", 2), ("host:b", 2), ('host:b feature="two words"', 1), ("host=", 4), ("nothing=b", 0), ("llama3:8b", 1)],
)
async def test_the_filter_takes_any_label_and_a_colon_in_a_word_stays_a_word(labelled, typed, requests):
    async with watching(labelled) as user:
        await user.search(typed)
        assert len(user.table.rows) == requests


async def test_where_on_the_command_line_holds_and_is_named(labelled):
    async with watching(labelled, only=Filter(labels=(("host", "a"),))) as user:
        assert "1 request" in user.screen
        assert "Only host=a" in user.screen


async def test_the_view_steps_through_the_labels_and_enter_narrows_to_a_value(labelled):
    async with watching(labelled) as user:
        await user.press("5")
        assert [(row.key, row.totals.requests) for row in user.table.rows] == [("b", 2), ("a", 1), (None, 1)]
        assert "no host" in user.screen
        await user.press("enter", "l")
        assert "By feature" in user.screen
        assert {row.key for row in user.table.rows} == {"search", "two words"}
        await user.click("two words", times=2)
        assert 'host=b feature="two words"' in user.screen
        assert "1 request" in user.screen
        await user.click(" model ")
        assert user.table.current.key == "claude-sonnet-5-5"


async def test_of_a_label_with_many_values_the_dearest_are_listed_and_that_is_said(log):
    append(log, *(call(1, uncached=100 + user, labels={"user": f"u{user}"}) for user in range(MOST_GROUPS + 50)))
    async with watching(log) as user:
        await user.press("5")
        assert len(user.table.rows) == MOST_GROUPS
        assert user.table.current.key == f"u{MOST_GROUPS + 49}"
        assert f"the {MOST_GROUPS} dearest" in user.screen
        assert f"user {MOST_GROUPS + 50}" in user.screen


async def test_the_demo_shows_the_bad_deploy_the_fix_and_the_stale_replica(demo):
    async with using(demo) as user:
        assert [user.line_with("100% ┤").count(release) for release in ("v41", "v42", "v43")] == [0, 2, 2]
        await user.press("3")
        assert "still on b-3" in user.line_with("▌")
        assert "Began with v42; fixed in v43; still on host b-3, which runs v42" in user.screen
        assert "a month" in user.line_with("Cost")


async def test_dollars_a_month_are_the_same_in_any_window(demo):
    async with using(demo) as user:
        await user.press("3")
        monthly = user.table.current.usd_per_month
        await user.press("W")
        assert user.app.live.scope.window.name == "15m"
        assert next(row for row in user.table.rows if row.key.service == "support-bot").usd_per_month == monthly > 0
        assert "a month" in user.line_with("timestamp in system[0]")


def test_marks_never_overlap_and_a_logged_name_stays_text():
    plot = Plot(30, 4)
    plot.mark({2: "\x1b[2J宽", 20: "v1", 21: "v2", 29: "0123456789abcdef"}, lowest_row=0)
    top, below, *_ = plot.text([], {}).plain.splitlines()
    assert top[8:] == "  \\x1b[2J?" + " " * 11 + "01234567…"
    assert below.count("▏") == 2


_TEXT = st.text(st.sampled_from('ab "=:宽'), min_size=1, max_size=8)


@given(st.sampled_from(["host", "a b", "k8s:pod"]), _TEXT, _TEXT)
def test_a_condition_reads_back_as_it_was_written_and_replaces_the_one_before(name, first, value):
    search = with_condition(with_condition("miss", name, first), name, value)
    assert searched(Filter(), search, [name]) == Filter(text="miss", labels=((name, value),))
