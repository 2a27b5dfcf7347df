import time

import anthropic
import pytest

import cachetop
from cachetop.app.dashboard.data.servers import Server
from cachetop.history.reading.filters import Filter
from cachetop.settings import prices_path
from screenshots.stage import NOW
from tests.dashboard.support import append, call, chat_completion, conversation, watching
from tests.provider import Provider, serve
from tests.server.engine import serve_page, vllm_page

pytestmark = pytest.mark.slow

DAY = 86_400


async def test_a_hooked_program_shows_up_as_a_miss_with_its_changed_digits():
    async with watching(clock=time.time) as user:
        assert "cachetop run -- python app.py" in user.screen
        with serve(Provider()) as url:
            client = cachetop.watch(anthropic.Anthropic(base_url=url, api_key="dummy"), service="clock-bot")
            for second in ("07", "41"):
                text = f"Now: 2026-06-21 14:32:{second}\n" + "Be brief and kind. " * 900
                system = [{"type": "text", "text": text, "cache_control": {"type": "ephemeral"}}]
                messages = [{"role": "user", "content": "Hello"}]
                client.messages.create(model="claude-sonnet-5-5", max_tokens=9, system=system, messages=messages)
        await user.sees("timestamp in system[0] at byte 22")
        await user.press("enter")
        assert "14:32:07" in user.line_with("was ")
        assert "14:32:41" in user.line_with("now ")


@pytest.mark.parametrize(
    ("ages", "kept", "window"),
    [
        ([60], False, "1h"),
        ([2 * DAY, 3 * DAY], False, "7d"),
        ([2 * DAY, 3 * DAY], True, "7d"),
        ([60, 3 * DAY], False, "7d"),
        ([60, 3 * DAY], True, "1h"),
        ([400 * DAY], False, "all"),
        ([None], False, "all"),
    ],
)
async def test_the_first_window_holds_the_history_unless_stored_history_is_active(log, tmp_path, ages, kept, window):
    append(log, *map(call, ages))
    async with watching(log, db=tmp_path / "kept.db" if kept else None) as user:
        assert user.app.live.scope.window.name == window
        assert ("kept" in user.screen.splitlines()[0]) is not kept


async def test_the_command_line_filters_hold_and_are_named(log):
    append(log, call(3 * 3600), call(2 * 3600), call(2 * 3600, service="other"), call(60))
    async with watching(log, only=Filter(since=NOW - 9000, until=NOW - 600, service="bot")) as user:
        assert "1 request" in user.screen
        assert "since 12:34:39, until 14:54:39, service bot" in user.screen


async def test_a_countdown_ticks_rings_once_and_goes(log):
    append(log, call(200, write=150_000, session="long-read"), call(200, write=2000, session="small"))
    now, rung = [NOW], []
    async with watching(log, clock=lambda: now[0]) as user:
        user.app.bell = lambda: rung.append(now[0])
        await user.press("b")
        assert "1:40" in user.line_with("150k")
        assert "$0.36" in user.line_with("150k")
        for seconds, shown in ((1, "1:39"), (75, "0:25"), (76, "0:24"), (101, "No prefix is warm")):
            now[0] = NOW + seconds
            await user.sees(shown)
        assert rung == [NOW + 75]


async def test_a_lifetime_is_shown_only_as_far_as_it_is_promised(log):
    usage = {"prompt_tokens": 9000, "completion_tokens": 5}
    url = "https://api.openai.com"
    written = {"prompt_tokens_details": {"cached_tokens": 0, "cache_write_tokens": 8990}}
    append(
        log,
        chat_completion(70, "gpt-4o", usage | {"prompt_tokens_details": {"cached_tokens": 0}}, url, session="a"),
        chat_completion(60, "gpt-5.6", usage | written, url, session="b"),
    )
    async with watching(log) as user:
        assert "gpt-4o" in user.line_with("+1:10")
        assert "gpt-5.6" in user.line_with("≥29:00")


async def test_what_the_figures_leave_out_is_said(log):
    unreported = chat_completion(5, "my-model", {"prompt_tokens": 900, "completion_tokens": 5}, "http://gpu:8000")
    append(log, unreported, '{"ts": 1, "response": {"type": "message", "usage": {"input_tokens": -4}}}')
    async with watching(log) as user:
        assert "unknown" in user.line_with("HIT RATIO")
        assert "unpriced" in user.line_with("SPEND")
        await user.press("3")
        for words in ("No cache counts are reported for 1 request", "1 request unpriced", "1 line skipped"):
            assert words in user.screen


async def test_a_service_whose_caching_loses_money_is_flagged(log):
    append(log, *(call(ago, write=30_000, service="digest") for ago in (1, 2, 3)))
    async with watching(log) as user:
        assert "digest: caching costs $0.0" in user.screen


async def test_a_log_with_nothing_recognisable_says_so(log):
    append(log, "GET /health 200", "GET /health 200")
    async with watching(log) as user:
        assert "Nothing recognisable in 2 lines" in user.screen


async def test_a_failure_of_the_collector_is_shown_and_retried(log):
    append(log, call(5))
    async with watching(log) as user:
        prices_path().parent.mkdir(exist_ok=True)
        prices_path().write_text("not toml")
        await user.sees("retrying")
        assert "prices.toml" in user.screen
        append(log, call(0, service="later"))
        prices_path().unlink()
        await user.sees("later")
        assert "retrying" not in user.screen


async def test_logged_text_stays_text_on_every_screen(log):
    hostile = "[/b]\x1b[2J[@click=app.quit]宽\n" + "x" * 5000
    append(log, *({**line, "service": hostile, "session": hostile} for line in conversation(4, missed=[2])))
    append(log, call(0, model=hostile, write=5000))
    async with watching(log, size=(200, 60)) as user:
        for keys in (["b", "c"], ["n", "enter"], ["escape", "2"], ["enter"], ["3", "c"], ["4"]):
            await user.press(*keys)
            assert "[/b]\\x1b[2J" in user.screen
            assert "\x1b" not in user.screen + user.app.clipboard


async def test_times_in_the_future_and_huge_counts_leave_the_charts_standing(log):
    append(log, call(-40 * 365 * DAY, write=5000), call(300, read=9 * 10**9), call(None), call(20 * 365 * DAY))
    async with watching(log) as user:
        assert "4 requests" in user.screen
        assert "100% ┤" in user.screen


async def test_a_scraped_server_has_a_line_of_its_own(log):
    with serve_page(vllm_page((750, 1000, [0.2, 0.4]))) as engine:
        async with watching(log, servers=[Server(engine.url)]) as user:
            await user.sees("vllm  hit ratio 75.0%  TTFT 0.3s")
            assert "No requests yet" in user.screen
        engine.status = 503
        async with watching(log, servers=[Server(engine.url)]) as user:
            await user.sees("503")


async def test_a_quiet_prefix_stays_listed_behind_thousands_of_busy_turns(log):
    append(log, call(250, write=70_000, session="quiet"), *conversation(3500, every=0.01))
    async with watching(log) as user:
        assert "2 prefixes" in user.screen
        assert "0:50" in user.line_with("70k")


async def test_a_problem_with_no_traffic_since_is_not_called_ongoing(log):
    append(log, call(DAY + 900, write=50_000, session="a"), call(DAY, write=50_000, session="a"))
    async with watching(log) as user:
        assert "0 of 1 ongoing" in user.screen
        assert "dormant" in user.screen
