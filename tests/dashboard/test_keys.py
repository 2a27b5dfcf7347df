import re

import pytest
from textual import events

from cachetop.app.options import Selection
from cachetop.app.traffic import open_traffic
from cachetop.history.reading.filters import Filter
from tests.dashboard.support import append, call, conversation, using, watching

pytestmark = pytest.mark.slow


async def test_each_view_opens_on_its_number_and_the_arrows_go_round(demo):
    async with using(demo) as user:
        for key, mark in (("2", "Tokens a turn"), ("3", "The fix saves"), ("4", "Cause"), ("1", "Warm")):
            await user.press(key)
            assert mark in user.screen
        await user.press("left")
        assert demo.main.view.title == "Plan"
        await user.press("right", "right")
        assert demo.main.view.title == "Sessions"


async def test_the_plan_view_shows_the_steps_of_the_service_under_the_cursor(demo):
    async with using(demo) as user:
        await user.press("6")
        assert "Take the date or time out of system[0].text" in user.screen
        await user.press("down")
        assert 'Set ttl: "1h" on every breakpoint.' in user.screen
        assert "cachetop can apply it" in user.screen


async def test_enter_on_a_miss_shows_the_changed_digits_and_the_fix(demo):
    async with using(demo) as user:
        await user.press("n", "enter")
        assert "A timestamp in the system prompt" in user.screen
        assert "15:04:29" in user.line_with("was ")
        assert "15:04:31" in user.line_with("now ")
        assert "With the fix: hit ratio ~" in user.screen
        await user.press("x")
        assert "30 34 3a 33" in user.screen
        await user.press("escape")
        assert "Post-mortem" not in user.screen


async def test_the_post_mortem_walks_the_misses_and_the_list_lands_on_the_last_one(demo):
    async with using(demo) as user:
        await user.press("n", "enter")
        first = demo.screen.post.record
        await user.press("n", "n", "N")
        shown = demo.screen.post.record
        assert (shown.outcome, shown.ts < first.ts) == ("miss", True)
        await user.press("escape")
        assert user.table.current == shown


async def test_copy_gives_the_id_or_markdown_with_or_without_prompt_text(demo):
    async with using(demo) as user:
        await user.press("n", "c")
        assert demo.clipboard == user.table.current.id
        await user.press("enter", "c")
        assert "Current time" in demo.clipboard
        await user.press("C")
        assert "system[0].text" in demo.clipboard
        assert "Current time" not in demo.clipboard


async def test_enter_on_a_problem_explains_its_latest_miss(demo):
    async with using(demo) as user:
        await user.press("3", "down")
        assert "~$0.9" in user.line_with("▌")
        assert 'Set ttl: "1h" on every breakpoint' in user.screen
        await user.press("enter")
        record = demo.screen.post.record
        assert (record.service, record.cause) == ("contracts", "ttl_expired")


async def test_a_prediction_with_a_caveat_is_marked_in_its_row_and_whole_below(demo, monkeypatch):
    monkeypatch.setattr("cachetop.explain.savings.replays.MOST_REPLAYED_BESIDE_A_PROBLEM", 10)
    async with using(demo) as user:
        await user.press("3", "down")
        assert re.search(r"~\$[\d.]+…", user.line_with("▌"))
        assert "saved over the latest 10 requests" in user.screen


async def test_a_session_opens_on_its_turns_with_misses_marked(log):
    append(log, *conversation(6, missed=[3]), call(100, write=9000, session="other"))
    async with watching(log) as user:
        await user.press("2", "enter")
        assert [row.id for row in user.table.rows] == [f"turn-{turn}" for turn in range(5, -1, -1)]
        assert "Uncached" in user.screen
        assert user.screen.count("✗") == 3, "in the chart, its legend and the list"
        await user.press("escape")
        assert user.table.current.of.session == "talk"


async def test_moving_holds_the_feed_and_home_follows_again(log):
    append(log, *conversation(50))
    async with watching(log) as user:
        await user.press("down", "down")
        place, row = user.place_of("▌"), user.table.current
        append(log, *(call(0, service="fresh") for _ in range(20)))
        await user.sees("70 requests")
        assert (user.place_of("▌"), user.table.current) == (place, row)
        await user.press("home")
        assert "fresh" in user.line_with("▌")


async def test_a_problem_keeps_the_cursor_when_another_overtakes_it(log):
    append(log, *conversation(4, missed=[2]))
    async with watching(log) as user:
        await user.press("3", "down")
        append(
            log,
            call(900, write=90_000, session="big", service="big"),
            call(0, write=90_000, session="big", service="big"),
        )
        await user.sees("idle past the TTL")
        assert (user.table.cursor, user.table.current.key.service) == (1, "bot")


async def test_paging_reaches_every_request_and_holds_only_a_few_hundred(log):
    append(log, *conversation(900))
    async with watching(log, size=(100, 60)) as user:
        await user.press("4")
        page = user.table.page_size
        await user.press(*["pagedown"] * 9)
        assert user.table.current.id == f"turn-{899 - 9 * page}"
        assert len(user.table.rows) < 400
        await user.press("end")
        assert user.table.current.id == "turn-0"


async def test_next_miss_goes_beyond_the_loaded_rows_and_back(log):
    append(log, *conversation(900, missed=[100, 800]))
    async with watching(log) as user:
        for key, expected in (("n", 800), ("n", 100), ("n", 100), ("N", 800)):
            await user.press(key)
            assert user.table.current.id == f"turn-{expected}"
        await user.press("m")
        assert [row.id for row in user.table.rows] == ["turn-800", "turn-100"]


async def test_sorting_ranks_all_requests_and_not_only_the_loaded_ones(log):
    append(log, call(2000, write=150_000, id="huge"), *conversation(400))
    async with watching(log) as user:
        await user.press("s")
        assert "▾Prompt" in user.screen
        assert user.table.current.id == "huge"


@pytest.mark.parametrize(
    ("typed", "requests"),
    [("miss", 1), ("service:other", 0), ('service:"two words"', 2), ("TWO cold", 2), ("model:opus", 2), ("'%[b]", 0)],
)
async def test_a_filter_narrows_the_figures_and_the_feed_until_escape(log, typed, requests):
    others = (call(9, write=3000, service="two words", model="claude-opus-5-5", session=name) for name in "ab")
    append(log, *conversation(5, missed=[2]), *others)
    async with watching(log) as user:
        await user.search(typed)
        assert len(user.table.rows) == requests
        assert f" {requests} request" in user.screen
        await user.press("escape")
        assert "7 requests" in user.screen


async def test_the_window_steps_from_fifteen_minutes_to_everything(log):
    append(log, *(call(ago) for ago in (60, 1800, 4 * 3600, 20 * 3600, 3 * 86_400, 20 * 86_400, 90 * 86_400)))
    async with watching(log) as user:
        for requests in range(1, 8):
            await user.press("w")
            assert len(user.table.rows) == requests


async def test_pause_holds_the_screen_and_loses_nothing(log, tmp_path):
    append(log, call(5))
    async with watching(log, db=(db := tmp_path / "kept.db")) as user:
        await user.press("p")
        append(log, call(0, service="later"))
        with open_traffic(Selection(db=db)) as traffic:
            await user.until(lambda: traffic.queries.totals(Filter()).requests == 2)
        assert "paused" in user.screen
        assert "later" not in user.screen
        await user.press("p")
        assert "later" in user.screen


async def test_the_mouse_chooses_views_windows_columns_and_rows(demo):
    async with using(demo) as user:
        await user.click("4 Requests")
        await user.click("15m")
        assert demo.live.scope.window.name == "15m"
        await user.click("Wasted")
        assert user.table.current.service == "contracts"
        await user.click("Time")
        user.table.post_message(events.MouseScrollDown(user.table, 5, 5, 0, 0, 0, False, False, False))
        await user.sees("held")
        await user.click("MISS", times=2)
        assert "Post-mortem" in user.screen


async def test_help_theme_and_palette(demo):
    async with using(demo) as user:
        await user.press("question_mark")
        assert "list prices: a subscription" in user.screen
        await user.press("escape", "t")
        assert not demo.current_theme.dark
        await user.pilot.press("ctrl+p", *"misses only")
        await user.until(lambda: "Leave everything else" in user.screen and "Narrow every" not in user.screen)
        await user.press("enter")
        await user.sees("─ Misses ─")


async def test_every_key_is_harmless_with_no_traffic_and_in_a_tiny_terminal(log, demo):
    keys = ["enter", "n", "N", "s", "c", "m", "down", "end", "pagedown", "up", "tab", "escape", "w", "p", "b"]
    for opened in (watching(log), using(demo, (24, 8))):
        async with opened as user:
            for view in "2341":
                for key in (view, *keys, "escape"):
                    user.app.simulate_key(key)
                    await user.pilot.pause(0)
            await user.press("escape")
            assert user.app.is_running
