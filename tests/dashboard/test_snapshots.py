"""After a wanted change: pytest tests/dashboard/test_snapshots.py --snapshot-update"""

import pytest

from cachetop.app.dashboard.app import Dashboard
from cachetop.app.options import Selection
from cachetop.app.traffic import open_traffic
from screenshots.stage import NOW, press, stopped_demo

SCREENS = {
    "overview": ((140, 42), ""),
    "overview-80x24": ((80, 24), ""),
    "overview-200x60": ((200, 60), ""),
    "overview-light": ((100, 30), "t"),
    "sessions": ((80, 24), "2"),
    "turns": ((100, 30), "2 down down down enter n"),
    "problems": ((120, 40), "3"),
    "problems-80x24": ((80, 24), "3"),
    "requests": ((80, 24), "4 n"),
    "post-mortem": ((80, 24), "n enter"),
    "post-mortem-tall": ((120, 40), "3 down down down enter"),
    "labels": ((100, 30), "5"),
    "plan": ((80, 24), "6"),
    "pane-plan": ((50, 15), "6"),
    "context": ((100, 30), "2 s down x"),
    "pane-overview": ((50, 15), ""),
    "pane-sessions": ((50, 15), "2"),
    "pane-problems": ((50, 15), "3"),
    "pane-tall": ((50, 45), ""),
    "help": ((80, 24), "question_mark"),
}


def pressing(keys):
    return lambda pilot: press(pilot, *keys.split())


@pytest.mark.slow
@pytest.mark.parametrize("name", SCREENS)
def test_screen(snap_compare, demo, name):
    size, keys = SCREENS[name]
    assert snap_compare(demo, terminal_size=size, run_before=pressing(keys))


@pytest.mark.slow
def test_without_colour(snap_compare, demo_db, monkeypatch):
    monkeypatch.setenv("NO_COLOR", "1")
    with stopped_demo(demo_db) as app:
        assert snap_compare(app, terminal_size=(100, 30), run_before=pressing(""))


def test_with_no_traffic(snap_compare):
    with open_traffic(Selection(), live=True) as traffic:
        assert snap_compare(Dashboard(traffic, clock=lambda: NOW), run_before=pressing(""))
