import ctypes
from datetime import datetime

from hypothesis import given
from hypothesis import strategies as st
from rich.text import Text
from textual.widgets import Static

from cachetop.app.dashboard import cells
from cachetop.app.dashboard.charts.axes import dollar_label, scale_for, time_ticks
from cachetop.app.dashboard.charts.plot import AXIS_WIDTH, load_plotext
from cachetop.app.dashboard.data.scope import Scope
from cachetop.app.dashboard.tables.columns import Column, lay_out
from screenshots.stage import NOW


@given(st.floats(0.002, 1e6), st.integers(2, 18))
def test_a_scale_holds_its_largest_bar_under_labels_that_differ_and_fit(largest, rows):
    scale = scale_for(largest, rows)
    labels = [dollar_label(amount, scale) for amount in scale.marks.values()]
    assert largest * 0.998 <= scale.row * rows <= largest * 1.51
    assert len(set(labels)) == len(labels) > 0
    assert max(map(len, labels)) <= AXIS_WIDTH - 2


def test_time_labels_are_round_and_midnight_has_the_date():
    assert [label for _, label in time_ticks(NOW - 3600, NOW, 60)] == ["14:15", "14:30", "14:45", "15:00"]
    assert [label for _, label in time_ticks(NOW - 86_400, NOW, 60)] == ["18:00", "Dec 15", "06:00", "12:00"]


@given(st.lists(st.tuples(st.integers(1, 9), st.integers(0, 40), st.integers(0, 8)), max_size=8), st.integers(20, 200))
def test_columns_never_overflow_while_one_could_be_dropped(specs, room):
    columns = [Column("kept", 10, Text)]
    columns += [
        Column(str(at), width, Text, grows_to=most, optional=rank + 1) for at, (width, most, rank) in enumerate(specs)
    ]
    widths, gap, _ = lay_out(columns, {each.title: 30 for each in columns}, room)
    assert "kept" in widths
    assert sum(widths.values()) + gap * (len(widths) - 1) <= room


@given(st.text(max_size=40))
def test_anything_typed_is_a_filter(typed):
    chosen = Scope(lambda: NOW, search=typed).filter
    assert '"' not in f"{chosen.text}{chosen.service}{chosen.model}{chosen.session}"


def test_charts_are_drawn_without_giving_up_the_interpreter():
    functions = load_plotext()._kernel.tools.clink
    assert functions.pixel_new._flags_ == ctypes.PyDLL._func_flags_
    assert functions.pixel_new.restype is ctypes.c_void_p


def test_token_classes_differ_without_colour():
    assert cells.prompt_bar((50, 30, 20), 10).plain == "━━━━━╍╍╍┄┄"
    assert cells.prompt_bar((None, None, None), 10).plain == ""


async def test_a_field_that_no_widget_made_printable_cannot_drive_the_terminal(demo):
    async with demo.run_test() as pilot:
        await demo.screen.mount(widget := Static(Text("a\x1b]0;b\x9bc")), before=0)
        await pilot.pause()
        drawn = "".join(strip.text for strip in widget.render_lines(widget.size.region))
    assert drawn.strip() == "a]0;bc"


def test_last_night_keeps_its_time_on_new_years_day():
    now, last_night = datetime(2027, 1, 1, 9).timestamp(), datetime(2026, 12, 31, 23, 50).timestamp()
    assert (cells.moment(last_night, now), cells.brief_moment(last_night, now)) == ("Dec 31 23:50", "Dec 31")
    assert cells.moment(datetime(2026, 1, 2).timestamp(), now) == "2026-01-02"
