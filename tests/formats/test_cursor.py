import pytest
from hypothesis import given
from hypothesis import strategies as st

from cachetop.collectors.formats.agents.cursor_csv import read_row
from cachetop.collectors.formats.common.base import BrokenRecord, Context
from cachetop.domain.pricing.price_list import PriceList
from tests.formats.logs import counts

HEADER = "Date,Kind,Model,Input (w/ Cache Write),Input (w/o Cache Write),Cache Read,Output Tokens,Total Tokens,Cost"
ROW = "2026-12-13T12:00:00.000Z,Included,auto,300,10,2000,4,2314,Included"


def rows(*lines):
    context = Context(path="usage.csv")
    return [call for line in lines for call in read_row(line, context) or []]


def test_a_row():
    (call,) = rows(HEADER, ROW)
    assert (counts(call), call.model, call.provider) == ((10, 2000, 300, 4), "auto", "cursor")
    assert (call.ts, call.session, call.anonymous) == (1797163200, None, True)


@pytest.mark.parametrize(
    "lines",
    [
        ["Usage, December", "", HEADER, ",,,,,,,,", ROW, "Total,,,300,10,2000,4,2314,", "Exported today"],
        [HEADER.upper().replace(",", ";"), ROW.replace(",", ";").replace("2000", "2.000")],
        [HEADER.replace(",", "\t"), ROW.replace(",", "\t").replace("2000", "2\u202f000")],
        [HEADER.replace(",", ", "), ROW.replace(",", ", ").replace("2000", '"2,000"')],
        [HEADER, ROW.replace("2026-12-13T12:00:00.000Z", "13.12.2026 12:00").replace("2000", "2000.0")],
        [HEADER, ROW.replace("2026-12-13T12:00:00.000Z", '"Dec 13, 2026, 12:00 PM"')],
        [HEADER, ROW.replace("2000", "2.000E+03")],
        [",".join(line.split(",")[::-1]) for line in (HEADER, ROW)],
    ],
)
def test_other_ways_to_save_it_give_the_same_call(lines):
    assert rows(*lines) == rows(HEADER, ROW)


def test_a_clear_date_settles_the_order_of_later_ones():
    first, second = rows(HEADER, *(ROW.replace("2026-12-13T", f"{day}/12/2026 ") for day in (13, 11)))
    assert first.ts - second.ts == 2 * 86400


@pytest.mark.parametrize(
    ("lines", "cause"),
    [
        ([HEADER, ROW.replace("2026-12-13T", "01/12/2026 ")], "day or the month"),
        ([HEADER, ROW.replace("2026-12-13T12:00:00.000Z", "46369.5")], "day number"),
        ([HEADER, ROW.replace("2000", "2,000")], "cells"),
        ([HEADER, ROW.replace("2000", "-2000")], "Cache Read"),
        ([HEADER, ROW.replace("2000", "2.5")], "Cache Read"),
        ([HEADER, ROW.replace("2000", "")], "Cache Read is empty"),
        ([HEADER, ROW.replace("2000", "2E+06")], "Cache Read"),
        ([HEADER.replace("Cache Read", "Reads")], "Cache Read"),
    ],
)
def test_an_unclear_row_names_the_cause(lines, cause):
    with pytest.raises(BrokenRecord, match=cause):
        rows(*lines)


def test_a_row_with_no_tokens_is_a_failed_call():
    assert rows(HEADER, "2026-12-13,Errored,auto,,,,,,")[0].usage is None


def test_lines_before_a_header_are_not_ours():
    assert read_row("INFO cache warmed, 3 keys", Context(path="x")) is None


@given(st.integers(0, 8), st.text(max_size=12))
def test_any_cell_gives_sound_counts_or_a_broken_record(index, text):
    cells = ROW.split(",")
    cells[index] = text
    try:
        calls = rows(HEADER, ",".join(cells))
    except BrokenRecord:
        return
    assert all(min(counts(call)) >= 0 for call in calls)


@pytest.mark.parametrize(
    ("max_mode", "tokens", "rate", "is_warned"),
    [("No", 900_000, 3, False), ("Yes", 200_000, 3, False), ("Yes", 200_001, 6, True)],
)
def test_only_in_max_mode_does_a_rows_size_choose_long_context_rates(max_mode, tokens, rate, is_warned):
    context = Context(path="usage.csv")
    read_row(f"{HEADER},Max Mode", context)
    (call,) = read_row(f"2025-11-16T09:00:00Z,Included,claude-4.5-sonnet,0,{tokens},0,0,{tokens},9,{max_mode}", context)
    assert PriceList({}, 0).cost(call).spend == pytest.approx(tokens * rate / 1e6)
    assert bool(context.warnings) is is_warned
