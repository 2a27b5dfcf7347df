"""Times as logs spell them. A time with no zone is UTC."""

import re
from datetime import UTC, datetime, timedelta
from typing import Any

from cachetop.durations import HOUR

_EPOCH, _END = datetime(1970, 1, 1, tzinfo=UTC), datetime(2200, 1, 1, tzinfo=UTC)
_LATEST = _END.timestamp()
_from_iso = datetime.fromisoformat
_LONGEST_SPELLING = 100
_LONGEST_PREFIX = 400
# Abbreviations with several meanings, such as CST, IST and BST, are left out on purpose.
_ZONE_HOURS = {
    "UTC": 0, "GMT": 0, "Z": 0, "z": 0, "WET": 0, "WEST": 1, "CET": 1, "CEST": 2, "EET": 2, "EEST": 3,
    "JST": 9, "KST": 9, "SGT": 8, "HKT": 8, "AEST": 10, "AEDT": 11,
    "EST": -5, "EDT": -4, "CDT": -5, "MST": -7, "MDT": -6, "PST": -8, "PDT": -7,
}  # fmt: skip

_MONTH = "(?:Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)"
_CLOCK = r"\d\d?:\d\d:\d\d(?:[.,]\d{1,9})?(?: ?[AP]M\b)?"
_ZONE = rf"(?:Z|(?: ?(?:UTC|GMT))? ?[+-]\d\d:?\d\d\b|[+-]\d\d\b| (?:{'|'.join(_ZONE_HOURS)})\b)?"
_DATES = (
    r"\d{4}[-/.]\d\d[-/.]\d\d",
    r"\d\d?[-/.]\d\d?[-/.]\d{4}",
    rf"\d\d?[-/ ]{_MONTH}[-/ ]\d{{4}}",
    rf"{_MONTH} \d\d?,? \d{{4}}",
)
_STAMP = (
    rf"(?<!\d)(?P<whole>(?:{'|'.join(_DATES)})(?:[T:]|,? +| - ){_CLOCK}{_ZONE}"
    rf"|{_MONTH} +\d\d? {_CLOCK} \d{{4}}\b)"
    rf"|(?P<yearless>{_MONTH} +\d\d?|(?<![\d-])\d\d-\d\d|(?<=\b[IWEF])\d{{4}}) (?P<clock>{_CLOCK})"
    r"|(?:^\W?|\b(?:ts|time|timestamp)=)(?P<epoch>[12]\d{9}(?:\d{3}){0,3}(?:\.\d+)?)\b"
)


class UnreadableTime(ValueError):
    """The message finishes a sentence that begins with the value."""


def parse_time(value: object) -> float | None:
    """Epoch seconds, or None where the value is no time or could be two."""
    try:
        return read_time(value)
    except UnreadableTime:
        return None


def read_time(value: object, *, day_first: bool | None = None) -> float | None:
    """Epoch seconds, or None for null, zero and empty text. Raises `UnreadableTime` for the rest."""
    if isinstance(value, str):
        seconds = _from_text(value.strip(), day_first)
    elif isinstance(value, int | float) and not isinstance(value, bool):
        seconds = _from_epoch(value)
    elif value is None:
        return None
    else:
        raise UnreadableTime("cannot be read as a time")
    if not 0 <= seconds < _LATEST:
        raise UnreadableTime("is not between 1970 and 2200")
    return seconds or None


def earlier_time(one: Any, other: Any) -> float | None:
    """The short cut for two ISO times with zones, as transcripts have. None leaves them to `read_time`."""
    try:
        first, last = _from_iso(one), _from_iso(other)
        if last < first:
            first, last = last, first
        return (first - _EPOCH).total_seconds() if first > _EPOCH and last < _END else None
    except (TypeError, ValueError):
        return None


def find_time(text: str) -> float | None:
    """The first time in the text before a record."""
    found = re.search(_STAMP, text[:_LONGEST_PREFIX])
    if found is None:
        return None
    if found["yearless"]:
        return _most_recent(found["yearless"], found["clock"])
    return parse_time(found["whole"] or found["epoch"])


def _most_recent(day: str, clock: str) -> float | None:
    """Syslog, glog and vLLM leave the year out."""
    tomorrow = datetime.now(UTC) + timedelta(days=1)
    day = f"{day[:2]}-{day[2:]}" if day.isdigit() else day
    for year in (tomorrow.year, tomorrow.year - 1):
        seconds = parse_time(f"{year}-{day} {clock}" if day[0].isdigit() else f"{day} {year} {clock}")
        if seconds is not None and seconds <= tomorrow.timestamp():
            return seconds
    return None


def _from_epoch(number: float) -> float:
    for per_second in (1, 10**3, 10**6, 10**9):
        if abs(number) < 10**11 * per_second:
            return number / per_second
    raise UnreadableTime("is not between 1970 and 2200")


def _from_text(text: str, day_first: bool | None) -> float:
    if not text:
        return 0
    if text[-1] != "Z" and _is_epoch(text):
        return _from_epoch(float(text))
    try:
        moment = _from_iso(text)
    except ValueError:
        moment = _from_spelling(text, day_first)
    return (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()


def _is_epoch(text: str) -> bool:
    is_compact_date = len(text) in (8, 14) and text.startswith("20") and text.isdecimal()
    return not is_compact_date and text.replace(".", "", 1).isdecimal()


def _from_spelling(text: str, day_first: bool | None) -> datetime:
    if len(text) > _LONGEST_SPELLING:
        raise UnreadableTime("cannot be read as a time")
    text = re.sub(r"(?<=/\d{4}):| - ", " ", text)  # Apache, Gin
    # dateutil reads GMT+2 the POSIX way, as two hours west. JavaScript and Go add a name after the offset.
    text = re.sub(r"(?:GMT|UTC)(?=[+-]\d)| \(.*\)$|(?<=[+-]\d{4}) [A-Z]{3,4}\b.*", "", text)
    if re.match(r"\d{4}", text):
        day_first = False
    elif re.match(r"\d\d?\.\d\d?\.", text):
        day_first = True
    # Two defaults show up a date that lacks its year, month or day.
    first = _parse(text, day_first is True, datetime(2000, 1, 1))
    second = _parse(text, day_first is not False, datetime(2004, 3, 3))
    if first == second:
        return first
    if (first.year, first.month, first.day) == (second.year, second.day, second.month):
        raise UnreadableTime("could have the day or the month first: write it as YYYY-MM-DD")
    raise UnreadableTime("is not a whole date: write it as YYYY-MM-DD")


def _parse(text: str, day_first: bool, default: datetime) -> datetime:
    from dateutil import parser

    try:
        moment = parser.parse(text, default=default, dayfirst=day_first, tzinfos=_zone_offset)
        moment.utcoffset()  # An offset of a day or more fails only when it is used.
    except UnreadableTime:
        raise
    except (ValueError, ArithmeticError):
        raise UnreadableTime("cannot be read as a time") from None
    return moment


def _zone_offset(name: str | None, offset: int | None) -> int:
    if offset is not None or name is None:
        return offset or 0
    if name not in _ZONE_HOURS:
        raise UnreadableTime("names an ambiguous time zone: write an offset such as +02:00")
    return _ZONE_HOURS[name] * HOUR
