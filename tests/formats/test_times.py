from datetime import UTC, datetime, timedelta

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from cachetop.collectors.times import UnreadableTime, earlier_time, find_time, parse_time, read_time

MOMENT = datetime(2026, 3, 25, 14, 5, 9, tzinfo=UTC).timestamp()
SPELLINGS = [
    "2026-03-25T14:05:09Z",
    "2026-03-25T14:05:09.000000000Z",
    "2026-03-25 14:05:09,000",
    "2026-03-25T16:05:09+02:00",
    "2026-03-25 16:05:09 +0200",
    "2026-03-25 14:05:09 UTC",
    "2026-03-25 15:05:09 CET",
    "2026-03-25 15:05:09.000 +0100 CET",
    "2026/03/25 14:05:09",
    "2026/03/25 - 14:05:09",
    "25.03.2026 14:05:09",
    "25/03/2026 14:05:09",
    "3/25/2026, 2:05:09 PM",
    "25/Mar/2026:10:05:09 -0400",
    "Wed, 25 Mar 2026 14:05:09 GMT",
    "Wed Mar 25 2026 16:05:09 GMT+0200 (Eastern European Standard Time)",
    "Wed Mar 25 14:05:09 2026",
    f"{MOMENT}",
    f"{MOMENT * 1000:.0f}",
]


@pytest.mark.parametrize("value", [*SPELLINGS, "20260325140509", *(int(MOMENT) * 1000**n for n in range(4))])
def test_spellings_of_one_moment(value):
    assert parse_time(value) == MOMENT


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_a_time_is_found_in_a_prefix(spelling):
    assert find_time(f"[{spelling}] INFO worker-3: ") == MOMENT


@pytest.mark.parametrize(
    "layout", ["%b %e %H:%M:%S host app[1]:", "I%m%d %H:%M:%S.000 7 a.go:1]", "INFO %m-%d %H:%M:%S"]
)
def test_a_prefix_with_no_year_is_in_the_past_year(layout):
    moment = datetime.now(UTC).replace(microsecond=0) - timedelta(days=200)
    assert find_time(moment.strftime(layout)) == moment.timestamp()


@pytest.mark.parametrize("prefix", ["", "INFO 14:05:09 ", "order 1774447509 ", "01/02/2026 14:05:09 "])
def test_a_prefix_with_no_certain_time(prefix):
    assert find_time(prefix) is None


@pytest.mark.parametrize("value", [None, 0, "", "0"])
def test_no_time(value):
    assert read_time(value) is None


@pytest.mark.parametrize(
    ("value", "cause"),
    [
        ("01/02/2026 10:00", "day or the month"),
        ("March 25", "whole date"),
        ("14:05:09", "whole date"),
        ("2026-03-25 14:05:09 IST", "time zone"),
        ("soon", "cannot be read as a time"),
        (True, "cannot be read as a time"),
        (-5, "1970"),
        (10**400, "1970"),
        (float("nan"), "1970"),
        ("9999-01-01", "2200"),
    ],
)
def test_an_unreadable_time_names_the_cause(value, cause):
    with pytest.raises(UnreadableTime, match=cause):
        read_time(value)


@given(st.text("0123456789-/:.,+ TZPMCEar٣²", max_size=30) | st.text() | st.floats() | st.integers())
def test_any_value_is_a_time_in_range_or_none(value):
    for seconds in (parse_time(value), find_time(str(value))):
        assert seconds is None or 0 < seconds < 7.3e9


_STAMPS = st.one_of(
    st.datetimes(timezones=st.none() | st.timezones()).map(datetime.isoformat),
    st.sampled_from([None, "", MOMENT, "20261201", "1970-01-01T00:00:00Z", "2200-01-01T00:00:00Z"]),
)


@given(_STAMPS, _STAMPS)
@example("2026-12-01T12:00:00.123Z", "2026-12-01T13:00:00.122+01:00")
def test_the_short_cut_for_two_times_agrees_with_reading_each(one, other):
    if (earlier := earlier_time(one, other)) is not None:
        assert earlier == min(read_time(one), read_time(other))
