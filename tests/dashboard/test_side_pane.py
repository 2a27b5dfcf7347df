"""The dashboard at 50x15, beside a coding agent."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cachetop.app.dashboard.chrome.desktop import notification
from tests.dashboard.support import using

PANE = (50, 15)


@pytest.mark.slow
async def test_every_view_has_rows_and_says_the_cause(demo):
    async with using(demo, PANE) as user:
        assert "WASTED" in user.screen
        assert "$0.43" in user.line_with("0:36")
        for key in "2341":
            await user.press(key)
            assert len(user.table.visible_rows) >= 3, user.screen
        await user.press("3")
        assert "timestamp in system[0]" in user.line_with("▌")
        assert " Fix " in user.screen
        await user.press("4", "n")
        assert "timestamp in system" in user.line_with("▌")


@pytest.mark.slow
async def test_the_layout_follows_a_resize_both_ways(demo):
    async with using(demo, (140, 36)) as user:
        await user.press("4", "s")
        assert "▾Prompt" in user.screen
        await user.resize(*PANE)
        assert "Time▾" in user.screen
        assert user.table.rows[0].ts >= user.table.rows[1].ts >= user.table.rows[2].ts
        await user.resize(140, 36)
        assert "▾Prompt" in user.screen
        assert user.table.current.service == "contracts"


@pytest.mark.parametrize(
    ("environment", "sent"),
    [
        ({"TERM": "xterm-256color", "TERM_PROGRAM": "iTerm.app"}, "\x1b]9;cachetop: a; b\x1b\\"),
        ({"TERM": "xterm-kitty"}, "\x1b]99;;cachetop: a; b\x1b\\"),
        ({"TERM": "foot"}, "\x1b]777;notify;cachetop;a, b\x1b\\"),
        ({"TERM": "tmux-256color", "TMUX": "x"}, "\x1bPtmux;\x1b\x1b]9;cachetop: a; b\x1b\x1b\\\x1b\\"),
    ],
)
def test_each_terminal_gets_its_own_kind_of_notification(environment, sent):
    assert notification("a; b", environment) == sent


@given(st.text(st.sampled_from("\x1b\x07\x9c\x18\\];a宽\n")), st.sampled_from(["xterm", "xterm-kitty", "foot"]))
def test_logged_text_cannot_end_a_notification_or_begin_a_command(text, terminal):
    inside = notification(text, {"TERM": terminal}).removeprefix("\x1b]").removesuffix("\x1b\\")
    assert inside.isprintable()
